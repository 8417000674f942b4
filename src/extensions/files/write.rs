//! The course of a write, which leaves either the old file or the whole new one.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::open::refresh;
use super::replace::Replacement;
use super::stripes::join_stripes;
use super::tiling::Tiling;
use super::{from_rank_0, header, io_error, on_rank_0};
use crate::Result;
use crate::extend::{Call, Elements, bytes};

/// No two ranks write into the same page of a file, since an NFS client may write back all of one. No
/// machine has larger pages than these.
pub(super) const PAGE: usize = 64 << 10;

/// What an `.npy` file is to hold.
pub(super) struct Content<'a> {
    header: Vec<u8>,
    tiling: Tiling,
    array: Elements<'a>,
}

impl<'a> Content<'a> {
    pub(super) fn new(tiling: Tiling, array: Elements<'a>) -> Result<Self> {
        Ok(Self { header: header::make(array.element(), &tiling.whole)?, tiling, array })
    }

    /// The same for a tiling with one element, as an array of no axes.
    pub(super) fn of_one(tiling: Tiling, array: Elements<'a>) -> Result<Self> {
        Ok(Self { header: header::make(array.element(), &[])?, tiling, array })
    }

    pub(super) fn len(&self) -> usize {
        self.header.len()
            + self.tiling.whole.iter().product::<usize>() * self.array.element().size()
    }

    /// Gives `write` this rank's share of the bytes, with their places in a file in which they have this
    /// `start`. Rank 0 gets all that share a page with the header.
    pub(super) fn deal(
        &self,
        call: &Call<'_>,
        start: usize,
        mut write: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        if call.rank() == 0 {
            write(start, &self.header);
        }
        // The values have zeros in the place of their padding.
        let write = &mut |at, stripe: &_| write(at, bytes::as_numbers(stripe));
        join_stripes(call, &self.tiling, &self.array, start + self.header.len(), write)
    }
}

/// A file that all ranks have open, and that is not in its place yet.
pub(super) struct NewFile {
    path: PathBuf,
    /// It is closed before the replacement is dropped, since NFS keeps a file that is open.
    file: File,
    replacement: Option<Replacement>,
    /// Whether this rank has written anything, or its first error.
    written: io::Result<bool>,
}

impl NewFile {
    /// Any error is the same on all ranks, as in all that follows. After one those make another exchange, so
    /// all ranks must be known to have come to them.
    pub(super) fn create(call: &Call<'_>, path: &Path) -> Result<Self> {
        call.same_on_all(format_args!("the path {path:?}"))?;
        let token = call.token()?;
        let label = path.display();
        let (replacement, file) = on_rank_0(call, || {
            let new = Replacement::beside(path, token)
                .map_err(|why| io_error(&label, "cannot open its folder", why))?;
            let file = new.create().map_err(|why| io_error(&label, "cannot write it", why))?;
            Ok((new, file))
        })?
        .unzip();

        // The other ranks never look up the file's own name, of which NFS would remember that it is missing.
        let temporary =
            from_rank_0(call, replacement.as_ref().map(|it| it.path.as_os_str().as_bytes()))?;
        let temporary = Path::new(OsStr::from_bytes(&temporary));
        let open = || File::options().write(true).open(temporary);
        let join = || {
            open().or_else(|_| {
                refresh(temporary);
                open()
            })
        };
        let unseen =
            |why| io_error(&label, "cannot open the new file that rank 0 has made there", why);
        match call.share_outcome(file.map_or_else(join, Ok).map_err(unseen)) {
            Ok(file) => Ok(Self { path: path.into(), file, replacement, written: Ok(false) }),
            Err(error) => remove(call, replacement).and(Err(error)),
        }
    }

    /// Makes room for these bytes, and runs `work`, which writes them. If that fails, the file is removed.
    pub(super) fn fill(
        mut self,
        call: &Call<'_>,
        range: Range<usize>,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        if call.rank() == 0 {
            self.written = self.written.and_then(|any| reserve(&self.file, range).map(|()| any));
        }
        let outcome =
            self.check(call).and_then(|()| work(&mut self)).and_then(|()| self.check(call));
        match outcome {
            Ok(()) => Ok(self),
            Err(error) => remove(call, self).and(Err(error)),
        }
    }

    /// An error shows later, since the other ranks still need this one's bytes.
    pub(super) fn write(&mut self, at: usize, data: &[u8]) {
        if self.written.is_ok() && !data.is_empty() {
            self.written = self.file.write_all_at(data, at as u64).map(|()| true);
        }
        if data.len() >= PAGE {
            start_writing_back(&self.file, at..at + data.len());
        }
    }

    fn check(&mut self, call: &Call<'_>) -> Result<()> {
        let failure = |why| io_error(self.path.display(), "cannot write it", why);
        call.share_outcome(self.written.as_ref().map(drop).map_err(failure))
    }

    pub(super) fn commit(mut self, call: &Call<'_>) -> Result<()> {
        if let Ok(true) = self.written {
            self.written = self.file.sync_all().map(|()| true);
        }
        if let Err(error) = self.check(call) {
            return remove(call, self).and(Err(error));
        }
        let committed = self.replacement.map_or(Ok(()), |new| new.commit(&self.file));
        call.share_outcome(
            committed.map_err(|why| io_error(self.path.display(), "cannot replace it", why)),
        )
    }
}

/// Drops what holds the new `file`. No rank returns, and so perhaps ends the job, before that is gone.
fn remove(call: &Call<'_>, file: impl Sized) -> Result<()> {
    drop(file);
    call.barrier()
}

/// Writes are faster then, and a full disk shows early. Not all file systems can do it.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn reserve(file: &File, range: Range<usize>) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{FallocateFlags, fallocate};
        use rustix::io::Errno;

        let reserved =
            fallocate(file, FallocateFlags::empty(), range.start as u64, range.len() as u64);
        if let Err(why @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) = reserved {
            return Err(why.into());
        }
    }
    Ok(())
}

/// Has the system begin to pass these bytes on to the disk. That leaves every error to `fsync`.
#[allow(unsafe_code)]
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn start_writing_back(file: &File, range: Range<usize>) {
    #[cfg(target_os = "linux")]
    // SAFETY: it takes no pointer.
    unsafe {
        let file = std::os::fd::AsRawFd::as_raw_fd(file);
        libc::sync_file_range(file, range.start as _, range.len() as _, libc::SYNC_FILE_RANGE_WRITE)
    };
}
