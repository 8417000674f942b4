//! Messages between pairs inside a collective, whose lengths both sides know.

use std::cell::Cell;
use std::mem;
use std::ops::Range;

use crate::base::copy;
use crate::data::{Byte, nth};
use crate::runtime::Agreed;
use crate::sys::MpiCall;
use crate::transport::Tag;

/// The most messages that are under way at once: to one peer, and to all if that is more than one each.
const AT_ONCE: [usize; 2] = [256, 16 << 10];

impl Agreed<'_> {
    /// Sends bytes to each peer in `sends`, and fills a range of `output` from each in `receives`.
    /// The ranges must rise, no peer may come twice in one list, and empty transfers are skipped.
    pub(super) fn transfer<'s>(
        &self,
        sends: impl Iterator<Item = (usize, &'s [Byte])> + Clone,
        output: &mut [Byte],
        receives: impl Iterator<Item = (usize, Range<usize>)> + Clone,
    ) {
        let (comm, cap) = (&self.comm.raw, self.comm.cap);
        let (tag, burst) =
            (Tag::Data.on(comm), cap * (AT_ONCE[1] / comm.size).clamp(1, AT_ONCE[0]));
        let own =
            sends.clone().find(|(peer, _)| *peer == comm.rank).map_or(&[][..], |(_, data)| data);
        let lengths = sends.clone().map(|(_, data)| data.len());
        let longest = lengths.chain(receives.clone().map(|(_, range)| range.len())).max();

        for round in 0..longest.unwrap_or(0).div_ceil(burst) {
            let own_place = Cell::<&mut [Byte]>::default();
            let (mut rest, mut passed) = (&mut *output, 0);
            let incoming = receives.clone().flat_map(|(source, range)| {
                let part = nth(round, burst, range.len());
                let (start, end) = (range.start + part.start, range.start + part.end);
                let (data, behind) =
                    mem::take(&mut rest)[start - passed..].split_at_mut(end - start);
                (rest, passed) = (behind, end);
                let data = if source == comm.rank { own_place.replace(data) } else { data };
                data.chunks_mut(cap).map(move |data| MpiCall::Receive { source, tag, data })
            });
            // Each rank starts with the one after it, so that not all send to rank 0 at once.
            let later = sends.clone().filter(|(dest, _)| *dest > comm.rank);
            let in_turn = later.chain(sends.clone().filter(|(dest, _)| *dest < comm.rank));
            let outgoing = in_turn.flat_map(|(dest, data)| {
                let chunks = data[nth(round, burst, data.len())].chunks(cap);
                chunks.map(move |data| MpiCall::Send { dest, tag, data, synchronous: false })
            });
            // This rank's own part is copied while the peers fetch theirs.
            let keep = || copy(own_place.take(), &own[nth(round, burst, own.len())]);
            self.messages(comm, incoming.chain(outgoing), keep, || {});
        }
    }
}
