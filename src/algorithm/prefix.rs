//! Reductions that give each rank another result: scans and reduce-scatter.

use crate::exchange::Payload;
use crate::op::{Compression, Kernel, Operands};
use crate::runtime::{Call, Route};
use crate::sys::{MpiCall, ReduceKind, Reducer};
use crate::types::{
    Blocks, Byte, Elements, ElementsMut, Inputs, Output, PIECE, Result, Scratch, pieces,
};

/// MPICH's scan keeps five copies of what it is given.
const SCAN_PIECE: usize = PIECE / 4;

/// From this many bytes in a part, a reduction to each owner beats one to all.
const LONG_PART: usize = 8 << 10;

impl Call<'_> {
    /// Scans in place. Where `kind` gives this rank no result, `buf` stays as it is.
    pub(crate) fn scan(
        &self,
        buf: &mut ElementsMut<'_>,
        kernel: &dyn Kernel,
        kind: ReduceKind,
    ) -> Result<()> {
        if let Some(data) = buf.as_plain_bytes().filter(|data| data.len() <= SCAN_PIECE) {
            return self.scan_a_piece(data, kernel, kind);
        }
        for piece in pieces(buf.len(), buf.element().fitting(SCAN_PIECE)) {
            let mut data = buf.edit(piece)?;
            self.scan_a_piece(&mut data, kernel, kind)?;
            data.store()?;
        }
        Ok(())
    }

    fn scan_a_piece(&self, data: &mut [Byte], kernel: &dyn Kernel, kind: ReduceKind) -> Result<()> {
        let len = data.len();
        if self.is_short(len) {
            let payload =
                if kind == ReduceKind::Before { Payload::exclusive_scan } else { Payload::scan };
            return self.exchange(len, payload(data, kernel)).map(drop);
        }
        if matches!(self.comm.route, Route::Node(_))
            && kernel.size() <= self.comm.hosts.largest_element
        {
            return self.on_stages(len, |stages| match kind {
                ReduceKind::Before => stages.exclusive_scan(data, kernel),
                _ => stages.scan(data, kernel),
            });
        }
        // In place, MPI's exclusive scan leaves the first rank's buffer as it is.
        self.agree(len)?.reduce_flat(&self.comm.raw, Operands::InPlace(data), kernel, kind)
    }

    /// Gives `out` this rank's block of the result.
    pub(crate) fn reduce_scatter(
        &self,
        input: &Elements<'_>,
        out: &mut dyn Output,
        kernel: &dyn Kernel,
    ) -> Result<()> {
        let blocks @ Blocks { len, ranks } = Blocks { len: input.len(), ranks: self.size() };
        let own = blocks.span(self.rank());
        let mut out = out.room(own.len())?;
        let size = len * kernel.size();
        let through_mpi = matches!(self.comm.route, Route::Flat | Route::TwoLevel(_));
        let is_dense = kernel.hints().compression == Compression::Dense;
        if through_mpi && is_dense && !self.is_short(size) && len >= ranks && size > 0 {
            return self.reduce_scatter_in_rounds(input, &mut out, kernel);
        }
        if size / ranks >= LONG_PART {
            return (0..ranks).try_for_each(|owner| {
                self.reduce_into(input, blocks.span(owner), &mut out, kernel, Some(owner))
            });
        }
        // All ranks get all, and keep their block.
        for piece in input.pieces() {
            let mut total = Scratch::new(piece.len() * kernel.size());
            self.reduce(Operands::Into(&input.read(piece.clone())?, &mut total), kernel, None)?;
            let kept = own.start.max(piece.start)..own.end.min(piece.end);
            if !kept.is_empty() {
                let values = &mut total
                    [input.element().bytes(kept.start - piece.start..kept.end - piece.start)];
                out.unpack(None, (kept.start - own.start) * kernel.size(), values)?;
            }
        }
        Ok(())
    }

    /// Each round reduces a slice of every block, so that all ranks work at once. No block may be empty.
    fn reduce_scatter_in_rounds(
        &self,
        input: &Elements<'_>,
        out: &mut ElementsMut<'_>,
        kernel: &dyn Kernel,
    ) -> Result<()> {
        let (ranks, element) = (self.size(), input.element());
        let blocks = Blocks { len: input.len(), ranks };
        let longest = input.len().div_ceil(ranks);
        let step = element.fitting(PIECE / ranks);
        if step >= longest && input.len() == longest * ranks {
            let all = input.read_all()?;
            return out.fill(0..longest, |total| self.reduce_equal_parts(&all, total, kernel));
        }
        for slice in pieces(longest, step) {
            let len = slice.len() * element.size();
            let (mut all, mut total) = (Scratch::try_new(len * ranks)?, Scratch::try_new(len)?);
            let within = |block_len: usize| slice.end.min(block_len) - slice.start;
            for (owner, room) in all.chunks_mut(len).enumerate() {
                let block = blocks.span(owner);
                let (values, gap) = room.split_at_mut(within(block.len()) * element.size());
                input.pack(None, (block.start + slice.start) * element.size(), values);
                // A block may be one element shorter. The op must see only operands that it sees anyway.
                input.pack(None, 0, gap);
            }
            self.reduce_equal_parts(&all, &mut total, kernel)?;
            let kept = within(out.len()) * element.size();
            out.unpack(None, slice.start * element.size(), &mut total[..kept])?;
        }
        Ok(())
    }

    /// Sets `total` to the result of all ranks' parts for this one, which each has in `all`.
    fn reduce_equal_parts(
        &self,
        all: &[Byte],
        total: &mut [Byte],
        kernel: &dyn Kernel,
    ) -> Result<()> {
        // With an op that does not commute, MPI's own may lose the order (open-mpi/ompi#8010).
        if kernel.hints().commutes && all.len() <= self.comm.cap {
            let agreed = self.agree(all.len())?;
            let reducer = &Reducer::new(kernel).map_err(|error| self.break_off(error))?;
            return agreed
                .mpi(&self.comm.raw, MpiCall::ReduceScatter { all, part: total, reducer });
        }
        let mut parts = Scratch::try_new(all.len())?;
        self.all_to_all(all, &mut parts)?;
        let (first, others) = parts.split_at(total.len());
        total.copy_from_slice(first);
        for next in others.chunks(total.len()) {
            kernel.combine(total, Inputs::Right(next));
        }
        Ok(())
    }
}
