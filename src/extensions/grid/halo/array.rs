//! The reusable plan for one array of `ndarray`.

use std::fmt;
use std::marker::PhantomData;

use ndarray::{ArrayRef, Dim, Dimension};

use super::exchange::HaloExchange;
use super::options::Halo;
use crate::extend::{Element, Typed, signature};
use crate::extensions::grid::topology::Grid;
use crate::op::Op;
use crate::{Buffer, BufferMut, Datatype, Result};

/// A halo exchange that can be repeated, and allocates nothing after its first step. Make one with
/// [`Grid::halo`]. Feature `ndarray`.
///
/// Cells go straight through shared memory to the ranks of this host, and as MPI messages to others.
/// It serves any array of the shape that it was made for, in any memory order. A step that one rank
/// starts with another shape is that error on its neighbours too, and the plan can go on with the next.
/// Dropping it waits for nobody.
pub struct HaloPlan<T, const N: usize> {
    exchange: HaloExchange,
    element: PhantomData<T>,
}

impl<const N: usize> Grid<N>
where
    Dim<[usize; N]>: Dimension,
{
    /// Plans a halo exchange for arrays like `array`, on a grid of 1 to 3 axes. Feature `ndarray`.
    ///
    /// The array holds this rank's block with the halo around it, so along each axis it is two
    /// widths longer than the block. Blocks may be uneven, but neighbours must be equally long where
    /// they touch, and no block may be shorter than the halo is wide, unless it lies between two walls.
    ///
    /// Collective: `halo` and the element type must match.
    ///
    /// In C: `MPI_Neighbor_alltoallw_init`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if a block is shorter than the halo is wide.
    /// [`Mismatch`](crate::ErrorKind::Mismatch) if neighbours differ in length where they touch. The
    /// others are [those of every call](crate::Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use ndarray::Array2;
    /// # use rankwise::Halo;
    /// # rankwise::run(|world| {
    /// let grid = world.balanced_grid::<2>()?;
    /// let [rows, columns] = grid.block([600, 800]);
    /// let mut u = Array2::<f64>::zeros((rows.len() + 2, columns.len() + 2));
    /// u[[1, 1]] = 5.0;
    /// grid.halo(&u, Halo::new(1).periodic([true, true]))?.exchange(&mut u)?;
    /// assert_eq!(u[[rows.len() + 1, 1]], 5.0);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Neighbor_alltoallw_init")]
    #[track_caller]
    pub fn halo<T: Datatype>(
        &self,
        array: &ArrayRef<T, Dim<[usize; N]>>,
        halo: Halo<N>,
    ) -> Result<HaloPlan<T, N>> {
        let exchange = HaloExchange::new(
            signature!("halo"),
            self,
            Element::of::<T>(),
            array.shape(),
            1,
            halo,
        )?;
        Ok(HaloPlan { exchange, element: PhantomData })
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
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the array does not have the planned shape, which the
    /// neighbours get too when they finish. [`State`](crate::ErrorKind::State) if an exchange is under
    /// way, or one has failed half way. The others are [those of every call](crate::Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use ndarray::array;
    /// # use rankwise::Halo;
    /// # rankwise::run(|world| {
    /// let mut u = array![0_i32, 1, 2, 0];
    /// let mut halo = world.grid([world.size()])?.halo(&u, Halo::new(1).periodic([true]))?;
    /// halo.start(&u)?;
    /// // Compute the cells that need no halo.
    /// halo.finish(&mut u)?;
    /// assert_eq!(u, array![2, 1, 2, 1]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Start")]
    #[track_caller]
    pub fn start(&mut self, array: &ArrayRef<T, Dim<[usize; N]>>) -> Result<()> {
        self.exchange.start(&[array.lend()])
    }

    /// Fills the halo with what the neighbours had when they called [`start`](Self::start).
    ///
    /// All ranks of the grid must call it, but it waits only for the neighbours.
    ///
    /// In C: `MPI_Wait`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the array does not have the planned shape, or one of
    /// the neighbours could not start. [`State`](crate::ErrorKind::State) if no exchange is under way.
    /// The others are [those of every call](crate::Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use ndarray::array;
    /// # use rankwise::Halo;
    /// # rankwise::run(|world| {
    /// let mut u = array![0_i32, 1, 2, 0];
    /// let mut halo = world.grid([world.size()])?.halo(&u, Halo::new(1).periodic([true]))?;
    /// halo.start(&u)?;
    /// // Compute the cells that need no halo.
    /// halo.finish(&mut u)?;
    /// assert_eq!(u, array![2, 1, 2, 1]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Wait")]
    #[track_caller]
    pub fn finish(&mut self, array: &mut ArrayRef<T, Dim<[usize; N]>>) -> Result<()> {
        self.exchange.finish(&mut [array.lend_mut()])
    }

    /// [`start`](Self::start) and [`finish`](Self::finish) in one. Long faces that lie side by side
    /// in a row-major array then reach other hosts with no copy.
    ///
    /// All ranks of the grid must call it, or those two.
    ///
    /// In C: `MPI_Neighbor_alltoallw`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the array does not have the planned shape, here or
    /// on one of the neighbours. [`State`](crate::ErrorKind::State) if an exchange is under way, or one
    /// has failed half way. The others are [those of every call](crate::Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use ndarray::array;
    /// # use rankwise::Halo;
    /// # rankwise::run(|world| {
    /// let mut u = array![0_i32, 1, 2, 0];
    /// let mut halo = world.grid([world.size()])?.halo(&u, Halo::new(1).periodic([true]))?;
    /// halo.exchange(&mut u)?;
    /// assert_eq!(u, array![2, 1, 2, 1]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Neighbor_alltoallw")]
    #[track_caller]
    pub fn exchange(&mut self, array: &mut ArrayRef<T, Dim<[usize; N]>>) -> Result<()> {
        self.exchange.exchange(&mut [array.lend_mut()])
    }

    /// Folds each cell of the halo into the cell that it mirrors, which is the left operand, as after a
    /// deposit. The order is fixed, so sums repeat bit for bit. The halo stays as it is.
    ///
    /// All ranks of the grid must call it. The first call is collective, and later ones wait only for the
    /// neighbours.
    ///
    /// In C: `MPI_Neighbor_alltoallw`.
    ///
    /// # Errors
    ///
    /// As for [`exchange`](Self::exchange).
    ///
    /// # Examples
    ///
    /// ```
    /// # use ndarray::array;
    /// # use rankwise::Halo;
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let mut u = array![10_i32, 1, 2, 20];
    /// let mut halo = world.grid([world.size()])?.halo(&u, Halo::new(1).periodic([true]))?;
    /// halo.accumulate(&mut u, Sum)?;
    /// assert_eq!(u, array![10, 21, 12, 20]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Neighbor_alltoallw")]
    #[track_caller]
    pub fn accumulate(
        &mut self,
        array: &mut ArrayRef<T, Dim<[usize; N]>>,
        op: impl Op<T>,
    ) -> Result<()> {
        self.exchange.accumulate(&mut [array.lend_mut()], &Typed::new(op))
    }
}

impl<T, const N: usize> fmt::Debug for HaloPlan<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.exchange.debug("HaloPlan", f)
    }
}
