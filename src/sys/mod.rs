//! All calls into C, over slices and owned handles, and the faults of each MPI library.
//!
//! Handles are not `Send`, and are made only on a thread that may call MPI.
#![allow(unsafe_code)]

mod comm;
mod detached;
pub(crate) mod ffi;
#[cfg(feature = "npy")]
pub(crate) mod file;
pub(crate) mod hydra;
pub(crate) mod library;
pub(crate) mod life;
mod mapping;
mod mpi_call;
pub(crate) mod os;
pub(crate) mod process;
mod reducer;
mod request;
pub(crate) mod types;

pub(crate) use comm::{Comm, Foreign};
pub(crate) use detached::Detached;
pub(crate) use library::{Library, Vendor, loaded};
pub(crate) use mapping::Mapping;
pub(crate) use mpi_call::{MpiCall, ReduceKind};
pub(crate) use os::Room;
pub(crate) use reducer::Reducer;
pub(crate) use request::{Request, Status, active_requests, run_all};
