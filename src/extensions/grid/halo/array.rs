//! The reusable plan for one array of `ndarray`.

use std::fmt;

use ndarray::{ArrayRef, Dim, Dimension};

use super::face::{Cells, Face};
use super::fields::HaloFields;
use super::options::Halo;
use crate::extensions::grid::topology::Grid;
use crate::op::Op;
use crate::runtime::{Pack, Unpack};
use crate::types::array::plane;
use crate::types::{Datatype, Result, name, require};

/// A halo exchange that can be repeated, and allocates nothing after its first step. Make one with
/// [`Grid::halo`]. Feature `ndarray`.
///
/// Cells go straight through shared memory to the ranks of this host, and as MPI messages to others.
/// It serves any array of the shape that it was made for, in any memory order. A step that one rank
/// starts with another shape is that error on its neighbours too, and the plan can go on with the next.
/// Dropping it waits for nobody.
pub struct HaloPlan<T, const N: usize> {
    fields: HaloFields<T>,
    shape: [usize; N],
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
        let shape: [usize; N] = std::array::from_fn(|axis| array.shape()[axis]);
        Ok(HaloPlan { fields: self.plan_halo(name!("halo"), &shape, 1, halo)?, shape })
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
        let valid = self.fits(array);
        self.fields.plan.start_turn(name!("halo start"), false, valid, |channels, call| {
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
        let valid = self.fits(array);
        self.fields
            .plan
            .run(name!("halo finish"), true, valid, |channels, call| channels.finish(call, array))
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
        let valid = self.fits(array);
        self.fields.plan.start_turn(name!("halo exchange"), true, valid, |channels, call| {
            channels.exchange(call, array)
        })
    }

    /// Folds each cell of the halo into the cell that it mirrors, which is the left operand, as after a
    /// deposit. The order is fixed, so sums repeat bit for bit. The halo stays as it is.
    ///
    /// All ranks of the grid must call it. The first call is collective, and later ones wait only for the
    /// neighbours.
    ///
    /// In C: `MPI_Neighbor_alltoallw`.
    #[doc(alias = "MPI_Neighbor_alltoallw")]
    #[track_caller]
    pub fn accumulate(
        &mut self,
        array: &mut ArrayRef<T, Dim<[usize; N]>>,
        op: impl Op<T>,
    ) -> Result<()> {
        self.fields.accumulate(&mut [array], op)
    }

    #[inline(always)]
    fn fits(&self, array: &ArrayRef<T, Dim<[usize; N]>>) -> Result<()> {
        let (shape, planned) = (array.shape(), self.shape);
        require!(
            shape == planned,
            "the array has the shape {shape:?}, but the plan is for {planned:?}"
        )
    }
}

impl Cells {
    /// The place of the first in row-major order, and their distance, if they are one column of a plane.
    #[inline(always)]
    fn column(&self, whole: &Self) -> Option<(usize, usize)> {
        let ([planes, rows, columns], [_, height, width]) = (&self.0, &whole.0);
        let first = (planes.start * height.end + rows.start) * width.end + columns.start;
        (planes.len() == 1 && columns.len() == 1).then_some((first, width.end))
    }
}

impl<T: Copy, D: Dimension> Pack<T, ArrayRef<T, D>> for Face {
    fn elements(array: &ArrayRef<T, D>) -> Option<&[T]> {
        array.as_slice()
    }

    fn pack(&self, array: &ArrayRef<T, D>, packed: &mut [T]) {
        if let Some((all, (first, step))) = array.as_slice().zip(self.edge.column(&self.whole)) {
            let cells = all[first..].iter().step_by(step);
            return packed.iter_mut().zip(cells).for_each(|(value, cell)| *value = *cell);
        }
        let [planes, rows, columns] = self.edge.0.clone();
        let len = rows.len() * columns.len();
        for (at, index) in planes.enumerate() {
            let area = [rows.clone(), columns.clone()];
            plane::pack(plane::of(array.view(), index), area, &mut packed[at * len..][..len]);
        }
    }
}

impl<T: Copy, D: Dimension> Unpack<T, ArrayRef<T, D>> for Face {
    fn elements_mut(array: &mut ArrayRef<T, D>) -> Option<&mut [T]> {
        array.as_slice_mut()
    }

    fn unpack(&self, array: &mut ArrayRef<T, D>, packed: &[T]) {
        if let Some((all, (first, step))) = array.as_slice_mut().zip(self.ghost.column(&self.whole))
        {
            let cells = all[first..].iter_mut().step_by(step);
            return packed.iter().zip(cells).for_each(|(value, cell)| *cell = *value);
        }
        let [planes, rows, columns] = self.ghost.0.clone();
        let len = rows.len() * columns.len();
        for (at, index) in planes.enumerate() {
            let area = [rows.clone(), columns.clone()];
            plane::unpack(plane::of(array.view_mut(), index), area, &packed[at * len..][..len]);
        }
    }
}

impl<T, const N: usize> fmt::Debug for HaloPlan<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, state) = (&self.shape, &self.fields.plan.channels.state);
        f.debug_struct("HaloPlan")
            .field("shape", shape)
            .field("state", state)
            .finish_non_exhaustive()
    }
}
