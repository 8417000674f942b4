//! Reductions and broadcasts through MPI's own collectives, in chunks.

use crate::op::{Kernel, Operands};
use crate::runtime::Agreed;
use crate::sys::{self, MpiCall, ReduceKind, Reducer};
use crate::types::{Byte, Result, Scratch, pieces};

impl Agreed<'_> {
    pub(super) fn reduce_flat(
        &self,
        comm: &sys::Comm,
        mut operands: Operands<'_>,
        kernel: &dyn Kernel,
        kind: ReduceKind,
    ) -> Result<()> {
        let unit = kernel.unit();
        if unit > self.comm.cap {
            return self.reduce_by_doubling(comm, operands, kernel, kind);
        }
        let keys =
            kernel.hints().keys.filter(|_| matches!(kind, ReduceKind::All | ReduceKind::Root(_)));
        let reducer = &match keys {
            Some(keys) => Reducer::builtin(keys.builtin()),
            None => Reducer::new(kernel).map_err(|error| self.break_off(error))?,
        };
        let gets = operands.output().is_some();
        for range in pieces(operands.input().len(), self.comm.cap / unit * unit) {
            let part = operands.part(range);
            if keys.is_none() && matches!(kind, ReduceKind::Root(_)) {
                self.mpi(comm, MpiCall::Reduce { kind, operands: part, reducer })?;
                continue;
            }
            // Keys need a place, and without a root MPI needs `MPI_IN_PLACE` on all ranks or on none.
            let mut spare = None;
            let mut part = part.or_into(&mut spare).into_place();
            let data = part.output().expect("a place for the result");
            if let Some(keys) = keys {
                keys.encode(data);
            }
            let outcome = self.mpi(
                comm,
                MpiCall::Reduce { kind, operands: Operands::in_place_if(gets, data), reducer },
            );
            match keys {
                Some(keys) if gets => keys.decode(data),
                None if kind == ReduceKind::All => kernel.hints().unify_nans(data),
                _ => {}
            }
            outcome?;
        }
        Ok(())
    }

    pub(super) fn broadcast_flat(
        &self,
        comm: &sys::Comm,
        root: usize,
        data: &mut [Byte],
    ) -> Result<()> {
        pieces(data.len(), self.comm.cap).try_for_each(|range| {
            self.mpi(comm, MpiCall::Broadcast { root, data: &mut data[range] })
        })
    }

    /// For elements that are larger than a message may be. Hillis and Steele's scan leaves the total on
    /// the last rank.
    #[cold]
    fn reduce_by_doubling(
        &self,
        comm: &sys::Comm,
        mut operands: Operands<'_>,
        kernel: &dyn Kernel,
        kind: ReduceKind,
    ) -> Result<()> {
        let (sys::Comm { rank, size, .. }, len) = (comm, operands.input().len());
        let (mut total, mut earlier) = (Scratch::new(len), Scratch::new(len));
        total.copy_from_slice(operands.input());
        let shift = |by: usize, own: &[Byte], theirs: &mut [Byte]| {
            let (dest, source) = (Some(rank + by).filter(|it| it < size), rank.checked_sub(by));
            self.transfer_on(
                comm,
                usize::MAX,
                dest.map(|it| (it, own)),
                source.map(|it| (it, theirs)),
            );
            source.is_some()
        };
        for by in (0..).map(|round| 1 << round).take_while(|by| by < size) {
            if shift(by, &total, &mut earlier) {
                Operands::InPlace(&mut total).absorb(kernel, &earlier, true);
            }
        }
        match kind {
            ReduceKind::All | ReduceKind::Root(_) => {
                self.broadcast_flat(comm, size - 1, &mut total)?
            }
            ReduceKind::Prefix => {}
            ReduceKind::Before => {
                shift(1, &total, &mut earlier);
                total = earlier;
            }
        }
        if let Some(output) = operands.output().filter(|_| kind.inputs(*rank, *size) > 0) {
            output.copy_from_slice(&total);
        }
        Ok(())
    }
}
