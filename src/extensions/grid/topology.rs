//! The grid, and its communicators along each axis.

use std::ops::Range;

use super::shape;
use crate::extend::{Blocks, require, signature};
use crate::{Comm, Result};

/// The ranks of a communicator as a grid of `N` axes, in row-major order: the last coordinate
/// changes fastest. Make one with [`Comm::grid`] or [`Comm::balanced_grid`].
#[derive(Clone, Debug)]
pub struct Grid<const N: usize> {
    comm: Comm,
    shape: [usize; N],
    along: Vec<Comm>,
}

/// # Grids
///
/// The ranks as a [`Grid`], which has rows and columns, halo exchanges and transposes.
impl Comm {
    /// Arranges the ranks in a grid. The lengths of the axes must multiply to `size()`.
    ///
    /// Collective: the shape must match.
    ///
    /// In C: `MPI_Cart_create`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the lengths do not multiply to `size()`. The others
    /// are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let grid = world.grid([size, 1])?;
    /// assert_eq!(grid.coordinates(), [rank, 0]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Cart_create")]
    #[track_caller]
    pub fn grid<const N: usize>(&self, shape: [usize; N]) -> Result<Grid<N>> {
        const { assert!(N > 0, "a grid needs at least one axis") };
        let signature = signature!("grid");
        self.collective(signature, |call| {
            call.same_on_all(format_args!("the shape {shape:?}"))?;
            // So shapes that differ are a mismatch, even if rank 0's own does not fit.
            call.barrier()?;
            let ranks = shape.iter().fold(1_usize, |all, &len| all.saturating_mul(len));
            require!(
                ranks == self.size(),
                "a grid of {shape:?} needs {ranks} ranks, but there are {}",
                self.size()
            )?;
            call.barrier()
        })?;
        let mut grid = Grid { comm: self.clone(), shape, along: Vec::new() };
        for axis in 0..N {
            // Each line along the axis takes its first rank as its colour.
            let mut first = grid.coordinates();
            first[axis] = 0;
            grid.along
                .push(self.split_as(signature, grid.rank_at(first).expect("it is in the grid"))?);
        }
        Ok(grid)
    }

    /// A [`grid`](Self::grid) whose axes are as equal as `size()` allows, the longest first. Collective.
    ///
    /// In C: `MPI_Cart_create`, `MPI_Dims_create`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let grid = world.balanced_grid::<2>()?;
    /// let [rows, columns] = grid.shape();
    /// assert!(rows * columns == world.size() && rows >= columns);
    /// # Ok(()) });
    /// ```
    #[doc(alias("MPI_Cart_create", "MPI_Dims_create"))]
    #[track_caller]
    pub fn balanced_grid<const N: usize>(&self) -> Result<Grid<N>> {
        self.grid(shape::balanced(self.size()).expect("one axis can hold any size"))
    }
}

impl<const N: usize> Grid<N> {
    /// The communicator of all ranks in the grid. Not collective.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let grid = world.balanced_grid::<2>()?;
    /// assert_eq!(grid.comm().size(), world.size());
    /// # Ok(()) });
    /// ```
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// The number of ranks along each axis. Not collective.
    ///
    /// In C: `MPI_Cart_get`.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let size = world.size();
    /// assert_eq!(world.grid([size, 1])?.shape(), [size, 1]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Cart_get")]
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// This rank's place along each axis. Not collective.
    ///
    /// In C: `MPI_Cart_coords`.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let grid = world.balanced_grid::<2>()?;
    /// let [row, column] = grid.coordinates();
    /// assert_eq!(row * grid.shape()[1] + column, world.rank());
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Cart_coords")]
    pub fn coordinates(&self) -> [usize; N] {
        self.coordinates_of(self.comm.rank())
    }

    fn coordinates_of(&self, rank: usize) -> [usize; N] {
        std::array::from_fn(|axis| {
            rank / self.shape[axis + 1..].iter().product::<usize>() % self.shape[axis]
        })
    }

    /// The indices of `rank` along each axis of an array of the shape `whole`. Axes beyond the grid's are not cut.
    pub(crate) fn block_of<const M: usize>(
        &self,
        rank: usize,
        whole: [usize; M],
    ) -> [Range<usize>; M] {
        const { assert!(N <= M, "the grid has more axes than the array") };
        let mut block = whole.map(|len| 0..len);
        for (axis, place) in self.coordinates_of(rank).into_iter().enumerate() {
            block[axis] = Blocks { len: whole[axis], ranks: self.shape[axis] }.span(place);
        }
        block
    }

    /// The rank at `coordinates`, or `None` if they lie outside the grid. Not collective.
    ///
    /// In C: `MPI_Cart_rank`.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let grid = world.balanced_grid::<2>()?;
    /// assert_eq!(grid.rank_at(grid.coordinates()), Some(world.rank()));
    /// assert_eq!(grid.rank_at(grid.shape()), None);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Cart_rank")]
    pub fn rank_at(&self, coordinates: [usize; N]) -> Option<usize> {
        coordinates
            .iter()
            .zip(self.shape)
            .try_fold(0, |rank, (&at, len)| (at < len).then(|| rank * len + at))
    }

    /// The rank that lies `step` places further along `axis`. Past an end there is none, unless the
    /// axis is `periodic`. Not collective.
    ///
    /// In C: `MPI_Cart_shift`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the grid has no such axis.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let ring = world.grid([size])?;
    /// assert_eq!(ring.shift(0, 1, true)?, Some((rank + 1) % size));
    /// assert_eq!(ring.shift(0, -1, false)?, rank.checked_sub(1));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Cart_shift")]
    pub fn shift(&self, axis: usize, step: isize, periodic: bool) -> Result<Option<usize>> {
        let (len, mut at) = (self.along(axis)?.size(), self.coordinates());
        at[axis] = if periodic {
            (at[axis] + step.rem_euclid(len as isize) as usize) % len
        } else {
            at[axis].checked_add_signed(step).unwrap_or(len)
        };
        Ok(self.rank_at(at))
    }

    /// This rank's indices along each axis, when an array of the shape `whole` is cut into one
    /// block for each rank as by [`Distribution::block`](crate::Distribution::block). Not collective.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let grid = world.balanced_grid::<2>()?;
    /// let [rows, columns] = grid.block([600, 800]);
    /// assert_eq!(world.all_reduce_value(rows.len() * columns.len(), Sum)?, 600 * 800);
    /// # Ok(()) });
    /// ```
    pub fn block(&self, whole: [usize; N]) -> [Range<usize>; N] {
        self.block_of(self.comm.rank(), whole)
    }

    /// The ranks that differ from this one only along `axis`. Their ranks there are their
    /// coordinates. Not collective.
    ///
    /// In C: `MPI_Cart_sub`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the grid has no such axis.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let grid = world.balanced_grid::<3>()?;
    /// assert_eq!(grid.along(2)?.rank(), grid.coordinates()[2]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Cart_sub")]
    pub fn along(&self, axis: usize) -> Result<&Comm> {
        require!(axis < N, "axis {axis} is out of range for a grid of {:?}", self.shape)?;
        Ok(&self.along[axis])
    }
}

impl Grid<2> {
    /// The ranks in this rank's row. Their ranks there are their columns. Not collective.
    ///
    /// In C: `MPI_Cart_sub`.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let grid = world.balanced_grid::<2>()?;
    /// assert_eq!(grid.row().all_reduce_value(1_usize, Sum)?, grid.shape()[1]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Cart_sub")]
    pub fn row(&self) -> &Comm {
        &self.along[1]
    }

    /// The ranks in this rank's column. Their ranks there are their rows. Not collective.
    ///
    /// In C: `MPI_Cart_sub`.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let grid = world.balanced_grid::<2>()?;
    /// assert_eq!(grid.column().all_reduce_value(1_usize, Sum)?, grid.shape()[0]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Cart_sub")]
    pub fn column(&self) -> &Comm {
        &self.along[0]
    }
}
