//! Tells each rank who sends to it, with messages only between those pairs.
//!
//! A rank announces each length with a synchronous send, and joins an exchange once all have been
//! received. So when that exchange ends, no announcement is under way anywhere.

use crate::base::Result;
use crate::data::bytes;
use crate::runtime::Call;
use crate::sys::MpiCall;
use crate::transport::{Payload, Tag};

impl Call<'_> {
    /// Announces a length to each destination, none of which may come twice. Returns the lengths
    /// that were announced here, sorted by source.
    pub(crate) fn announce(&self, lengths: &[(usize, usize)]) -> Result<Vec<(usize, usize)>> {
        let (agreed, comm) = (self.agree(0)?, &self.comm.raw);
        let tag = Tag::Announcement.on(comm);
        let mut heard = Vec::from_iter(lengths.iter().copied().find(|own| own.0 == comm.rank));
        let mut listen = || {
            let source = comm.probe(None, Some(tag)).map(|found| found.source);
            heard.extend(source.map(|source| (source, comm.receive_one::<usize>(source, tag))));
        };
        let sends = lengths.iter().filter(|(dest, _)| *dest != comm.rank).map(|(dest, len)| {
            MpiCall::Send { dest: *dest, tag, data: bytes::of_one(len), synchronous: true }
        });
        agreed.messages(comm, sends, || {}, &mut listen);
        self.exchange_during(0, Payload::NONE, |_| (), &mut listen)?;
        heard.sort_unstable();
        Ok(heard)
    }
}
