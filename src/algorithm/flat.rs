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
        let (cap, unit, len) = (self.comm.cap, kernel.unit(), operands.input().len());
        if unit > cap {
            return self.reduce_by_doubling(comm, operands, kernel, kind);
        }
        if let (Some(keys), ReduceKind::All | ReduceKind::Root(_)) = (kernel.hints().keys, kind) {
            let (reducer, gets) = (&Reducer::builtin(keys.builtin()), operands.output().is_some());
            return pieces(len, cap / unit * unit).try_for_each(|range| {
                let mut spare = None;
                let mut part = operands.part(range).or_into(&mut spare).into_place();
                let data = part.output().expect("a place for the keys");
                keys.encode(data);
                let outcome = self.mpi(
                    comm,
                    MpiCall::Reduce { kind, operands: Operands::in_place_if(gets, data), reducer },
                );
                if gets {
                    keys.decode(data);
                }
                outcome
            });
        }
        let reducer = &Reducer::new(kernel).map_err(|error| self.break_off(error))?;
        for range in pieces(len, cap / unit * unit) {
            // Without a root MPI needs `MPI_IN_PLACE` on all ranks or on none.
            let part = operands.part(range.clone());
            let part = if let ReduceKind::Root(_) = kind { part } else { part.into_place() };
            self.mpi(comm, MpiCall::Reduce { kind, operands: part, reducer })?;
            if let (ReduceKind::All, Some(output)) = (kind, operands.output()) {
                kernel.hints().unify_nans(&mut output[range]);
            }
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

    /// For elements that are larger than a message may be. A scan leaves the total on the last rank.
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
            self.transfer_on(comm, dest.map(|it| (it, own)), source.map(|it| (it, theirs)));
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
