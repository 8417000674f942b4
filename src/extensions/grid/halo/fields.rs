//! The reusable plan for several fields, in any buffers.

use std::fmt;
use std::marker::PhantomData;

use super::exchange::HaloExchange;
use super::options::Halo;
use crate::extend::{Element, ElementsMut, Spare, Typed, signature};
use crate::extensions::grid::Grid;
use crate::op::Op;
use crate::{Buffer, BufferMut, Datatype, Result};

/// A halo exchange of several fields at once that can be repeated, and allocates nothing after its first
/// step. Make one with [`Grid::halo_fields`].
///
/// All ranks of the grid must make the same calls on it, but each waits only for its neighbours. A step that
/// one rank starts with a field of the wrong shape is that error on its neighbours too, and the plan can
/// go on with the next. Dropping the plan waits for nobody.
pub struct HaloFields<T> {
    exchange: HaloExchange,
    element: PhantomData<T>,
}

impl<const N: usize> Grid<N> {
    /// Plans a halo exchange for a number of `fields`, which travel together, on a grid of 1 to 3 axes.
    ///
    /// Each field is a buffer with the `shape` in row-major order, such as a plain slice. Along the
    /// grid's axes that holds this rank's block with the halo around it. Any further axes are the
    /// components of a cell. Neighbours must be equally long where they touch, and no block may be
    /// shorter than the halo is wide, unless it lies between two walls.
    ///
    /// Collective: `halo`, the fields, the components and the element type must match.
    ///
    /// In C: `MPI_Neighbor_alltoallw_init`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if a block is shorter than the halo is wide, or `shape`
    /// has fewer axes than the grid or is too large. [`Mismatch`](crate::ErrorKind::Mismatch) if
    /// neighbours differ in length where they touch. The others are
    /// [those of every call](crate::Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Halo;
    /// # rankwise::run(|world| {
    /// // Two cells of two components, with one cell of halo at each end.
    /// let mut velocity = [0, 0, 1, 2, 3, 4, 0, 0];
    /// let ring = world.grid([world.size()])?;
    /// let mut halo = ring.halo_fields::<i32>(&[4, 2], 1, Halo::new(1).periodic([true]))?;
    /// halo.exchange(&mut [&mut velocity])?;
    /// assert_eq!(velocity, [3, 4, 1, 2, 3, 4, 1, 2]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Neighbor_alltoallw_init")]
    #[track_caller]
    pub fn halo_fields<T: Datatype>(
        &self,
        shape: &[usize],
        fields: usize,
        halo: Halo<N>,
    ) -> Result<HaloFields<T>> {
        let exchange = HaloExchange::new(
            signature!("halo_fields"),
            self,
            Element::of::<T>(),
            shape,
            fields,
            halo,
        )?;
        Ok(HaloFields { exchange, element: PhantomData })
    }
}

impl<T: Datatype> HaloFields<T> {
    /// Copies the edges of the blocks and starts to send them. It waits for nobody, and the fields are
    /// free to change afterwards.
    ///
    /// In C: `MPI_Start`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the number or the shape of the fields is not as
    /// planned, which the neighbours get too when they finish. [`State`](crate::ErrorKind::State) if an
    /// exchange is under way, or one has failed half way. The others are
    /// [those of every call](crate::Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Halo;
    /// # rankwise::run(|world| {
    /// let ring = world.grid([world.size()])?;
    /// let mut halo = ring.halo_fields::<i32>(&[4], 1, Halo::new(1).periodic([true]))?;
    /// let mut u = [0, 1, 2, 0];
    /// halo.start(&[&u])?;
    /// halo.finish(&mut [&mut u])?;
    /// assert_eq!(u, [2, 1, 2, 1]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Start")]
    #[track_caller]
    pub fn start<B: Buffer<Element = T> + ?Sized>(&mut self, fields: &[&B]) -> Result<()> {
        self.exchange.start(&Spare::from_iter(fields.iter().map(|field| field.lend())))
    }

    /// Fills the halos with what the neighbours had when they called [`start`](Self::start).
    ///
    /// In C: `MPI_Wait`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the number or the shape of the fields is not as
    /// planned, or one of the neighbours could not start. [`State`](crate::ErrorKind::State) if no
    /// exchange is under way. The others are [those of every call](crate::Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Halo;
    /// # rankwise::run(|world| {
    /// let ring = world.grid([world.size()])?;
    /// let mut halo = ring.halo_fields::<i32>(&[4], 1, Halo::new(1).periodic([true]))?;
    /// let mut u = [0, 1, 2, 0];
    /// halo.start(&[&u])?;
    /// halo.finish(&mut [&mut u])?;
    /// assert_eq!(u, [2, 1, 2, 1]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Wait")]
    #[track_caller]
    pub fn finish<B: BufferMut<Element = T> + ?Sized>(
        &mut self,
        fields: &mut [&mut B],
    ) -> Result<()> {
        self.exchange.finish(&mut lend_all(fields))
    }

    /// [`start`](Self::start) and [`finish`](Self::finish) in one.
    ///
    /// In C: `MPI_Neighbor_alltoallw`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the number or the shape of the fields is not as
    /// planned, here or on one of the neighbours. [`State`](crate::ErrorKind::State) if an exchange is
    /// under way, or one has failed half way. The others are [those of every call](crate::Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Halo;
    /// # rankwise::run(|world| {
    /// let ring = world.grid([world.size()])?;
    /// let mut halo = ring.halo_fields::<i32>(&[4], 2, Halo::new(1).periodic([true]))?;
    /// let (mut u, mut v) = ([0, 1, 2, 0], [0, 3, 4, 0]);
    /// halo.exchange(&mut [&mut u, &mut v])?;
    /// assert_eq!((u, v), ([2, 1, 2, 1], [4, 3, 4, 3]));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Neighbor_alltoallw")]
    #[track_caller]
    pub fn exchange<B: BufferMut<Element = T> + ?Sized>(
        &mut self,
        fields: &mut [&mut B],
    ) -> Result<()> {
        self.exchange.exchange(&mut lend_all(fields))
    }

    /// Folds each cell of the halos into the cell that it mirrors, which is the left operand, as after a
    /// deposit. The order is fixed, so sums repeat bit for bit. The halos stay as they are.
    ///
    /// The first call is collective over the grid.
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
    /// # use rankwise::Halo;
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let ring = world.grid([world.size()])?;
    /// let mut halo = ring.halo_fields::<i32>(&[4], 1, Halo::new(1).periodic([true]))?;
    /// let mut charge = [10, 1, 2, 20];
    /// halo.accumulate(&mut [&mut charge], Sum)?;
    /// assert_eq!(charge, [10, 21, 12, 20]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Neighbor_alltoallw")]
    #[track_caller]
    pub fn accumulate<B>(&mut self, fields: &mut [&mut B], op: impl Op<T>) -> Result<()>
    where
        B: BufferMut<Element = T> + ?Sized,
    {
        self.exchange.accumulate(&mut lend_all(fields), &Typed::new(op))
    }
}

fn lend_all<'a, B: BufferMut + ?Sized>(fields: &'a mut [&mut B]) -> Spare<ElementsMut<'a>> {
    fields.iter_mut().map(|field| field.lend_mut()).collect()
}

impl<T> fmt::Debug for HaloFields<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.exchange.debug("HaloFields", f)
    }
}
