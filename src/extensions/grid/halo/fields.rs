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
    /// shorter than the halo is wide.
    ///
    /// Collective: `halo`, the fields, the components and the element type must match. Any mistake is
    /// the same error on all ranks.
    ///
    /// In C: `MPI_Neighbor_alltoallw_init`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// let grid = world.balanced_grid()?;
    /// let [rows, columns] = grid.block([600, 800]).map(|range| range.len() + 2);
    /// let [mut velocity, mut force] = [(); 2].map(|()| vec![0.0; rows * columns * 3]);
    /// let mut halo = grid.halo_fields(&[rows, columns, 3], 2, rankwise::Halo::new(1))?;
    /// halo.exchange(&mut [&mut velocity, &mut force])?;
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
    #[doc(alias = "MPI_Start")]
    #[track_caller]
    pub fn start<B: Buffer<Element = T> + ?Sized>(&mut self, fields: &[&B]) -> Result<()> {
        self.exchange.start(&Spare::from_iter(fields.iter().map(|field| field.lend())))
    }

    /// Fills the halos with what the neighbours had when they called [`start`](Self::start).
    ///
    /// In C: `MPI_Wait`.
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
