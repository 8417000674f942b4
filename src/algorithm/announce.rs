//! Tells ranks that do not expect it what is about to be sent to them.

use std::iter;

use crate::exchange::Payload;
use crate::op::{self, Operands, Typed};
use crate::runtime::{Agreed, Call, DataTag, Need, Route};
use crate::sys::{self, MpiCall};
use crate::types::{Result, Spare, bytes};

/// So many simple messages fit the memory that is taken for granted.
const FEW_SOURCES: usize = 512;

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
    /// rank, in the order of their sources. If it finds that those of all ranks are `simple`, and that no
    /// rank gets more than [`FEW_SOURCES`], the ranks have also agreed.
    pub(crate) fn announce(
        &self,
        own: &[Announcement],
        simple: &dyn Fn(&Announcement) -> bool,
    ) -> Result<(Spare<Announcement>, Option<Agreed<'_>>)> {
        let size = self.size();
        let total = size.saturating_mul(size * size_of::<Announcement>());
        if !matches!(self.comm.route, Route::Node(_)) || !self.can_share(total) {
            return self.announce_by_messages(own, own.iter().all(simple));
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

    /// The opening exchange counts the announcements for each rank, if it has room for that. Otherwise
    /// this is NBX (Hoefler, Siebert and Lumsdaine, "Scalable communication protocols for dynamic sparse
    /// data exchange", 2010). A rank makes synchronous sends, and joins a second exchange once all have
    /// been received. So when that ends, no announcement is under way anywhere.
    fn announce_by_messages(
        &self,
        own: &[Announcement],
        own_are_simple: bool,
    ) -> Result<(Spare<Announcement>, Option<Agreed<'_>>)> {
        let is_counted = self.is_short((1 + self.size()) * size_of::<u16>());
        // The first number counts the ranks that are not simple. Where they are too many, it sticks.
        let mut census = Spare::from_iter([u16::from(!own_are_simple)]);
        if is_counted {
            census.resize(1 + self.size(), 0);
            own.iter().for_each(|it| census[1 + it.peer] = 1);
        }
        let add = Typed::new(op::from_fn(u16::saturating_add));
        let data = bytes::of_numbers(&mut census);
        let agreed = self.exchange(data.len(), Payload::reduce(Operands::InPlace(data), &add))?;

        let comm = &self.comm.raw;
        let tag = DataTag::Announcement.on(comm);
        let mut heard = Spare::from_iter(own.iter().copied().find(|it| it.peer == comm.rank));
        let listen = |heard: &mut Vec<Announcement>| {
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
            synchronous: !is_counted,
        });
        agreed.messages(comm, sends, || {}, || listen(&mut heard));
        if is_counted {
            let mut wait = self.wait_for(None, Need::Time);
            while heard.len() < census[1 + comm.rank].into() {
                let before = heard.len();
                listen(&mut heard);
                if heard.len() == before {
                    wait.idle();
                }
            }
        } else {
            self.exchange_during(0, Payload::NONE, |_| (), &mut || listen(&mut heard))?;
        }
        heard.sort_unstable_by_key(|it| it.peer);
        Ok((heard, is_simple_for_all(&census, self.size()).then_some(agreed)))
    }
}

fn is_simple_for_all(census: &[u16], ranks: usize) -> bool {
    // Without counts, all ranks might send to one.
    let most_sources = census[1..].iter().max().map_or(ranks, |&most| most.into());
    census[0] == 0 && most_sources <= FEW_SOURCES
}

#[cfg(test)]
mod tests {
    use super::is_simple_for_all;

    #[test]
    fn many_sources_for_one_rank_are_not_simple() {
        assert!(is_simple_for_all(&[0, 2, 512], 4000) && is_simple_for_all(&[0], 512));
        assert!(!is_simple_for_all(&[0, 2, 513], 4000) && !is_simple_for_all(&[0], 513));
        assert!(!is_simple_for_all(&[1, 2, 2], 2));
    }
}
