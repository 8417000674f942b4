//! The reusable plan.

use std::fmt;

use ndarray::{ArrayRef, Dim, Dimension};

use super::face::Face;
use super::options::Halo;
use super::{check, face};
use crate::api::Comm;
use crate::base::{Result, name, require};
use crate::check::Signature;
use crate::data::Datatype;
use crate::patterns::grid::topology::Grid;
use crate::runtime::{Call, Channels, Kind};

/// A halo exchange that can be repeated, and allocates nothing after its first step. Make one with
/// [`Grid::halo`]. Feature `ndarray`.
///
/// Cells go straight through shared memory to the ranks of this host, and as MPI messages to others.
/// It serves any array of the shape that it was made for, in any memory order. Dropping it waits
/// for nobody.
pub struct HaloPlan<T, const N: usize> {
    comm: Comm,
    shape: [usize; N],
    channels: Channels<T, Face>,
}

impl<const N: usize> Grid<N>
where
    Dim<[usize; N]>: Dimension,
{
    /// Plans a halo exchange for arrays like `array`, on a grid of 1 to 3 axes. Feature `ndarray`.
    ///
    /// The array holds this rank's block with the halo around it, so along each axis it is two
    /// widths longer than the block. Blocks may be uneven, but neighbours must be equally long where
    /// they touch, and no block may be shorter than the halo is wide.
    ///
    /// Collective: `halo` and the element type must match. Any mistake is the same error on all ranks.
    ///
    /// In C: `MPI_Neighbor_alltoallw_init`.
    ///
    /// ```no_run
    /// # use {ndarray::Array2, rankwise::Halo};
    /// # rankwise::run(|world| { let (inner, rim) = (|_: &mut Array2<f64>| (), |_: &mut Array2<f64>| ());
    /// let grid = world.balanced_grid()?;
    /// let [rows, columns] = grid.block([600, 800]);
    /// let mut u = Array2::<f64>::zeros((rows.len() + 2, columns.len() + 2));
    /// let mut halo = grid.halo(&u, Halo::new(1).periodic([false, true]))?;
    /// for _ in 0..1000 {
    ///     halo.start(&u)?;
    ///     inner(&mut u);
    ///     halo.finish(&mut u)?;
    ///     rim(&mut u);
    /// }
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Neighbor_alltoallw_init")]
    #[track_caller]
    pub fn halo<T: Datatype>(
        &self,
        array: &ArrayRef<T, Dim<[usize; N]>>,
        halo: Halo<N>,
    ) -> Result<HaloPlan<T, N>> {
        const { assert!(N <= 3, "a halo needs a grid of 1 to 3 axes") };
        let (comm, shape) = (self.comm(), std::array::from_fn(|axis| array.shape()[axis]));
        let signature = Signature::new(name!("halo")).with(N as u64);
        let channels = comm.collective(signature, Ok(()), |call| {
            check::compare_arguments::<T, N>(call, self.shape(), shape, halo)?;
            let faces = face::faces(self, shape, halo).collect();
            Channels::open::<ArrayRef<T, Dim<[usize; N]>>>(call, face::directions::<N>(), faces)
        })?;
        let comm = Comm { runtime: comm.runtime, state: channels.comm.clone() };
        Ok(HaloPlan { comm, shape, channels })
    }
}

impl<T: Datatype, const N: usize> HaloPlan<T, N>
where
    Dim<[usize; N]>: Dimension,
{
    /// Copies the edges of the block and starts to send them. The array is free to change afterwards.
    ///
    /// All ranks of the grid must call it, but it waits for none.
    ///
    /// In C: `MPI_Start`.
    #[doc(alias = "MPI_Start")]
    #[track_caller]
    pub fn start(&mut self, array: &ArrayRef<T, Dim<[usize; N]>>) -> Result<()> {
        let (signature, valid) = (Signature::new(name!("halo start")), self.fits(array, false));
        self.run(signature, valid, |channels, call| {
            channels.start(call, array);
            Ok(())
        })
    }

    /// Fills the halo with what the neighbours had when they called [`start`](Self::start).
    ///
    /// All ranks of the grid must call it, but it waits only for the neighbours.
    ///
    /// In C: `MPI_Wait`.
    #[doc(alias = "MPI_Wait")]
    #[track_caller]
    pub fn finish(&mut self, array: &mut ArrayRef<T, Dim<[usize; N]>>) -> Result<()> {
        let (signature, valid) = (Signature::new(name!("halo finish")), self.fits(array, true));
        self.run(signature, valid, |channels, call| channels.finish(call, array))
    }

    /// [`start`](Self::start) and [`finish`](Self::finish) in one. Long faces that lie side by side
    /// in a row-major array then reach other hosts with no copy.
    ///
    /// All ranks of the grid must call it, or those two.
    ///
    /// In C: `MPI_Neighbor_alltoallw`.
    #[doc(alias = "MPI_Neighbor_alltoallw")]
    #[track_caller]
    pub fn exchange(&mut self, array: &mut ArrayRef<T, Dim<[usize; N]>>) -> Result<()> {
        let (signature, valid) = (Signature::new(name!("halo exchange")), self.fits(array, false));
        self.run(signature, valid, |channels, call| channels.exchange(call, array))
    }

    /// Whether the plan can be started, or else `finished`, with this array.
    #[inline(always)]
    fn fits(&self, array: &ArrayRef<T, Dim<[usize; N]>>, finished: bool) -> Result<()> {
        self.channels.is_ready(finished)?;
        let (shape, planned) = (array.shape(), self.shape);
        require!(
            shape == planned,
            "the array has the shape {shape:?}, but the plan is for {planned:?}"
        )
    }

    #[inline(always)]
    fn run(
        &mut self,
        mut signature: Signature<'_>,
        valid: Result<()>,
        work: impl FnOnce(&mut Channels<T, Face>, &Call<'_>) -> Result<()>,
    ) -> Result<()> {
        signature.bytes = self.channels.bytes;
        self.comm.call(Kind::Message, signature, valid, |call| work(&mut self.channels, call))
    }
}

impl<T, const N: usize> fmt::Debug for HaloPlan<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, state) = (&self.shape, &self.channels.state);
        f.debug_struct("HaloPlan")
            .field("shape", shape)
            .field("state", state)
            .finish_non_exhaustive()
    }
}
