//! Ends an MPI that rankwise has started: when `run` returns, or when the process or the thread ends.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use super::finish::{self, JOB_HAS_FAILED, Program, STATUS_IS_UNKNOWN};
use super::profile::TRACE_HAS_FAILED;
use super::world;
use crate::runtime::Runtime;
use crate::sys::{life, lock, os};

/// How long an exit waits for MPI's thread to begin its destructors, which a scope does not wait for.
const THREAD_ENDS: Duration = Duration::from_secs(1);

/// Held while MPI is being ended.
static ENDING: Mutex<()> = Mutex::new(());

/// Ends the whole job at once, from any rank or thread. The launcher exits with `status`, or with 1 if
/// that is 0, since the other ranks have not finished. Not collective.
///
/// In C: `MPI_Abort`.
///
/// ```no_run
/// rankwise::run(|world| {
///     if !std::path::Path::new("mesh").exists() {
///         rankwise::abort(2);
///     }
///     Ok(world.barrier()?)
/// });
/// ```
#[doc(alias = "MPI_Abort")]
pub fn abort(status: u8) -> ! {
    let status = status.max(1);
    life::say(format_args!("aborted with status {status}"));
    life::abort(status)
}

/// Waits for all ranks and ends MPI, unless the program may have failed and the job is failing.
pub(super) fn end(program: Program) {
    let _ending = lock(&ENDING);
    life::shield(|| {
        if world::get().is_none_or(|world| finish::wait_for_all(&world.comm.runtime, program)) {
            life::finalize().unwrap_or_else(|error| life::fail(error));
        }
    });
}

/// The handler for the exit of the process.
pub(super) fn at_exit(status: Option<u8>) {
    if let Some(status @ 1..) = status {
        if life::running() && !life::is_alone() && !life::is_aborting() {
            life::say(format_args!("exited with status {status}"));
            life::abort(status);
        }
        return;
    }
    life::join_any_abort();
    let is_over = || !life::running() || JOB_HAS_FAILED.load(Acquire);
    if life::is_mpi_thread() && !is_over() {
        Runtime::get().in_run.set(false);
        STATUS_IS_UNKNOWN.store(status.is_none(), Release);
        end(Program::HasSucceeded);
    }
    os::poll_for(THREAD_ENDS, || {
        let _ending = lock(&ENDING);
        is_over().then_some(())
    });
    life::join_any_abort();
    if JOB_HAS_FAILED.load(Acquire) || TRACE_HAS_FAILED.load(Acquire) {
        life::abort(1);
    }
    if life::running() && !life::is_alone() {
        life::fail("the process exits while the thread that started MPI is still running");
    }
}

/// Only the thread that started MPI can end it. The main one's destructors run before the process
/// exits with a status that we need to know, so they do not.
pub(super) fn end_with_this_thread() {
    struct Guard;
    impl Drop for Guard {
        fn drop(&mut self) {
            end(Program::MayHaveFailed);
        }
    }
    thread_local!(static GUARD: Guard = const { Guard });
    if !os::is_main_thread() {
        GUARD.with(|_| ());
    }
}
