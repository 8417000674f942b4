//! What `#[rankwise::test]` expands to, and a way to launch jobs that are meant to fail.
//!
//! A test starts its own executable again under the MPI launcher. The parent never starts MPI.

mod case;
mod job;
mod launch;
mod launcher;
mod transcript;
mod tree;

pub use case::{Case, TestResult};
pub use job::Outcome;
pub use launch::Launch;

/// Whether this process is a rank of a job that a [`Launch`] started.
pub fn is_rank() -> bool {
    launch::requested_ranks().is_some()
}

/// The name and version of the MPI of this process, which is loaded first if need be.
pub fn library() -> String {
    crate::startup::load_library().unwrap_or_else(|error| panic!("{error}"));
    crate::sys::library::loaded().to_string()
}
