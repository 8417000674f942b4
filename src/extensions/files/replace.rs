//! Makes a new file beside an old one, and then puts it in that one's place. Only rank 0 does that.
//!
//! A write that is killed leaves its file behind. To list the folder for those can take long, so each
//! write also puts an empty *marker* there, and lists the folder only if it finds one.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::open::{folder_of, follow_links};
use super::{access, fingerprint};

/// The new file. Unless it has been committed, dropping it removes it.
pub(super) struct Replacement {
    folder: File,
    name: OsString,
    /// The names of all temporary files for this name start with that of the marker.
    marker: String,
    temporary: String,
    /// The way to the temporary file, for other ranks.
    pub(super) path: PathBuf,
}

impl Replacement {
    /// Follows links, so that they stay. `token` must be random.
    pub(super) fn beside(path: &Path, token: u64) -> io::Result<Self> {
        let path = follow_links(path);
        let ends_with = |name: &&OsStr| path.as_os_str().as_bytes().ends_with(name.as_bytes());
        let name =
            path.file_name().filter(ends_with).ok_or(io::Error::other("it names no file"))?;
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = rustix::fs::open(folder_of(&path), flags, Mode::empty())?.into();
        let marker = format!(".rankwise-{:016x}", fingerprint(name));
        let temporary = format!("{marker}-{token:016x}");
        Ok(Self {
            folder,
            name: name.into(),
            path: path.with_file_name(&temporary),
            marker,
            temporary,
        })
    }

    fn open(&self, name: impl AsRef<OsStr>, flags: OFlags, mode: Mode) -> rustix::io::Result<File> {
        rustix::fs::openat(&self.folder, name.as_ref(), flags | OFlags::CLOEXEC, mode)
            .map(File::from)
    }

    /// The file that is to be replaced, if there is one. It must be one that this user may write.
    fn old(&self) -> io::Result<Option<File>> {
        let old = match rustix::fs::statat(&self.folder, &self.name, AtFlags::empty()) {
            Err(Errno::NOENT) => return Ok(None),
            found => found?,
        };
        if !FileType::from_raw_mode(old.st_mode).is_file() {
            return Err(io::Error::other("it is there, and is no regular file"));
        }
        rustix::fs::accessat(&self.folder, &self.name, Access::WRITE_OK, AtFlags::empty())?;
        // To open it for writing would tell programs that watch it of a change.
        let open = |flags| self.open(&self.name, flags | OFlags::NONBLOCK, Mode::empty());
        Ok(Some(open(OFlags::RDONLY).or_else(|_| open(OFlags::WRONLY))?))
    }

    fn remove(&self, name: impl rustix::path::Arg) -> rustix::io::Result<()> {
        rustix::fs::unlinkat(&self.folder, name, AtFlags::empty())
    }

    /// Makes the new file.
    pub(super) fn create(&self) -> io::Result<File> {
        let old = self.old()?;
        // The new file can then have its memory, so that the two are not cached together.
        #[cfg(target_os = "linux")]
        if let Some(old) = &old {
            let _ = rustix::fs::fadvise(old, 0, None, rustix::fs::Advice::DontNeed);
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        if let Err(Errno::EXIST) = self.open(&self.marker, flags, Mode::RUSR | Mode::WUSR) {
            self.remove_leftovers();
        }
        let mode = Mode::from_raw_mode(if old.is_some() { 0o600 } else { 0o666 });
        self.open(&self.temporary, flags, mode).map_err(|why| {
            let _ = self.remove(&self.marker);
            why.into()
        })
    }

    /// Removes the files of earlier writes. If one of those was not killed but is still under way, it fails.
    /// Locks cannot tell the two apart on all file systems.
    fn remove_leftovers(&self) {
        let prefix = format!("{}-", self.marker);
        let entries = Dir::read_from(&self.folder).into_iter().flatten().map_while(Result::ok);
        for entry in entries.filter(|it| it.file_name().to_bytes().starts_with(prefix.as_bytes())) {
            let _ = self.remove(entry.file_name());
        }
    }

    /// All bytes of the `new` file must have reached the disk.
    pub(super) fn commit(self, new: &File) -> io::Result<()> {
        if let Some(old) = self.old()? {
            // Some file systems have neither groups nor modes.
            let _ = access::copy_rights(&old, new);
        }
        let Self { folder, name, temporary, .. } = &self;
        rustix::fs::renameat(folder, temporary, folder, name).map_err(|why| match why {
            Errno::NOENT => {
                io::Error::other("a later write of the same path has removed the new file")
            }
            why => why.into(),
        })?;
        let _ = self.remove(&self.marker);
        match rustix::fs::fsync(folder) {
            // Nor can all sync a folder.
            Ok(()) | Err(Errno::INVAL | Errno::NOTSUP) => Ok(()),
            Err(why) => {
                Err(io::Error::other(format!("it is in place, but may not be on the disk: {why}")))
            }
        }
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        // If a later write has removed the file, the marker is now that one's.
        if self.remove(&self.temporary).is_ok() {
            let _ = self.remove(&self.marker);
        }
    }
}
