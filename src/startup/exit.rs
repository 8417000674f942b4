//! Ends an MPI that rankwise has started: when `run` returns, or when the process or the thread ends.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::{finish, init};
use crate::runtime::Runtime;
use crate::sys::{life, os};

/// Set once this rank has stopped waiting for a job that is about to be ended.
pub(super) static JOB_HAS_FAILED: AtomicBool = AtomicBool::new(false);

static FAILS_AT_EXIT: AtomicBool = AtomicBool::new(false);

/// How long an exit waits for MPI's thread to begin its destructors, which a scope does not wait for.
const THREAD_ENDS: Duration = Duration::from_secs(1);

/// How long an exit whose status is not known waits for the other ranks before it says so.
const UNKNOWN_EXIT_WAITS: Duration = Duration::from_secs(5);

static STATUS_IS_UNKNOWN: AtomicBool = AtomicBool::new(false);

/// Held while MPI is being ended.
fn ending() -> MutexGuard<'static, ()> {
    static ENDING: Mutex<()> = Mutex::new(());
    ENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends the whole job at once, from any rank or thread. The launcher exits with `status`, or with 1 if
/// that is 0, since the other ranks have not finished. Not collective.
///
/// In C: `MPI_Abort`.
#[doc(alias = "MPI_Abort")]
pub fn abort(status: u8) -> ! {
    let status = status.max(1);
    life::say(format_args!("aborted with status {status}"));
    life::abort(status)
}

/// Lets the program go on to its end, but not with status 0, if rankwise has started MPI.
pub(super) fn fail_at_exit() {
    FAILS_AT_EXIT.store(true, Release);
}

/// Waits for all ranks and ends MPI, unless the program `may_have_failed` and the job is failing.
pub(super) fn end(may_have_failed: bool) {
    let (_ending, world) = (ending(), init::world().filter(|_| life::running()));
    let end = || match &world {
        Some(world) if !finish::wait_for_all(world.runtime, may_have_failed)? => {
            JOB_HAS_FAILED.store(true, Release);
            Ok(())
        }
        _ => life::finalize(),
    };
    life::shield(end).unwrap_or_else(|error| life::fail(error));
}

pub(super) fn end_with_the_process() {
    os::at_exit(|status| {
        if let Some(status @ 1..) = status {
            if life::running() && !life::is_alone() && !life::is_aborting() {
                life::say(format_args!("exited with status {status}"));
                life::abort(status);
            }
            return;
        }
        life::join_any_abort();
        let is_left = || life::running() && !JOB_HAS_FAILED.load(Acquire);
        if life::is_mpi_thread() && is_left() {
            Runtime::get().in_run.set(false);
            STATUS_IS_UNKNOWN.store(status.is_none(), Release);
            end(false);
        }
        let start = Instant::now();
        while (ending(), is_left()).1 && start.elapsed() < THREAD_ENDS {
            std::thread::sleep(THREAD_ENDS / 1000);
        }
        life::join_any_abort();
        if JOB_HAS_FAILED.load(Acquire) || FAILS_AT_EXIT.load(Acquire) {
            life::abort(1);
        }
        if life::running() && !life::is_alone() {
            life::fail("the process exits while the thread that started MPI is still running");
        }
    });
}

/// Warns once, if this rank has `waited` long for the others in an exit that may be a failure.
pub(super) fn warn_of_an_unknown_status(waited: Duration) {
    if waited > UNKNOWN_EXIT_WAITS && STATUS_IS_UNKNOWN.swap(false, Acquire) {
        life::warn(format_args!(
            "it is exiting, and waits for the other ranks, because this system does not tell whether \
             it has failed. To end the job at once on a failure, use `rankwise::run` or `rankwise::abort`"
        ));
    }
}

/// Only the thread that started MPI can end it. The main one's destructors run before the process
/// exits with a status that we need to know, so they do not.
pub(super) fn end_with_this_thread() {
    struct Guard;
    impl Drop for Guard {
        fn drop(&mut self) {
            end(true);
        }
    }
    thread_local!(static GUARD: Guard = const { Guard });
    if !os::is_main_thread() {
        GUARD.with(|_| ());
    }
}
