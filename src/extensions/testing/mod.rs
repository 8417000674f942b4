//! What `#[rankwise::test]` expands to, and the parts of it that rankwise's own tests launch jobs with.
//!
//! A test starts its own executable again under the MPI launcher. The parent never starts MPI.

mod case;
mod job;
mod launcher;
mod transcript;

pub use case::{Case, TestResult, test_arguments};
pub use job::{Outcome, requested_ranks, run_job};
pub use launcher::launcher;

/// Whether this process is a rank of a job that [`run_job`] started.
pub fn is_rank() -> bool {
    requested_ranks().is_some()
}

/// The name and version of the MPI of this process, which is loaded first if need be.
pub fn library() -> String {
    crate::startup::load_library().unwrap_or_else(|error| panic!("{error}"));
    crate::sys::library::loaded().to_string()
}
