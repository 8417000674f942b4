//! Reductions that give each rank another result: scans and reduce-scatter.

use crate::op::{Kernel, Operands};
use crate::runtime::{Call, Route};
use crate::sys::{MpiCall, ReduceKind, Reducer};
use crate::types::{Blocks, Elements, ElementsMut, Inputs, Output, PIECE, Result, Scratch, pieces};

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
        let comm = &self.comm.raw;
        for piece in pieces(buf.len(), buf.element().fitting(SCAN_PIECE)) {
            let mut data = buf.edit(piece)?;
            let len = data.len();
            match (self.share(len * comm.size, &data)?, kind.inputs(comm.rank, comm.size)) {
                (Some(_), 0) => {}
                (Some(all), needed) => {
                    data.copy_from_slice(&all[..len]);
                    (1..needed).for_each(|rank| {
                        kernel.combine(&mut data, Inputs::Right(&all[rank * len..][..len]))
                    });
                }
                // In place, MPI's exclusive scan leaves the first rank's buffer as it is.
                (None, _) => self.agree(len)?.reduce_flat(
                    comm,
                    Operands::InPlace(&mut data),
                    kernel,
                    kind,
                )?,
            }
            data.store()?;
        }
        Ok(())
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
        // With an op that does not commute, MPI's own may lose the order (open-mpi/ompi#8010).
        let suits_mpi = matches!(self.comm.route, Route::Flat | Route::TwoLevel(_))
            && !self.is_short(size)
            && size <= self.comm.cap.min(PIECE)
            && kernel.hints().commutes;
        if suits_mpi && len % ranks == 0 {
            let agreed = self.agree(size)?;
            let reducer = &Reducer::new(kernel).map_err(|error| self.break_off(error))?;
            let all = &input.read_all()?;
            return out.fill(0..own.len(), |part| {
                agreed.mpi(&self.comm.raw, MpiCall::ReduceScatter { all, part, reducer })
            });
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
}
