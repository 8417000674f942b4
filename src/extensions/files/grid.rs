//! Files of an array that is cut into the blocks of a grid.

use std::path::Path;

use super::read::Opened;
use super::stripes::Striped;
use super::values::Values;
use super::{header, write};
use crate::extend::{Blocks, Call, Elements, Part, bytes, require, signature};
use crate::extensions::grid::{Grid, Halo};
use crate::{Buffer, BufferMut, Result};

impl<const N: usize> Grid<N> {
    /// Writes an array of the shape `whole` to one file, as [`Comm::write_npy`](crate::Comm::write_npy)
    /// does. Feature `npy`.
    ///
    /// `array` holds this rank's [`block`](Self::block) with the `halo` around it, which is left out. Pass
    /// `Halo::new(0)` if there is none. Axes beyond the grid's are whole on every rank.
    ///
    /// Collective: the path, the shape and the element type must match.
    ///
    /// In C: `MPI_File_write_all`.
    ///
    /// # Errors
    ///
    /// As for [`Comm::write_npy`](crate::Comm::write_npy), and [`Argument`](crate::ErrorKind::Argument)
    /// if `array` does not have the shape of the block with its halo.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Halo;
    /// # rankwise::run(|world| {
    /// # let folder = std::env::temp_dir().join(format!("rankwise-doc-{}", std::process::id()));
    /// # std::fs::create_dir_all(&folder)?;
    /// # std::env::set_current_dir(&folder)?;
    /// let grid = world.balanced_grid::<2>()?;
    /// let [rows, columns] = grid.block([60, 80]);
    /// let u = vec![0.5_f64; (rows.len() + 2) * (columns.len() + 2)];
    /// grid.write_npy("u.npy", [60, 80], Halo::new(1), &u)?;
    /// assert_eq!(world.npy_shape("u.npy")?, [60, 80]);
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_write_all")]
    #[track_caller]
    pub fn write_npy<B: Buffer + ?Sized, const M: usize>(
        &self,
        path: impl AsRef<Path>,
        whole: [usize; M],
        halo: Halo<N>,
        array: &B,
    ) -> Result<()> {
        let (path, array) = (path.as_ref(), array.lend());
        let element = array.element();
        self.comm().collective(signature!("Grid::write_npy").part(&array), |call| {
            call.same_on_all(format_args!("the path {path:?}"))?;
            let part = self.block_in(call, whole, halo, &array)?;
            let header = header::make(element, &whole)?;
            let row = element.size() * whole[1..].iter().product::<usize>();
            let rows = Blocks { len: whole[0], ranks: self.shape()[0] };
            let slab_ends = &Vec::from_iter((0..rows.ranks).map(|slab| rows.span(slab).end * row));
            let part_of = &|rank| Part::new(&whole, &self.block_of(rank, whole), element.size());
            let file = Striped { header: bytes::of(&header), slab_ends, part_of };
            write::write(call, path, &file, &Values { array, part })
        })
    }

    /// Reads this rank's block from a file of the shape `whole`, as [`Comm::read_npy`](crate::Comm::read_npy)
    /// does, whichever grid has written it. The `halo` of `array` stays as it is. Feature `npy`.
    ///
    /// Collective: the path, the shape and the element type must match.
    ///
    /// In C: `MPI_File_read_all`.
    ///
    /// # Errors
    ///
    /// As for [`Comm::read_npy`](crate::Comm::read_npy). Also [`Data`](crate::ErrorKind::Data) if the
    /// file has another shape, and [`Argument`](crate::ErrorKind::Argument) if `array` does not have
    /// that of the block with its halo. Only an error in the file's data, or in reading that, can leave
    /// a block changed.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Halo;
    /// # rankwise::run(|world| {
    /// # let folder = std::env::temp_dir().join(format!("rankwise-doc-{}", std::process::id()));
    /// # std::fs::create_dir_all(&folder)?;
    /// # std::env::set_current_dir(&folder)?;
    /// let grid = world.balanced_grid::<2>()?;
    /// let [rows, columns] = grid.block([60, 80]);
    /// let mut u = vec![0.0_f64; rows.len() * columns.len()];
    /// grid.write_npy("u.npy", [60, 80], Halo::new(0), &vec![0.5_f64; u.len()])?;
    /// grid.read_npy("u.npy", [60, 80], Halo::new(0), &mut u)?;
    /// assert!(u.iter().all(|&value| value == 0.5));
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_read_all")]
    #[track_caller]
    pub fn read_npy<O: BufferMut + ?Sized, const M: usize>(
        &self,
        path: impl AsRef<Path>,
        whole: [usize; M],
        halo: Halo<N>,
        array: &mut O,
    ) -> Result<()> {
        let mut array = array.lend_mut();
        self.comm().collective(signature!("Grid::read_npy").part(&array), |call| {
            let part = self.block_in(call, whole, halo, &array)?;
            let opened = Opened::new(call, path.as_ref())?;
            let reader = opened.of(array.element())?;
            if reader.shape != whole {
                return Err(opened
                    .refuse(format_args!("it has the shape {:?}, not {whole:?}", reader.shape)));
            }
            let own = self.block_of(call.rank(), whole);
            let index_in_file = |mut at: usize| {
                let mut index = [0; M];
                for axis in (0..M).rev() {
                    index[axis] = own[axis].start + at % part.shape[axis] - part.ranges[axis].start;
                    at /= part.shape[axis];
                }
                format!("{index:?}")
            };
            let mut values = array.edit(0..array.len())?;
            reader.read(&own, &mut values, &part.shape, part.strided.start.array as usize)?;
            reader.check(&values, &index_in_file)?;
            call.share_outcome(values.store())
        })
    }

    /// Where this rank's block lies in its `array`, if that and the ranks' arguments fit.
    fn block_in<const M: usize>(
        &self,
        call: &Call<'_>,
        whole: [usize; M],
        halo: Halo<N>,
        array: &Elements<'_>,
    ) -> Result<Part> {
        call.same_on_all(format_args!("{whole:?} on a grid of {:?}", self.shape()))?;
        let ranges = self.block_of(call.rank(), whole);
        let shape = std::array::from_fn(|axis| {
            halo.width(axis).saturating_mul(2).saturating_add(ranges[axis].len())
        });
        let size = array.element().size();
        let bytes = |shape: [usize; M]| {
            shape.iter().fold(size.max(1), |all, &len| all.saturating_mul(len.max(1)))
        };
        require!(
            bytes(whole).max(bytes(shape)) <= isize::MAX as usize,
            "an array of {whole:?} with its halo is too large"
        )?;
        array.check_shape("array", "its block with the halo has", &shape)?;
        let block =
            Vec::from_iter((0..M).map(|axis| halo.width(axis)..shape[axis] - halo.width(axis)));
        Ok(Part::new(&shape, &block, size))
    }
}
