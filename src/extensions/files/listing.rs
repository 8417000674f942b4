//! Says which arrays a file has.

use std::path::Path;

use super::open::OpenFile;
use super::source::Source;
use super::zip::Directory;
use super::{from_rank_0, header};
use crate::extend::signature;
use crate::{Comm, Result};

/// An array in a file, as [`Comm::list_arrays`] finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredArray {
    /// Its name in an `.npz` file. That of an `.npy` file is empty.
    pub name: String,
    /// The lengths of its axes. A single value has none.
    pub shape: Vec<usize>,
    /// Its dtype as NumPy stores it, such as `<f8` or `[('id', '<u4'), ('x', '<f8', (3,))]`.
    pub dtype: String,
}

impl Comm {
    /// The arrays that an `.npz` or `.npy` file claims to have, in its order. Only their headers are read.
    /// Feature `npy`.
    ///
    /// Collective: the path must match.
    ///
    /// In C: `MPI_File_read_at_all`.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io) if the file cannot be read, and [`Data`](crate::ErrorKind::Data) if it
    /// has neither format, or a header is damaged. The others are [those of every call](Comm#errors).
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
    /// let arrays = world.list_arrays("state.npz")?;
    /// assert_eq!((&arrays[0].name[..], &arrays[0].dtype[1..]), ("x", "f8"));
    /// assert_eq!(arrays[0].shape, [100 * world.size()]);
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_read_at_all")]
    #[track_caller]
    pub fn list_arrays(&self, path: impl AsRef<Path>) -> Result<Vec<StoredArray>> {
        self.collective(signature!("list_arrays"), |call| {
            let file = OpenFile::on_rank_0(call, path.as_ref())?;
            let found = file.as_ref().map(list).transpose()?.unwrap_or_default();
            let mut all = Vec::new();
            for at in 0..call.broadcast_value(0, found.len())? {
                let own = found.get(at);
                let text = |own: Option<&str>| {
                    from_rank_0(call, own).map(|it| String::from_utf8_lossy(&it).into())
                };
                all.push(StoredArray {
                    name: text(own.map(|it| &*it.name))?,
                    shape: from_rank_0(call, own.map(|it| &*it.shape))?,
                    dtype: text(own.map(|it| &*it.dtype))?,
                });
            }
            Ok(all)
        })
    }
}

fn list(file: &OpenFile) -> Result<Vec<StoredArray>> {
    let Some(directory) = Directory::read(file)? else {
        return Ok(vec![describe("", &Source::whole(file))?]);
    };
    let mut all = Vec::new();
    for entry in &directory.entries {
        let source = Source::member(file, &entry.name, directory.extent_of(file, entry)?);
        all.push(describe(&entry.name, &source)?);
    }
    Ok(all)
}

pub(super) fn describe(name: &str, source: &Source) -> Result<StoredArray> {
    let header = header::parse(&source.label, &source.header()?)?;
    let descr = header.type_descriptor;
    let dtype = descr.as_string().cloned().unwrap_or_else(|| descr.to_string());
    Ok(StoredArray { name: name.into(), shape: header.shape, dtype })
}
