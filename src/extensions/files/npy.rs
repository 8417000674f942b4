//! One array in an `.npy` file.

use std::path::Path;

use super::from_rank_0;
use super::listing::describe;
use super::open::OpenFile;
use super::read::Reader;
use super::source::Source;
use super::tiling::Tiling;
use super::write::{Content, NewFile};
use crate::extend::{Call, Element, signature};
use crate::{Buffer, BufferMut, Comm, Datatype, Grid, Halo, Result};

fn write(call: &Call<'_>, path: &Path, content: &Content<'_>) -> Result<()> {
    let deal = |file: &mut NewFile| content.deal(call, 0, |at, data| file.write(at, data));
    NewFile::create(call, path)?.fill(call, 0..content.len(), deal)?.commit(call)
}

/// # Files
///
/// With the feature `npy`, all ranks write and read one array in NumPy's format together. For several
/// arrays that belong together, use an [archive](#archives).
impl Comm {
    /// Writes all ranks' buffers, in rank order, to one file that NumPy can load. Feature `npy`.
    ///
    /// The buffers may differ in length. Those with several axes are joined along the first. Arrays
    /// inside an element are further axes, and a struct is a structured dtype with its field names.
    ///
    /// The new file takes the place of an old one in one step, once it has reached the disk. So after an
    /// error or a crash the path has a whole file: the old one, unless the error says otherwise.
    ///
    /// Collective: the path, the element type and all axes but the first must match.
    ///
    /// In C: `MPI_File_write_ordered`.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io) if the file cannot be written or put in place, and
    /// [`Argument`](crate::ErrorKind::Argument) if the array or its type is too large for the format.
    /// Any error is the same on all ranks. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// # let folder = std::env::temp_dir().join(format!("rankwise-doc-{}", std::process::id()));
    /// # std::fs::create_dir_all(&folder)?;
    /// # std::env::set_current_dir(&folder)?;
    /// world.write_npy("positions.npy", &vec![[0.5_f64; 3]; 100])?;
    /// assert_eq!(world.npy_shape("positions.npy")?, [100 * world.size(), 3]);
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_write_ordered")]
    #[track_caller]
    pub fn write_npy<B: Buffer + ?Sized>(&self, path: impl AsRef<Path>, local: &B) -> Result<()> {
        let array = local.lend();
        self.collective(signature!("write_npy").part(&array), |call| {
            write(call, path.as_ref(), &Content::new(Tiling::in_rank_order(call, &array)?, array)?)
        })
    }

    /// Reads a file of NumPy's, and returns this rank's elements as [`Distribution::block`](crate::Distribution::block)
    /// deals them. Those of a file with several axes count in row-major order; for whole rows, use a
    /// [grid of one axis](crate::Grid::read_npy). Feature `npy`.
    ///
    /// The file must have the type's fields, and its last axes must be the arrays inside an element.
    /// Numbers are converted if every one fits exactly. Further fields, the byte order, and C or Fortran
    /// order make no difference.
    ///
    /// Collective: the path and the element type must match.
    ///
    /// In C: `MPI_File_read_at_all`.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io) if the file cannot be read, and [`Data`](crate::ErrorKind::Data) if
    /// it is damaged, or holds what the type cannot. Any error is the same on all ranks. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// # let folder = std::env::temp_dir().join(format!("rankwise-doc-{}", std::process::id()));
    /// # std::fs::create_dir_all(&folder)?;
    /// # std::env::set_current_dir(&folder)?;
    /// world.write_npy("positions.npy", &vec![[0.5_f64; 3]; 100])?;
    /// let share: Vec<[f64; 3]> = world.read_npy("positions.npy")?;
    /// assert_eq!(share, [[0.5; 3]; 100]);
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_read_at_all")]
    #[track_caller]
    pub fn read_npy<T: Datatype>(&self, path: impl AsRef<Path>) -> Result<Vec<T>> {
        let element = Element::of::<T>();
        self.collective(signature!("read_npy").ragged(element, 0), |call| {
            let file = OpenFile::on_all(call, path.as_ref())?;
            let mut values = Vec::new();
            Reader::new(call, Source::whole(&file), element)?.deal(call, &mut values)?;
            Ok(values)
        })
    }

    /// The shape that a file of NumPy's claims. Feature `npy`.
    ///
    /// Collective: the path must match.
    ///
    /// In C: `MPI_File_read_at_all`.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io) if the file cannot be read, and [`Data`](crate::ErrorKind::Data) if
    /// its header is not one of NumPy's. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// # let folder = std::env::temp_dir().join(format!("rankwise-doc-{}", std::process::id()));
    /// # std::fs::create_dir_all(&folder)?;
    /// # std::env::set_current_dir(&folder)?;
    /// world.write_npy("positions.npy", &vec![[0.5_f64; 3]; 100])?;
    /// assert_eq!(world.npy_shape("positions.npy")?, [100 * world.size(), 3]);
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_read_at_all")]
    #[track_caller]
    pub fn npy_shape(&self, path: impl AsRef<Path>) -> Result<Vec<usize>> {
        self.collective(signature!("npy_shape"), |call| {
            let file = OpenFile::on_rank_0(call, path.as_ref())?;
            let array = file.map(|it| describe("", &Source::whole(&it))).transpose()?;
            from_rank_0(call, array.map(|it| it.shape))
        })
    }
}

impl<const N: usize> Grid<N> {
    /// Writes an array of the shape `whole` to one file, as [`Comm::write_npy`](crate::Comm::write_npy)
    /// does. Feature `npy`.
    ///
    /// `array` holds this rank's block with the `halo` around it, which is left out. Pass `Halo::new(0)` if
    /// there is none. Axes beyond the grid's are whole on every rank.
    ///
    /// The blocks may have any lengths that tile the whole, as those of a staggered field do. A slice
    /// has no shape, so on a grid that cuts several axes it must hold the rank's [`block`](Self::block).
    ///
    /// Collective: the path, the shape and the element type must match.
    ///
    /// In C: `MPI_File_write_all`.
    ///
    /// # Errors
    ///
    /// As for [`Comm::write_npy`](crate::Comm::write_npy), and [`Argument`](crate::ErrorKind::Argument)
    /// if the blocks do not tile the whole.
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
        let array = array.lend();
        self.comm().collective(signature!("Grid::write_npy").part(&array), |call| {
            let tiling = Tiling::on_grid(call, self, whole, halo, &array)?;
            write(call, path.as_ref(), &Content::new(tiling, array)?)
        })
    }

    /// Reads this rank's block from a file of the shape `whole`, as [`Comm::read_npy`](crate::Comm::read_npy)
    /// does, whichever grid has written it. The block is that of `array`, as in [`write_npy`](Self::write_npy),
    /// and its `halo` stays as it is. Feature `npy`.
    ///
    /// Collective: the path, the shape and the element type must match.
    ///
    /// In C: `MPI_File_read_all`.
    ///
    /// # Errors
    ///
    /// As for [`Comm::read_npy`](crate::Comm::read_npy). Also [`Data`](crate::ErrorKind::Data) if the
    /// file has another shape, and [`Argument`](crate::ErrorKind::Argument) if the blocks do
    /// not tile the whole. Only an error in the file's data, or in reading that, can leave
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
            let tiling = Tiling::on_grid(call, self, whole, halo, &array)?;
            let file = OpenFile::on_all(call, path.as_ref())?;
            Reader::new(call, Source::whole(&file), array.element())?
                .read_block(call, &tiling, &mut array)
        })
    }
}
