//! Files in NumPy's formats `.npy` and `.npz`, which all ranks write and read together.
//!
//! They go through the operating system. MPI-IO cannot replace a file atomically, and its libraries
//! report success on a full disk, hang if one rank cannot see the file, or refuse some paths.
//!
//! An `.npy` file is a header and an array. An `.npz` file is a zip archive whose *members* are `.npy`
//! files. Only rank 0 looks at folders, headers and the archive's directory.

// The reference shows the calls in this order.
mod npz;

mod npy;

mod listing;

mod access;
mod checksum;
mod conversion;
mod dtype;
mod header;
mod number;
mod open;
mod read;
mod replace;
mod source;
mod stripes;
mod tiling;
mod values;
mod write;
mod zip;

use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use listing::StoredArray;
pub use npz::{NpzReader, NpzWriter};

use crate::extend::{Call, error, mix};
use crate::{Datatype, Error, Result};

/// Lets only rank 0 do the `work`. All ranks get its error.
fn on_rank_0<T>(call: &Call<'_>, work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    call.share_outcome((call.rank() == 0).then(work).transpose())
}

/// Gives all ranks the `values` that rank 0 has.
fn from_rank_0<T: Datatype>(call: &Call<'_>, values: Option<impl Into<Vec<T>>>) -> Result<Vec<T>> {
    let mut values = values.map(Into::into).unwrap_or_default();
    call.broadcast_ragged(0, &mut values).map(|()| values)
}

/// The same in every release, since it is part of the names of temporary files.
fn fingerprint(text: impl AsRef<Path>) -> u64 {
    text.as_ref().as_os_str().as_bytes().iter().fold(1, |hash, &byte| mix(hash, byte.into()))
}

/// The `label` names a file, or an array in one.
fn io_error(label: impl Display, what: &str, why: impl Display) -> Error {
    error!(Io, "{label}: {what}: {why}")
}

/// `found` may quote the file, so it is cut short and loses its control characters.
fn data_error(label: impl Display, found: impl Display) -> Error {
    let found = found.to_string().replace(char::is_control, " ");
    error!(Data, "{label}: {found:.2000}")
}
