//! Reductions and broadcasts through MPI's own collectives, in chunks.

use crate::base::Result;
use crate::data::{Byte, Scratch, pieces};
use crate::op::{Kernel, Operands};
use crate::runtime::Agreed;
use crate::sys::{self, MpiCall, ReduceKind, Reducer};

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
            return self.reduce_by_broadcasts(comm, operands, kernel, kind);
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

    /// For elements that are larger than a message may be: every rank sees all inputs in turn.
    #[cold]
    fn reduce_by_broadcasts(
        &self,
        comm: &sys::Comm,
        mut operands: Operands<'_>,
        kernel: &dyn Kernel,
        kind: ReduceKind,
    ) -> Result<()> {
        let len = operands.input().len();
        let (mut total, mut next) = (Scratch::new(len), Scratch::new(len));
        let needed = kind.inputs(comm.rank, comm.size);
        for root in 0..comm.size {
            if root == comm.rank {
                next.copy_from_slice(operands.input());
            }
            self.broadcast_flat(comm, root, &mut next)?;
            match root {
                0 => total.copy_from_slice(&next),
                _ if root < needed => Operands::InPlace(&mut total).absorb(kernel, &next, false),
                _ => {}
            }
        }
        if let Some(output) = operands.output().filter(|_| needed > 0) {
            output.copy_from_slice(&total);
        }
        Ok(())
    }
}
