//! rankwise beside other code: rsmpi, C, Python and rayon.

#[path = "../support/cargo.rs"]
mod cargo;
mod foreign;
#[path = "../support/launch.rs"]
mod launch;
#[path = "../support/mpicc.rs"]
#[expect(dead_code, reason = "these tests compile no library")]
mod mpicc;
#[cfg(feature = "rsmpi")]
mod offload;
#[cfg(feature = "rsmpi")]
mod progress;
#[cfg(feature = "rsmpi")]
mod rsmpi;
mod skip_comparison;
#[cfg(feature = "rsmpi")]
mod spawn;
mod threads;

use rankwise::__private::testing::Outcome;

use crate::launch::Launch;

/// Runs a job that must succeed with nothing on standard error, where MPICH reports leaks.
#[track_caller]
fn succeeds_silently(job: Launch) -> String {
    let Outcome { status, stdout, stderr, timed_out, .. } = job.output();
    let fine = status.success() && !timed_out && stderr.is_empty();
    assert!(fine, "{status}, timed out: {timed_out}\n{stdout}\n{stderr}");
    stdout
}
