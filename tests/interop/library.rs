//! A Rust library that is called from C (`caller.c`) and from Python (`caller.py`).
//!
//! A failed assertion aborts the process, which fails the job.
#![allow(unsafe_code)]

#[cfg(feature = "link")]
mod library_raw;

use std::ffi::c_int;

use rankwise::{Comm, Result, op::Sum};

fn sum(comm: Result<Comm>, value: f64) -> f64 {
    comm.and_then(|comm| comm.all_reduce_value(value, Sum)).unwrap_or(f64::NAN)
}

/// The sum of all ranks' `value`, or NaN after an error.
///
/// # Safety
///
/// As for [`Comm::from_fortran`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sum_from_fortran(comm: c_int, value: f64) -> f64 {
    // SAFETY: the caller vouches for the handle.
    sum(unsafe { Comm::from_fortran(comm) }, value)
}
