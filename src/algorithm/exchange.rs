//! Messages between pairs inside a collective, whose lengths both sides know.

use std::cell::Cell;
use std::mem;
use std::ops::Range;

use crate::base::error::Result;
use crate::base::simd::copy;
use crate::data::bytes::Byte;
use crate::data::pieces::nth;
use crate::profile::Path;
use crate::runtime::Awaited;
use crate::runtime::call::Call;
use crate::sys::{self, MpiCall};

/// The most messages to one peer that are under way at once.
pub(super) const BURST: usize = 256;

impl Call<'_> {
    /// Sends bytes to each peer in `sends`, and fills a range of `output` from each in `receives`.
    /// The ranges must rise, no peer may come twice in one list, and empty transfers are skipped.
    pub(crate) fn exchange<'s>(
        &self,
        sends: impl Iterator<Item = (usize, &'s [Byte])> + Clone,
        output: &mut [Byte],
        receives: impl Iterator<Item = (usize, Range<usize>)> + Clone,
    ) -> Result<()> {
        self.agree()?;
        let (comm, cap) = (&self.comm.raw, self.comm.cap);
        let (tag, burst) = (self.comm.reserved_tag(0), cap.saturating_mul(BURST));
        let own =
            sends.clone().find(|(peer, _)| *peer == comm.rank).map_or(&[][..], |(_, data)| data);
        let lengths = sends.clone().map(|(_, data)| data.len());
        let longest = lengths.chain(receives.clone().map(|(_, range)| range.len())).max();

        for round in 0..longest.unwrap_or(0).div_ceil(burst) {
            self.path.set(self.path.get().max(Path::Mpi));
            let own_place = Cell::<&mut [Byte]>::default();
            let (mut rest, mut passed) = (&mut *output, 0);
            let incoming = receives.clone().flat_map(|(source, range)| {
                let part = nth(round, burst, range.len());
                let (start, end) = (range.start + part.start, range.start + part.end);
                let (data, behind) =
                    mem::take(&mut rest)[start - passed..].split_at_mut(end - start);
                (rest, passed) = (behind, end);
                let data = if source == comm.rank { own_place.replace(data) } else { data };
                data.chunks_mut(cap).map(move |data| (comm, MpiCall::Receive { source, tag, data }))
            });
            // Each rank starts with the one after it, so that not all send to rank 0 at once.
            let later = sends.clone().filter(|(dest, _)| *dest > comm.rank);
            let in_turn = later.chain(sends.clone().filter(|(dest, _)| *dest < comm.rank));
            let outgoing = in_turn.flat_map(|(dest, data)| {
                let chunks = data[nth(round, burst, data.len())].chunks(cap);
                chunks
                    .map(move |data| (comm, MpiCall::Send { dest, tag, data, synchronous: false }))
            });
            let mut wait = self.wait();
            sys::run_all(
                incoming.chain(outgoing),
                || {
                    // While the peers fetch their parts.
                    copy(own_place.take(), &own[nth(round, burst, own.len())]);
                    Ok(())
                },
                |peer| wait.idle(Awaited::Step(peer)),
            )?;
        }
        Ok(())
    }
}
