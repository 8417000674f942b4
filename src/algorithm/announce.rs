//! Tells ranks that do not expect it what is about to be sent to them.

use crate::exchange::Payload;
use crate::op::Operands;
use crate::runtime::{Agreed, Call, DataTag, Route};
use crate::sys::MpiCall;
use crate::types::{Byte, Result, Scratch, bytes};

/// What one rank has for another. It is never all zeros.
pub(crate) type Announcement = [usize; 2];

/// Each with its destination, or with its source.
pub(crate) type Announcements = Vec<(usize, Announcement)>;

impl Call<'_> {
    /// Sends each announcement to its destination, none of which may come twice. Sets `heard` to those
    /// for this rank, in the order of their sources. If it finds that those of all ranks are `simple`,
    /// the ranks have also agreed.
    pub(crate) fn announce(
        &self,
        own: &[(usize, Announcement)],
        heard: &mut Announcements,
        simple: impl Fn(&Announcement) -> bool,
    ) -> Result<Option<Agreed<'_>>> {
        heard.clear();
        let (rank, size) = (self.comm.raw.rank, self.comm.raw.size);
        let total = size.saturating_mul(size * size_of::<Announcement>());
        if !matches!(self.comm.route, Route::Node(_)) || !self.can_share(total) {
            return self.announce_by_messages(own, heard).map(|()| None);
        }
        // Among a few ranks of one host, one exchange holds them all.
        Scratch::with(size + size * size, |rows: &mut [Announcement]| {
            let (row, all) = rows.split_at_mut(size);
            row.fill([0; 2]);
            own.iter().for_each(|&(dest, announcement)| row[dest] = announcement);
            let agreed = bytes::overwrite(all, |all| {
                self.agree_with(total, Payload::join(Operands::Into(bytes::of(row), all)))
            })?;
            let column = all[rank..].iter().step_by(size).copied().enumerate();
            heard.extend(column.filter(|(_, it)| *it != [0; 2]));
            Ok(Some(agreed).filter(|_| all.iter().all(simple)))
        })
    }

    /// A rank makes synchronous sends, and joins an exchange once all have been received. So when
    /// that exchange ends, no announcement is under way anywhere.
    fn announce_by_messages(
        &self,
        own: &[(usize, Announcement)],
        heard: &mut Announcements,
    ) -> Result<()> {
        let (agreed, comm) = (self.agree(0)?, &self.comm.raw);
        let tag = DataTag::Announcement.on(comm);
        heard.extend(own.iter().copied().find(|own| own.0 == comm.rank));
        let mut data = [Byte::ZERO; size_of::<Announcement>()];
        let mut listen = || {
            let Some(source) = comm.probe(tag).map(|found| found.source) else { return };
            let receive = MpiCall::Receive { source: Some(source), tag, data: &mut data };
            agreed.messages(comm, [receive], || {}, || {});
            heard.push((source, bytes::read(&data).expect("only announcements have this tag")));
        };
        let sends = own.iter().filter(|(dest, _)| *dest != comm.rank).map(|(dest, it)| {
            MpiCall::Send { dest: *dest, tag, data: bytes::of_one(it), synchronous: true }
        });
        agreed.messages(comm, sends, || {}, &mut listen);
        self.exchange_during(0, Payload::NONE, |_| (), &mut listen)?;
        heard.sort_unstable();
        Ok(())
    }
}
