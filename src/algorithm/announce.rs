//! Tells ranks that do not expect it what is about to be sent to them.

use std::iter;

use crate::exchange::Payload;
use crate::op::Operands;
use crate::runtime::{Agreed, Call, DataTag, Route};
use crate::sys::{self, MpiCall};
use crate::types::{Result, Spare, bytes};

/// What one rank has for another.
#[derive(Clone, Copy, Default, rankwise_derive::Datatype)]
#[repr(C)]
pub(crate) struct Announcement {
    /// Its destination, or once it has been heard, its source.
    pub(crate) peer: usize,
    /// There is at least one message.
    pub(crate) messages: usize,
    /// The elements of the only message, or the bytes of the parcel that several travel in.
    pub(crate) len: usize,
}

impl Call<'_> {
    /// Sends each announcement to its destination, none of which may come twice. Returns those for this
    /// rank, in the order of their sources. If it finds that those of all ranks are `simple`, the ranks
    /// have also agreed.
    pub(crate) fn announce(
        &self,
        own: &[Announcement],
        simple: &dyn Fn(&Announcement) -> bool,
    ) -> Result<(Spare<Announcement>, Option<Agreed<'_>>)> {
        let size = self.size();
        let total = size.saturating_mul(size * size_of::<Announcement>());
        if !matches!(self.comm.route, Route::Node(_)) || !self.can_share(total) {
            return Ok((self.announce_by_nbx(own)?, None));
        }
        // Among a few ranks of one host, one exchange holds them all.
        let mut table =
            Spare::from_iter(iter::repeat_n(Announcement::default(), size + size * size));
        let (row, all) = table.split_at_mut(size);
        own.iter().for_each(|it| row[it.peer] = Announcement { peer: self.rank(), ..*it });
        let agreed = self.exchange(
            total,
            Payload::join(Operands::Into(bytes::of(row), bytes::of_numbers(all))),
        )?;
        let heard = all[self.rank()..].iter().step_by(size).copied().filter(|it| it.messages > 0);
        Ok((heard.collect(), all.iter().all(simple).then_some(agreed)))
    }

    /// NBX (Hoefler, Siebert and Lumsdaine, "Scalable communication protocols for dynamic sparse data
    /// exchange", 2010). A rank makes synchronous sends, and joins an exchange once all have been
    /// received. So when that exchange ends, no announcement is under way anywhere.
    fn announce_by_nbx(&self, own: &[Announcement]) -> Result<Spare<Announcement>> {
        let agreed = self.agree(0)?;
        let comm = &self.comm.raw;
        let tag = DataTag::Announcement.on(comm);
        let mut heard = Spare::from_iter(own.iter().copied().find(|it| it.peer == comm.rank));
        let mut listen = || {
            let Some(sys::Status { source, .. }) = comm.probe(tag) else { return };
            let mut theirs = [Announcement::default()];
            let receive = MpiCall::Receive {
                source: Some(source),
                tag,
                data: bytes::of_numbers(&mut theirs),
            };
            agreed.messages(comm, [receive], || {}, || {});
            heard.push(Announcement { peer: source, ..theirs[0] });
        };
        let others = own.iter().filter(|it| it.peer != comm.rank);
        let sends = others.map(|it| MpiCall::Send {
            dest: it.peer,
            tag,
            data: bytes::of_one(it),
            synchronous: true,
        });
        agreed.messages(comm, sends, || {}, &mut listen);
        self.exchange_during(0, Payload::NONE, |_| (), &mut listen)?;
        heard.sort_unstable_by_key(|it| it.peer);
        Ok(heard)
    }
}
