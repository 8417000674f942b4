//! Reductions that give each rank another result: scans and reduce-scatter.

use crate::base::error::Result;
use crate::data::bytes::{Byte, Inputs};
use crate::data::scratch::Scratch;
use crate::op::kernel::Kernel;
use crate::op::kernel::Operands::{InPlace, Into};
use crate::runtime::Route;
use crate::runtime::call::Call;
use crate::sys::{MpiCall, ReduceKind, Reducer};

impl Call<'_> {
    /// Scans one piece in place. Where `reach` gives this rank no result, `data` stays.
    #[inline]
    pub(crate) fn scan(
        &self,
        data: &mut [Byte],
        kernel: &impl Kernel,
        reach: ReduceKind,
    ) -> Result<()> {
        let (comm, len) = (&self.comm.raw, data.len());
        let needed = reach.inputs(comm.rank, comm.size);
        if let Some(all) = self.share_parts(len, |own| own.copy_from_slice(data))? {
            for rank in 0..needed {
                let part = &all[rank * len..][..len];
                if rank == 0 {
                    data.copy_from_slice(part)
                } else {
                    kernel.combine(data, Inputs::Right(part))
                }
            }
            Ok(())
        } else if needed == 0 {
            // MPI may write anything to the first rank's output of an exclusive scan.
            self.reduce_flat(comm, Into(data, &mut Scratch::new(len)), kernel, reach)
        } else {
            self.reduce_flat(comm, InPlace(data), kernel, reach)
        }
    }

    /// Whether MPI's own reduce-scatter suits equal parts of `len` bytes in all. With an op that
    /// does not commute, it may lose the order (open-mpi/ompi#8010).
    pub(crate) fn suits_mpi_reduce_scatter(&self, len: usize, kernel: &impl Kernel) -> bool {
        let through_mpi = matches!(self.comm.route, Route::Flat | Route::TwoLevel(_));
        through_mpi
            && kernel.hints().commutes
            && len <= self.comm.cap.min(crate::data::scratch::PIECE)
    }

    pub(crate) fn reduce_scatter(
        &self,
        all: &[Byte],
        part: &mut [Byte],
        kernel: &impl Kernel,
    ) -> Result<()> {
        let reducer = &Reducer::new(kernel)?;
        self.mpi(&self.comm.raw, MpiCall::ReduceScatter { all, part, reducer })
    }
}
