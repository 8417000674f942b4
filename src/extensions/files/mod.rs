//! Files in NumPy's `.npy` format, which all ranks write and read together.
//!
//! They go through the operating system. MPI-IO cannot replace a file atomically, and its libraries
//! report success on a full disk, hang if one rank cannot see the file, or refuse some paths.

mod dtype;
mod file;
mod grid;
mod header;
mod padding;
mod ranks;
mod read;
mod replace;
mod stripes;
mod values;
mod write;

use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::Error;
use crate::extend::{error, mix};

/// The same in every release, since it is part of the names of temporary files.
fn fingerprint(text: impl AsRef<Path>) -> u64 {
    text.as_ref().as_os_str().as_bytes().iter().fold(1, |hash, &byte| mix(hash, byte.into()))
}

fn io_error(path: &Path, what: &str, why: impl Into<std::io::Error>) -> Error {
    error!(Io, "{}: {what}: {}", path.display(), why.into())
}

/// `found` may quote the file, so it is cut short and loses its control characters.
fn data_error(path: &Path, found: impl Display) -> Error {
    let found = found.to_string().replace(char::is_control, " ");
    error!(Data, "{}: {found:.2000}", path.display())
}
