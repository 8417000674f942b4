//! An archive that is open for reading.

use std::fmt;
use std::path::Path;

use crate::extend::{Call, Element, bytes, signature};
use crate::extensions::files::open::OpenFile;
use crate::extensions::files::read::Reader;
use crate::extensions::files::source::Source;
use crate::extensions::files::tiling::Tiling;
use crate::extensions::files::zip::Directory;
use crate::extensions::files::{data_error, on_rank_0};
use crate::{BufferMut, Comm, Datatype, Grid, Halo, Result};

/// An `.npz` file that all ranks have open. Make one with [`Comm::open_npz`].
///
/// Every call is collective, and verifies the checksum of the array that it reads. Any error is the same
/// on all ranks, and names the array.
pub struct NpzReader {
    comm: Comm,
    file: OpenFile,
    /// Only rank 0 has it.
    directory: Option<Directory>,
}

impl NpzReader {
    pub(super) fn new(comm: &Comm, call: &Call<'_>, path: &Path) -> Result<Self> {
        let file = OpenFile::on_all(call, path)?;
        let single = || data_error(&file.label, "it is an .npy file of one array: use read_npy");
        let directory = on_rank_0(call, || Directory::read(&file)?.ok_or_else(single))?;
        Ok(Self { comm: comm.clone(), file, directory })
    }

    /// This rank's elements of an array, as [`Comm::read_npy`] deals and converts them.
    ///
    /// Collective: the name and the element type must match.
    ///
    /// In C: `MPI_File_read_at_all`.
    ///
    /// # Errors
    ///
    /// As for [`Comm::read_npy`], and [`Data`](crate::ErrorKind::Data) if there is no such array.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// # let folder = std::env::temp_dir().join(format!("rankwise-doc-{}", std::process::id()));
    /// # std::fs::create_dir_all(&folder)?;
    /// # std::env::set_current_dir(&folder)?;
    /// # let mut state = world.create_npz("state.npz")?;
    /// # state.write("x", &[0.5_f64; 100])?;
    /// # state.write_value("step", &42_u64)?;
    /// # state.commit()?;
    /// let x: Vec<f64> = world.open_npz("state.npz")?.read("x")?;
    /// assert_eq!(x, [0.5; 100]);
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_read_at_all")]
    #[track_caller]
    pub fn read<T: Datatype>(&self, name: &str) -> Result<Vec<T>> {
        let element = Element::of::<T>();
        self.comm.collective(signature!("NpzReader::read").ragged(element, 0), |call| {
            let mut values = Vec::new();
            self.reader(call, name, element)?.deal(call, &mut values)?;
            Ok(values)
        })
    }

    /// A single value, on all ranks.
    ///
    /// Collective: the name and the type must match.
    ///
    /// In C: `MPI_File_read_at_all`.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read), and [`Data`](crate::ErrorKind::Data) unless the array has exactly one element.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// # let folder = std::env::temp_dir().join(format!("rankwise-doc-{}", std::process::id()));
    /// # std::fs::create_dir_all(&folder)?;
    /// # std::env::set_current_dir(&folder)?;
    /// # let mut state = world.create_npz("state.npz")?;
    /// # state.write("x", &[0.5_f64; 100])?;
    /// # state.write_value("step", &42_u64)?;
    /// # state.commit()?;
    /// let step: usize = world.open_npz("state.npz")?.read_value("step")?;
    /// assert_eq!(step, 42);
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_read_at_all")]
    #[track_caller]
    pub fn read_value<T: Datatype>(&self, name: &str) -> Result<T> {
        let element = Element::of::<T>();
        self.comm.collective(signature!("NpzReader::read_value").ragged(element, 1), |call| {
            let reader = self.reader(call, name, element)?;
            reader.check_single()?;
            let mut values = Vec::new();
            reader.deal(call, &mut values)?;
            call.broadcast_value(0, values.pop().unwrap_or_else(bytes::blank))
        })
    }

    /// Reads this rank's block of an array of the shape `whole`, as [`Grid::read_npy`] does.
    ///
    /// Collective: the name, the shape and the element type must match.
    ///
    /// In C: `MPI_File_read_all`.
    ///
    /// # Errors
    ///
    /// As for [`Grid::read_npy`]. Also [`Data`](crate::ErrorKind::Data) if there is no such array, and
    /// [`Argument`](crate::ErrorKind::Argument) if the grid has other ranks than the archive.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Halo;
    /// # rankwise::run(|world| {
    /// # let folder = std::env::temp_dir().join(format!("rankwise-doc-{}", std::process::id()));
    /// # std::fs::create_dir_all(&folder)?;
    /// # std::env::set_current_dir(&folder)?;
    /// # let grid = world.balanced_grid::<2>()?;
    /// # let [rows, columns] = grid.block([60, 80]);
    /// # let mut u = vec![0.5_f64; (rows.len() + 2) * (columns.len() + 2)];
    /// # let mut state = world.create_npz("state.npz")?;
    /// # state.write_blocks("u", &grid, [60, 80], Halo::new(1), &u)?;
    /// # state.commit()?;
    /// world.open_npz("state.npz")?.read_blocks("u", &grid, [60, 80], Halo::new(1), &mut u)?;
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_read_all")]
    #[track_caller]
    pub fn read_blocks<O: BufferMut + ?Sized, const N: usize, const M: usize>(
        &self,
        name: &str,
        grid: &Grid<N>,
        whole: [usize; M],
        halo: Halo<N>,
        array: &mut O,
    ) -> Result<()> {
        let mut array = array.lend_mut();
        self.comm.collective(signature!("NpzReader::read_blocks").part(&array), |call| {
            let tiling = Tiling::on_grid(call, grid, whole, halo, &array)?;
            self.reader(call, name, array.element())?.read_block(call, &tiling, &mut array)
        })
    }

    fn reader(&self, call: &Call<'_>, name: &str, element: Element) -> Result<Reader> {
        call.same_on_all(format_args!("{}", self.file.label_of(name)))?;
        let found = self.directory.as_ref().map(|it| it.find(&self.file, name)).transpose()?;
        let extent = call.broadcast_value(0, found.unwrap_or_default())?;
        Reader::new(call, Source::member(&self.file, name, extent), element)
    }
}

impl fmt::Debug for NpzReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NpzReader").field("path", &self.file.label).finish_non_exhaustive()
    }
}
