//! All calls into C, as safe functions over slices and owned handles.
//!
//! Handles are not `Send`, and are made only on the thread that may call MPI.
#![allow(unsafe_code)]

mod active;
mod comm;
pub(crate) mod ffi;
pub(crate) mod library;
pub(crate) mod life;
mod mpi_call;
pub(crate) mod os;
mod pending;
mod reducer;
mod segment;
pub(crate) mod types;

pub(crate) use active::{Peer, run_all, run_one};
pub(crate) use comm::{Comm, Foreign};
pub(crate) use mpi_call::{MpiCall, ReduceKind};
pub(crate) use pending::{Action, Pending};
pub(crate) use reducer::Reducer;
pub(crate) use segment::SharedSegment;
