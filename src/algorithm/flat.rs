//! Reductions through MPI's own collectives, in chunks.

use crate::base::error::Result;
use crate::data::bytes::{Byte, Inputs};
use crate::data::pieces::pieces;
use crate::data::scratch::Scratch;
use crate::op::kernel::{Kernel, Operands};
use crate::runtime::call::Call;
use crate::sys::{self, MpiCall, ReduceKind, Reducer, library};

const CACHED: usize = 256 << 10;
/// Up to this many bytes from all ranks together, gathering them is cheaper than a user op.
const FEW: usize = 256;

impl Call<'_> {
    #[inline(always)]
    pub(super) fn reduce_flat(
        &self,
        comm: &sys::Comm,
        mut operands: Operands<'_>,
        kernel: &impl Kernel,
        reach: ReduceKind,
    ) -> Result<()> {
        let (state, hints) = (self.comm, kernel.hints());
        let unit = hints.builtin.map_or(kernel.size(), |builtin| builtin.size).max(1);
        let len = operands.input().len();
        if unit > state.cap {
            return self.reduce_by_broadcasts(comm, operands, kernel, reach);
        }
        if hints.builtin.is_none()
            && reach == ReduceKind::All
            && len * comm.size <= FEW.min(state.cap)
        {
            return self.all_reduce_by_gather(comm, operands, kernel);
        }
        let cached = library::built().reduces_short_chunks_quickly()
            && state.hosts.count() == 1
            && len > 4 * CACHED;
        let most = if cached { state.cap.min(CACHED) } else { state.cap };
        let reducer = &Reducer::new(kernel)?;
        for range in pieces(len, if len <= most { most } else { most.max(unit) / unit * unit }) {
            let mut copy;
            let part = match (operands.part(range.clone()), reach) {
                (Operands::InPlace(data), ReduceKind::Root(1..))
                    if library::built().crashes_reducing_in_place() =>
                {
                    copy = Scratch::new(data.len());
                    copy.copy_from_slice(data);
                    Operands::Into(&copy, data)
                }
                (part, _) => part,
            };
            self.mpi(comm, MpiCall::Reduce { reach, operands: part, reducer })?;
            if let (ReduceKind::All, Some(output)) = (reach, operands.output()) {
                hints.unify_nans(&mut output[range]);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn all_reduce_by_gather(
        &self,
        comm: &sys::Comm,
        mut operands: Operands<'_>,
        kernel: &impl Kernel,
    ) -> Result<()> {
        let (part, mut all) = (operands.input(), [Byte::ZERO; FEW]);
        let len = part.len();
        self.mpi(comm, MpiCall::Gather { root: None, part, all: &mut all[..len * comm.size] })?;
        let output = operands.output().expect("all ranks get it");
        kernel.combine(output, Inputs::Both(&all[..len], &all[len..2 * len]));
        (2..comm.size)
            .for_each(|rank| kernel.combine(output, Inputs::Right(&all[rank * len..][..len])));
        Ok(())
    }

    /// For elements that are larger than a message may be: every rank sees all inputs in turn.
    #[cold]
    fn reduce_by_broadcasts(
        &self,
        comm: &sys::Comm,
        mut operands: Operands<'_>,
        kernel: &dyn Kernel,
        reach: ReduceKind,
    ) -> Result<()> {
        let len = operands.input().len();
        let (mut total, mut next) = (Scratch::new(len), Scratch::new(len));
        let needed = reach.inputs(comm.rank, comm.size);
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
