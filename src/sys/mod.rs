//! All calls into C, over slices and owned handles, and the faults of each MPI library.
//!
//! Handles are made only on a thread that may call MPI, and communicators are not `Send`.
#![allow(unsafe_code)]

mod abi;
mod alarm;
mod comm;
mod detached;
mod ffi;
pub(crate) mod hydra;
pub(crate) mod library;
pub(crate) mod life;
mod mapping;
mod mpi_call;
pub(crate) mod os;
pub(crate) mod process;
#[cfg(feature = "link")]
pub(crate) mod raw;
mod reducer;
mod request;
#[cfg_attr(feature = "link", path = "symbols/linked.rs")]
#[cfg_attr(not(feature = "link"), path = "symbols/loaded.rs")]
pub(crate) mod symbols;
#[cfg(test)]
mod tests;
mod types;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use alarm::Alarm;
pub(crate) use comm::Comm;
pub(crate) use detached::Detached;
pub(crate) use ffi::bind;
pub(crate) use library::{Vendor, loaded};
pub(crate) use mapping::Mapping;
pub(crate) use mpi_call::{MpiCall, ReduceKind};
pub(crate) use reducer::Reducer;
pub(crate) use request::{Request, Status, active_requests, run_all};

/// Locks `mutex` even if a thread has panicked under it, as MPI must still be ended then.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
