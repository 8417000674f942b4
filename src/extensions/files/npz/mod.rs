//! Several arrays in an `.npz` file.

mod reader;
mod writer;

use std::path::Path;

pub use reader::NpzReader;
pub use writer::NpzWriter;

use crate::extend::signature;
use crate::{Comm, Result};

/// # Archives
///
/// With the feature `npy`, all ranks write and read several arrays and values in one of NumPy's `.npz`
/// files. It is replaced in one step, so a checkpoint in it cannot be torn.
impl Comm {
    /// Begins an archive, which takes the place of the file at `path` when it is
    /// [committed](NpzWriter::commit). Feature `npy`.
    ///
    /// Collective: the path must match.
    ///
    /// In C: `MPI_File_open`.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io) if some rank cannot write there. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// # let folder = std::env::temp_dir().join(format!("rankwise-doc-{}", std::process::id()));
    /// # std::fs::create_dir_all(&folder)?;
    /// # std::env::set_current_dir(&folder)?;
    /// let mut state = world.create_npz("state.npz")?;
    /// state.write("x", &[0.5_f64; 100])?;
    /// state.write_value("step", &42_u64)?;
    /// state.commit()?;
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_open")]
    #[track_caller]
    pub fn create_npz(&self, path: impl AsRef<Path>) -> Result<NpzWriter> {
        self.collective(signature!("create_npz"), |call| NpzWriter::new(self, call, path.as_ref()))
    }

    /// Opens an archive of rankwise's, or one from `np.savez` or `np.savez_compressed`. All reads come
    /// from that file, even if it is replaced meanwhile; on NFS they may then fail. Feature `npy`.
    ///
    /// Collective: the path must match.
    ///
    /// In C: `MPI_File_open`.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io) if some rank cannot read the file, and [`Data`](crate::ErrorKind::Data)
    /// if it is no archive, or is cut short. The others are [those of every call](Comm#errors).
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
    /// let state = world.open_npz("state.npz")?;
    /// let (x, step) = (state.read::<f64>("x")?, state.read_value::<u64>("step")?);
    /// assert_eq!((x.len(), step), (100, 42));
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_open")]
    #[track_caller]
    pub fn open_npz(&self, path: impl AsRef<Path>) -> Result<NpzReader> {
        self.collective(signature!("open_npz"), |call| NpzReader::new(self, call, path.as_ref()))
    }
}
