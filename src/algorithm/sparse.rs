//! Sends to ranks that do not expect it, with messages only between those pairs.
//!
//! A rank announces each length with a synchronous send, and joins an exchange once all have been
//! received. So when that exchange ends, no announcement is under way anywhere.

use std::ops::Range;

use crate::base::Result;
use crate::data::{Byte, bytes};
use crate::runtime::Call;
use crate::sys::MpiCall;
use crate::transport::{Payload, Tag};

/// The source of each parcel that has arrived, and its place among the bytes of all.
type Places = Vec<(usize, Range<usize>)>;

impl Call<'_> {
    /// Sends each parcel to its destination, none of which may come twice. Returns those that were
    /// sent here, in the order of their sources.
    pub(crate) fn exchange_parcels(
        &self,
        parcels: Vec<(usize, Vec<Byte>)>,
    ) -> Result<(Vec<Byte>, Places)> {
        let lengths = Vec::from_iter(parcels.iter().map(|(dest, data)| (*dest, data.len())));
        let mut end = 0;
        let place = |(source, len)| {
            end += len;
            (source, end - len..end)
        };
        let places = Vec::from_iter(self.announce(&lengths)?.into_iter().map(place));
        let mut all = bytes::room(end)?;
        all.resize(end, Byte::ZERO);
        let sends = parcels.iter().map(|(dest, data)| (*dest, &data[..]));
        self.agree(0)?.transfer(sends, &mut all, places.iter().cloned());
        Ok((all, places))
    }

    fn announce(&self, lengths: &[(usize, usize)]) -> Result<Vec<(usize, usize)>> {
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
