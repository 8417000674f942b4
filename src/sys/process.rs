//! This process and others, as `/proc` shows them. Where there is none, they seem to have nothing.

use std::ffi::{OsStr, OsString};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::{env, fs};

pub(crate) struct Process {
    /// The name of its folder in `/proc`.
    pub(crate) id: String,
}

pub(crate) fn this() -> Process {
    Process { id: "self".into() }
}

/// The parent first, as far as they can be seen.
pub(crate) fn ancestors() -> impl Iterator<Item = Process> {
    std::iter::successors(this().parent(), Process::parent)
}

/// The ids of the processes that have started with this `NAME=VALUE`.
pub(crate) fn all_with_variable(assignment: &str) -> impl Iterator<Item = i32> {
    let ids = entries("/proc".into()).filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter(|id: &i32| Process { id: id.to_string() }.has_variable(assignment) == Some(true))
}

/// The ids of this process's threads.
pub(super) fn threads() -> Vec<OsString> {
    entries(this().file("task")).map(|entry| entry.file_name()).collect()
}

/// A folder that cannot be read has none.
pub(super) fn entries(folder: PathBuf) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Sets or removes a variable, unless another thread might read the environment meanwhile. Returns
/// whether it did.
pub(crate) fn set_variable(name: &str, value: Option<&str>) -> bool {
    if threads().len() != 1 {
        return false;
    }
    // SAFETY: this is the only thread, and only it could start another.
    unsafe {
        match value {
            Some(value) => env::set_var(name, value),
            None => env::remove_var(name),
        }
    }
    true
}

/// A duplicate of the file `number`, if that is a socket which this program has inherited.
pub(crate) fn inherited_socket(number: RawFd) -> Option<UnixStream> {
    // SAFETY: `fcntl` takes any number, and leaves that file as it is. Nothing else owns the duplicate.
    let socket = unsafe {
        // What Rust opens is closed on `exec`, and what has been inherited is not.
        if libc::fcntl(number, libc::F_GETFD) != 0 {
            return None;
        }
        match libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0) {
            ..0 => return None,
            copy => UnixStream::from_raw_fd(copy),
        }
    };
    socket.local_addr().is_ok().then_some(socket)
}

/// Whether this process is in another user namespace than the system's own.
pub(crate) fn is_in_a_user_namespace() -> bool {
    let all_users = ["0", "0", "4294967295"];
    this().text("uid_map").is_some_and(|map| !map.split_whitespace().eq(all_users))
}

/// Leaves a `name` that [`Process::has_mark`] finds for as long as this program runs.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn mark(name: &str) {
    #[cfg(target_os = "linux")]
    std::mem::forget(rustix::fs::memfd_create(name, rustix::fs::MemfdFlags::CLOEXEC));
}

impl Process {
    fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.id).into()
    }

    fn text(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.file(name)).ok()
    }

    fn link(&self, name: &str) -> Option<PathBuf> {
        fs::read_link(self.file(name)).ok()
    }

    fn parent(&self) -> Option<Self> {
        let status = self.text("status")?;
        let id = status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim();
        (id != "0").then(|| Self { id: id.into() })
    }

    pub(crate) fn has_mark(&self, name: &str) -> bool {
        let wanted = format!("/memfd:{name} ");
        let mut links = entries(self.file("fd")).flat_map(|entry| fs::read_link(entry.path()));
        links.any(|link| link.to_string_lossy().starts_with(&wanted))
    }

    /// The mapped files whose names start so.
    pub(super) fn libraries(&self, start: &str) -> Vec<PathBuf> {
        let maps = fs::read(self.file("maps")).unwrap_or_default();
        let library = |line: &[u8]| {
            let slash = line.iter().position(|&byte| byte == b'/')?;
            let file = Path::new(OsStr::from_bytes(&line[slash..]));
            file.file_name()?.as_bytes().starts_with(start.as_bytes()).then(|| file.into())
        };
        maps.split(|&byte| byte == b'\n').filter_map(library).collect()
    }

    /// Whether a library is loaded whose name starts so.
    pub(crate) fn has_loaded(&self, start: &str) -> bool {
        !self.libraries(start).is_empty()
    }

    pub(crate) fn program(&self) -> Option<PathBuf> {
        self.link("exe")
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.text("comm").is_some_and(|own| own.starts_with(name))
    }

    /// Whether the caller's file `number` is a socket that this process does not have there.
    pub(crate) fn lacks_socket(&self, number: usize) -> bool {
        let name = format!("fd/{number}");
        let Some(own) = this().link(&name) else { return false };
        own.to_string_lossy().starts_with("socket:") && self.link(&name) != Some(own)
    }

    pub(crate) fn shares_the_user_namespace(&self) -> bool {
        let theirs = self.link("ns/user");
        theirs.is_some() && theirs == this().link("ns/user")
    }

    /// Whether it has started with this `NAME=VALUE`, if that can be seen.
    pub(crate) fn has_variable(&self, assignment: &str) -> Option<bool> {
        let all = fs::read(self.file("environ")).ok()?;
        Some(all.split(|&byte| byte == 0).any(|it| it == assignment.as_bytes()))
    }
}
