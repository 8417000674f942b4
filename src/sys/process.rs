//! This process's variables, sockets, namespace and ancestors. Only Linux is asked; elsewhere it has none.

use std::ffi::{OsStr, OsString};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

/// The names of this process's threads.
pub(super) fn threads() -> Vec<OsString> {
    let entries = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name()).collect()
}

/// Sets or removes a variable, unless another thread might read the environment meanwhile. Returns
/// whether it did.
pub(crate) fn set_variable(name: &str, value: Option<&str>) -> bool {
    let alone = threads().len() == 1;
    // SAFETY: this is the only thread, and only it could start another.
    unsafe {
        match value {
            _ if !alone => {}
            Some(value) => env::set_var(name, value),
            None => env::remove_var(name),
        }
    }
    alone
}

/// A duplicate of the file `number`, if that is a socket which this program has inherited.
pub(crate) fn inherited_socket(number: RawFd) -> Option<UnixStream> {
    // SAFETY: `fcntl` takes any number, and leaves that file as it is.
    let copy = unsafe {
        // What Rust opens is closed on `exec`, and what has been inherited is not.
        (libc::fcntl(number, libc::F_GETFD) == 0).then_some(())?;
        libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0)
    };
    // SAFETY: the duplicate is open, and nothing else owns it.
    let socket = (copy >= 0).then(|| unsafe { UnixStream::from_raw_fd(copy) })?;
    socket.local_addr().is_ok().then_some(socket)
}

/// The files that are mapped into this process, in the order of their addresses.
pub(super) fn loaded_files() -> Vec<PathBuf> {
    mapped_files("/proc/self/maps".into())
}

/// Whether a library is loaded whose name starts so.
pub(crate) fn has_loaded(name: &str) -> bool {
    loaded_files().iter().any(|file| is_named(file, name))
}

pub(super) fn is_named(file: &Path, start: &str) -> bool {
    file.file_name().is_some_and(|name| name.as_bytes().starts_with(start.as_bytes()))
}

fn mapped_files(maps: PathBuf) -> Vec<PathBuf> {
    let maps = fs::read(maps).unwrap_or_default();
    let path = |line: &[u8]| {
        let start = line.iter().position(|&byte| byte == b'/')?;
        Some(OsStr::from_bytes(&line[start..]).into())
    };
    let mut files: Vec<_> = maps.split(|&byte| byte == b'\n').filter_map(path).collect();
    files.dedup();
    files
}

/// Whether this process is in another user namespace than the system's own.
pub(crate) fn is_in_a_user_namespace() -> bool {
    let all_users = ["0", "0", "4294967295"];
    fs::read_to_string("/proc/self/uid_map").is_ok_and(|map| !map.split_whitespace().eq(all_users))
}

/// Leaves a `name` that [`Ancestor::has_mark`] finds for as long as this program runs.
pub(crate) fn mark(name: &str) {
    #[cfg(target_os = "linux")]
    std::mem::forget(rustix::fs::memfd_create(name, rustix::fs::MemfdFlags::CLOEXEC));
    #[cfg(not(target_os = "linux"))]
    let _ = name;
}

#[derive(Clone, Copy)]
pub(crate) struct Ancestor(u32);

/// The parent first, as far as they can be seen.
pub(crate) fn ancestors() -> impl Iterator<Item = Ancestor> {
    let parent = |status: PathBuf| {
        let status = fs::read_to_string(status).ok()?;
        let id = status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()?;
        (id > 0).then_some(Ancestor(id))
    };
    std::iter::successors(parent("/proc/self/status".into()), move |it| parent(it.file("status")))
}

impl Ancestor {
    fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{self}/{name}").into()
    }

    pub(crate) fn has_mark(&self, name: &str) -> bool {
        let (wanted, files) = (format!("/memfd:{name} "), fs::read_dir(self.file("fd")));
        let mut links =
            files.into_iter().flatten().flatten().flat_map(|it| fs::read_link(it.path()));
        links.any(|link| link.to_string_lossy().starts_with(&wanted))
    }

    pub(crate) fn has_loaded(&self, name: &str) -> bool {
        mapped_files(self.file("maps")).iter().any(|file| is_named(file, name))
    }

    pub(crate) fn program(&self) -> Option<PathBuf> {
        fs::read_link(self.file("exe")).ok()
    }

    pub(crate) fn runs_this_program(&self) -> bool {
        self.program() == env::current_exe().ok()
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        fs::read_to_string(self.file("comm")).is_ok_and(|own| own.starts_with(name))
    }

    /// Whether this process has a socket as its file `number`, and not the ancestor's.
    pub(crate) fn lacks_socket(&self, number: usize) -> bool {
        let own = fs::read_link(format!("/proc/self/fd/{number}")).ok();
        own.as_ref().is_some_and(|link| link.to_string_lossy().starts_with("socket:"))
            && own != fs::read_link(self.file(&format!("fd/{number}"))).ok()
    }

    pub(crate) fn shares_the_user_namespace(&self) -> bool {
        let theirs = fs::read_link(self.file("ns/user"));
        theirs
            .is_ok_and(|theirs| fs::read_link("/proc/self/ns/user").is_ok_and(|own| own == theirs))
    }

    /// Whether it is known to have started without this `NAME=VALUE`.
    pub(crate) fn lacks_variable(&self, assignment: &str) -> bool {
        let all = fs::read(self.file("environ"));
        all.is_ok_and(|all| !all.split(|&byte| byte == 0).any(|it| it == assignment.as_bytes()))
    }
}

impl fmt::Display for Ancestor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
