//! Writes a new file beside an old one, and then puts it in that one's place.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{Access, AtFlags, Dir, FileType, Gid, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::fingerprint;
use crate::Result;

/// As many links as Linux follows.
const LINKS: usize = 40;

/// Where a file is to be, as one rank sees it.
pub(super) struct Place {
    folder: File,
    name: OsString,
    /// The start of the names of all temporary files for it, and the name of this write's.
    prefix: String,
    temporary: String,
}

impl Place {
    /// Follows links, so that they stay. `token` must be random.
    pub(super) fn find(path: &Path, token: u64) -> io::Result<Self> {
        let mut path = path.to_owned();
        for _ in 1..LINKS {
            let Ok(target) = fs::read_link(&path) else { break };
            path.pop();
            path.push(target);
        }
        let ends_with = |name: &&OsStr| path.as_os_str().as_bytes().ends_with(name.as_bytes());
        let name =
            path.file_name().filter(ends_with).ok_or(io::Error::other("it names no file"))?;
        let folder = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = rustix::fs::open(folder, flags, Mode::empty())?.into();
        let prefix = format!(".rankwise-{:016x}-", fingerprint(name));
        Ok(Self { folder, name: name.into(), temporary: format!("{prefix}{token:016x}"), prefix })
    }

    fn open(&self, flags: OFlags, mode: Mode) -> io::Result<File> {
        let flags = flags | OFlags::WRONLY | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.folder, &self.temporary, flags, mode)?.into())
    }

    /// Opens the file that [`Self::create`] has made on another rank.
    pub(super) fn join(&self) -> io::Result<File> {
        self.open(OFlags::empty(), Mode::empty())
    }

    /// Makes the new file, with room for `len` bytes.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(super) fn create(self, len: usize) -> io::Result<Replacement> {
        let old = match rustix::fs::statat(&self.folder, &self.name, AtFlags::empty()) {
            Err(Errno::NOENT) => None,
            found => Some(found?),
        };
        if let Some(old) = &old {
            if !FileType::from_raw_mode(old.st_mode).is_file() {
                return Err(io::Error::other("it is there, and is no regular file"));
            }
            rustix::fs::accessat(&self.folder, &self.name, Access::WRITE_OK, AtFlags::empty())?;
            // The new file can then have its memory, so that the two are not cached together.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::openat(
                &self.folder,
                &self.name,
                OFlags::RDONLY | OFlags::CLOEXEC,
                Mode::empty(),
            )
            .and_then(|old| rustix::fs::fadvise(old, 0, None, rustix::fs::Advice::DontNeed));
        }
        self.remove_leftovers();
        let mode = Mode::from_raw_mode(if old.is_some() { 0o600 } else { 0o666 });
        let file = self.open(OFlags::CREATE | OFlags::EXCL, mode)?;
        let new = Replacement { place: self, file: Some(file), old };
        // Writes are faster then. Not all file systems can do it.
        #[cfg(target_os = "linux")]
        if let Some(file) = &new.file
            && let Err(why @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) =
                rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, len as u64)
        {
            return Err(why.into());
        }
        Ok(new)
    }

    /// Removes the files of earlier writes. If one of those was not killed but is still under way, it fails.
    /// Locks cannot tell the two apart on all file systems.
    fn remove_leftovers(&self) {
        let entries = Dir::read_from(&self.folder).into_iter().flatten().map_while(Result::ok);
        for entry in entries {
            if entry.file_name().to_bytes().starts_with(self.prefix.as_bytes()) {
                let _ = rustix::fs::unlinkat(&self.folder, entry.file_name(), AtFlags::empty());
            }
        }
    }
}

/// The new file. Unless it has been committed, dropping it removes it.
pub(super) struct Replacement {
    place: Place,
    file: Option<File>,
    old: Option<Stat>,
}

impl Replacement {
    pub(super) fn place(&self) -> &Place {
        &self.place
    }

    /// All its bytes must have reached the disk.
    pub(super) fn commit(mut self) -> io::Result<()> {
        let Place { folder, name, temporary, .. } = &self.place;
        if let Some((file, old)) = self.file.as_ref().zip(self.old) {
            // Some file systems have neither groups nor modes.
            let _ = rustix::fs::fchown(file, None, Some(Gid::from_raw(old.st_gid)));
            let _ = rustix::fs::fchmod(file, Mode::from_raw_mode(old.st_mode & 0o777));
        }
        rustix::fs::renameat(folder, temporary, folder, name).map_err(|why| match why {
            Errno::NOENT => {
                io::Error::other("a later write of the same path has removed the new file")
            }
            why => why.into(),
        })?;
        self.file = None;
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
        // NFS keeps a file that is open.
        if let Some(file) = self.file.take() {
            drop(file);
            let _ =
                rustix::fs::unlinkat(&self.place.folder, &self.place.temporary, AtFlags::empty());
        }
    }
}
