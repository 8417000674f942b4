//! The C declarations, and MPI's return codes as errors.

use std::ffi::{CStr, c_int};

pub(crate) use mpi_sys::*;
pub(crate) use shim::*;

use crate::base::{Error, Result, error};

#[allow(non_camel_case_types)]
mod shim {
    use mpi_sys::MPI_Datatype;
    include!(concat!(env!("OUT_DIR"), "/shim.rs"));
}

/// Calls an MPI function, and turns its return code into a `Result`.
macro_rules! mpi {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::sys::ffi::check(stringify!($function), $crate::sys::ffi::$function($($argument),*))
    };
}

pub(super) use mpi;

#[inline(always)]
pub(super) fn check(function: &'static str, code: c_int) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(explain(function, code)) }
}

#[cold]
fn explain(function: &str, code: c_int) -> Error {
    let (mut text, mut len) = ([0_u8; MPI_MAX_ERROR_STRING as usize + 1], 0);
    // SAFETY: the buffer has the size that MPI asks for.
    unsafe { MPI_Error_string(code, text.as_mut_ptr().cast(), &mut len) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    error!(Mpi, "{function} failed: {text}")
}

/// A count, rank or tag as MPI takes it. Callers keep them in range.
#[inline(always)]
pub(super) fn int(value: usize) -> c_int {
    value.try_into().expect("a count that fits a C int")
}
