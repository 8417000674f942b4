//! An archive that is being written.

use std::path::{Path, PathBuf};
use std::{fmt, slice};

use crate::extend::{Byte, Call, Elements, Signature, bytes, error, signature};
use crate::extensions::files::checksum::Checksum;
use crate::extensions::files::from_rank_0;
use crate::extensions::files::tiling::Tiling;
use crate::extensions::files::values::padding;
use crate::extensions::files::write::{Content, NewFile, PAGE};
use crate::extensions::files::zip::Members;
use crate::op::Max;
use crate::{Buffer, Comm, Datatype, Grid, Halo, Result};

/// An `.npz` file that all ranks are writing. Make one with [`Comm::create_npz`].
///
/// Nothing is replaced before [`commit`](Self::commit). Dropping it, or any error, discards what has been
/// written, so an archive never lacks an array that it was given. Every call is collective, and any
/// error is the same on all ranks.
#[must_use = "without `commit` nothing is stored"]
pub struct NpzWriter {
    comm: Comm,
    path: PathBuf,
    /// `None` after an error.
    file: Option<NewFile>,
    members: Members,
}

impl NpzWriter {
    pub(super) fn new(comm: &Comm, call: &Call<'_>, path: &Path) -> Result<Self> {
        let file = Some(NewFile::create(call, path)?);
        Ok(Self { comm: comm.clone(), path: path.into(), file, members: Members::new() })
    }

    /// Adds all ranks' buffers in rank order, as [`Comm::write_npy`] would write them.
    ///
    /// Collective: the name, the element type and all axes but the first must match.
    ///
    /// In C: `MPI_File_write_ordered`.
    ///
    /// # Errors
    ///
    /// As for [`Comm::write_npy`]. Also [`Argument`](crate::ErrorKind::Argument) if the name is taken, or is
    /// none that a zip archive keeps, and [`State`](crate::ErrorKind::State) after an earlier error.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// # let folder = std::env::temp_dir().join(format!("rankwise-doc-{}", std::process::id()));
    /// # std::fs::create_dir_all(&folder)?;
    /// # std::env::set_current_dir(&folder)?;
    /// let mut state = world.create_npz("state.npz")?;
    /// state.write("positions", &vec![[0.5_f64; 3]; 100])?;
    /// state.commit()?;
    /// assert_eq!(world.list_arrays("state.npz")?[0].shape, [100 * world.size(), 3]);
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_write_ordered")]
    #[track_caller]
    pub fn write<B: Buffer + ?Sized>(&mut self, name: &str, local: &B) -> Result<()> {
        self.add(signature!("NpzWriter::write").part(&local.lend()), name, &|call| {
            Content::new(Tiling::in_rank_order(call, &local.lend())?, local.lend())
        })
    }

    /// Adds one value that all ranks have, such as the step or the time. NumPy shows an array of no axes.
    ///
    /// Collective: the name, the type and the value must match.
    ///
    /// In C: `MPI_File_write_at`.
    ///
    /// # Errors
    ///
    /// As for [`write`](Self::write). Values that differ are a [`Mismatch`](crate::ErrorKind::Mismatch),
    /// since all but one would be lost.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// # let folder = std::env::temp_dir().join(format!("rankwise-doc-{}", std::process::id()));
    /// # std::fs::create_dir_all(&folder)?;
    /// # std::env::set_current_dir(&folder)?;
    /// let mut state = world.create_npz("state.npz")?;
    /// state.write_value("time", &0.25)?;
    /// state.commit()?;
    /// assert_eq!(world.open_npz("state.npz")?.read_value::<f64>("time")?, 0.25);
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_write_at")]
    #[track_caller]
    pub fn write_value<T: Datatype>(&mut self, name: &str, value: &T) -> Result<()> {
        let value = slice::from_ref(value);
        self.add(signature!("NpzWriter::write_value").part(&value.lend()), name, &|call| {
            let own = &value[..usize::from(call.rank() == 0)];
            let content =
                Content::of_one(Tiling::in_rank_order(call, &own.lend())?, Elements::of(own))?;
            check_same(call, name, &value.lend()).map(|()| content)
        })
    }

    /// Adds an array of the shape `whole` from the blocks of a `grid`, as [`Grid::write_npy`] would write it.
    ///
    /// Collective: the name, the shape and the element type must match.
    ///
    /// In C: `MPI_File_write_all`.
    ///
    /// # Errors
    ///
    /// As for [`write`](Self::write), and [`Argument`](crate::ErrorKind::Argument) if the blocks do not tile
    /// the whole, or the grid has other ranks than the archive.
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
    /// let mut state = world.create_npz("state.npz")?;
    /// state.write_blocks("u", &grid, [60, 80], Halo::new(1), &u)?;
    /// state.commit()?;
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_write_all")]
    #[track_caller]
    pub fn write_blocks<B: Buffer + ?Sized, const N: usize, const M: usize>(
        &mut self,
        name: &str,
        grid: &Grid<N>,
        whole: [usize; M],
        halo: Halo<N>,
        array: &B,
    ) -> Result<()> {
        self.add(signature!("NpzWriter::write_blocks").part(&array.lend()), name, &|call| {
            Content::new(Tiling::on_grid(call, grid, whole, halo, &array.lend())?, array.lend())
        })
    }

    /// Puts the archive in the place of the old file, in one step, once it has reached the disk.
    ///
    /// In C: `MPI_File_close`.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io) if it cannot be written or put in place, and
    /// [`State`](crate::ErrorKind::State) after an earlier error. The path then has the old file, unless the
    /// error says otherwise. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// # let folder = std::env::temp_dir().join(format!("rankwise-doc-{}", std::process::id()));
    /// # std::fs::create_dir_all(&folder)?;
    /// # std::env::set_current_dir(&folder)?;
    /// let mut state = world.create_npz("state.npz")?;
    /// state.write_value("step", &42_u64)?;
    /// assert!(world.open_npz("state.npz").is_err());
    /// state.commit()?;
    /// assert!(world.open_npz("state.npz").is_ok());
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_close")]
    #[track_caller]
    pub fn commit(self) -> Result<()> {
        self.comm.collective(signature!("NpzWriter::commit"), |call| {
            let mut file = still_open(self.file, &self.path)?;
            call.same_on_all(format_args!("the archive {:?}", self.path))?;
            // Any rank's error so far must show here, since the file's own errors end in one more exchange.
            call.barrier()?;
            if call.rank() == 0 {
                self.members.write_records(&mut file);
            }
            file.commit(call)
        })
    }

    fn add<'a>(
        &mut self,
        signature: Signature<'_>,
        name: &str,
        content: &dyn Fn(&Call<'_>) -> Result<Content<'a>>,
    ) -> Result<()> {
        let file = self.file.take();
        self.file = Some(self.comm.collective(signature, |call| {
            let file = still_open(file, &self.path)?;
            call.same_on_all(format_args!("the array {name:?} of {:?}", self.path))?;
            let content = content(call)?;
            let member = self.members.add(name, content.len())?;
            // Any rank's error so far must show here, since the file's own errors end in one more exchange.
            call.barrier()?;
            file.fill(call, member.bytes.clone(), |file| {
                member.checksum = write_member(call, file, &content, member.bytes.start)?;
                Ok(())
            })
        })?);
        Ok(())
    }
}

fn still_open(file: Option<NewFile>, path: &Path) -> Result<NewFile> {
    file.ok_or_else(|| {
        error!(State, "{}: an earlier error has discarded the new archive", path.display())
    })
}

/// Returns the member's checksum.
fn write_member(
    call: &Call<'_>,
    file: &mut NewFile,
    content: &Content<'_>,
    start: usize,
) -> Result<u32> {
    let mut checksum = Checksum::new(content.len());
    let end = start + content.len();
    // Rank 0 writes what comes after the member, and so must write all of that page.
    let mut tail = Vec::new();
    content.deal(call, start, |at, data| {
        checksum.add(at - start, data);
        let kept =
            if call.rank() == 0 { data.len() } else { (end / PAGE * PAGE).saturating_sub(at) };
        let (own, rest) = data.split_at(kept.min(data.len()));
        file.write(at, own);
        tail.extend_from_slice(rest);
    })?;
    let holder = call.all_reduce_few(if tail.is_empty() { 0 } else { call.rank() }, Max)?;
    call.broadcast_ragged(holder, &mut tail)?;
    if call.rank() == 0 {
        file.write(end - tail.len(), &tail);
    }
    checksum.total(call)
}

/// Whether this rank's `value` has the bytes of rank 0's.
fn check_same(call: &Call<'_>, name: &str, value: &Elements<'_>) -> Result<()> {
    let mut own = value.read_all()?.to_vec();
    for gap in padding(value.element().layout) {
        own[gap].fill(Byte::ZERO);
    }
    let own: &[u8] = bytes::as_numbers(&own);
    if from_rank_0::<u8>(call, Some(own))? == own {
        return Ok(());
    }
    Err(error!(
        Mismatch,
        "{}: the value {name:?} differs from that of rank 0: broadcast it, or keep every rank's with write",
        call.signature.site
    ))
}

impl fmt::Debug for NpzWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NpzWriter").field("path", &self.path).finish_non_exhaustive()
    }
}
