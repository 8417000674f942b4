//! Reductions that give each rank another result: scans and reduce-scatter.

use super::moves::part_of;
use crate::op::{Kernel, Operands};
use crate::runtime::{Call, Route};
use crate::sys::{MpiCall, ReduceKind, Reducer};
use crate::types::{Byte, Inputs, PIECE, Result};

impl Call<'_> {
    /// Scans one piece in place. Where `kind` gives this rank no result, `data` stays.
    pub(crate) fn scan(
        &self,
        data: &mut [Byte],
        kernel: &impl Kernel,
        kind: ReduceKind,
    ) -> Result<()> {
        let (comm, len) = (&self.comm.raw, data.len());
        match (self.share(len * comm.size, data)?, kind.inputs(comm.rank, comm.size)) {
            (Some(_), 0) => {}
            (Some(all), needed) => {
                data.copy_from_slice(&all[..len]);
                (1..needed)
                    .for_each(|rank| kernel.combine(data, Inputs::Right(&all[part_of(len)(rank)])));
            }
            // In place, MPI's exclusive scan leaves the first rank's buffer as it is.
            (None, _) => {
                self.agree(len)?.reduce_flat(comm, Operands::InPlace(data), kernel, kind)?
            }
        }
        Ok(())
    }

    /// Whether MPI's own reduce-scatter suits equal parts of `len` bytes in all. With an op that
    /// does not commute, it may lose the order (open-mpi/ompi#8010).
    pub(crate) fn suits_mpi_reduce_scatter(&self, len: usize, kernel: &impl Kernel) -> bool {
        let through_mpi = matches!(self.comm.route, Route::Flat | Route::TwoLevel(_));
        let fits = !self.is_short(len) && len <= self.comm.cap.min(PIECE);
        through_mpi && fits && kernel.hints().commutes
    }

    pub(crate) fn reduce_scatter(
        &self,
        all: &[Byte],
        part: &mut [Byte],
        kernel: &impl Kernel,
    ) -> Result<()> {
        let agreed = self.agree(all.len())?;
        let reducer = &Reducer::new(kernel).map_err(|error| self.break_off(error))?;
        agreed.mpi(&self.comm.raw, MpiCall::ReduceScatter { all, part, reducer })
    }
}
