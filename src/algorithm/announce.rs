//! Tells ranks that do not expect it what is about to be sent to them.

use crate::base::Result;
use crate::data::{Scratch, bytes};
use crate::runtime::{Call, Route};
use crate::sys::MpiCall;
use crate::transport::{Payload, Tag};

/// What one rank has for another. It is never all zeros.
pub(super) type Announcement = [usize; 2];

impl Call<'_> {
    /// Sends each announcement to its destination, none of which may come twice. Returns those for
    /// this rank, in the order of their sources.
    pub(super) fn announce(
        &self,
        own: &[(usize, Announcement)],
    ) -> Result<Vec<(usize, Announcement)>> {
        let size = self.comm.raw.size;
        let total = size.saturating_mul(size * size_of::<Announcement>());
        if !matches!(self.comm.route, Route::Node(_)) || !self.can_share(total) {
            return self.announce_by_messages(own);
        }
        // Among a few ranks of one host, one exchange holds them all.
        Scratch::with(2 * size, |both: &mut [Announcement]| {
            let (outgoing, incoming) = both.split_at_mut(size);
            outgoing.fill([0; 2]);
            own.iter().for_each(|&(dest, announcement)| outgoing[dest] = announcement);
            bytes::overwrite(incoming, |all| self.all_to_all(bytes::of(outgoing), all))?;
            Ok(incoming.iter().copied().enumerate().filter(|(_, it)| *it != [0; 2]).collect())
        })
    }

    /// A rank makes synchronous sends, and joins an exchange once all have been received. So when
    /// that exchange ends, no announcement is under way anywhere.
    fn announce_by_messages(
        &self,
        own: &[(usize, Announcement)],
    ) -> Result<Vec<(usize, Announcement)>> {
        let (agreed, comm) = (self.agree(0)?, &self.comm.raw);
        let tag = Tag::Announcement.on(comm);
        let mut heard = Vec::from_iter(own.iter().copied().find(|own| own.0 == comm.rank));
        let mut listen = || {
            let source = comm.probe(None, Some(tag)).map(|found| found.source);
            heard.extend(source.map(|source| (source, comm.receive_one(source, tag))));
        };
        let sends = own.iter().filter(|(dest, _)| *dest != comm.rank).map(|(dest, it)| {
            MpiCall::Send { dest: *dest, tag, data: bytes::of_one(it), synchronous: true }
        });
        agreed.messages(comm, sends, || {}, &mut listen);
        self.exchange_during(0, Payload::NONE, |_| (), &mut listen)?;
        heard.sort_unstable();
        Ok(heard)
    }
}
