//! What happens just before a thread is done with MPI, whoever ends it.

use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;
use std::time::{Duration, Instant};

use super::{profile, unrun};
use crate::runtime::{Ending, Runtime};
use crate::sys::{life, os};

/// Set once this rank has stopped waiting for a job that is about to be ended.
pub(super) static JOB_HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// Set while the process exits with a status that the system does not tell.
pub(super) static STATUS_IS_UNKNOWN: AtomicBool = AtomicBool::new(false);

/// How long such an exit waits for the other ranks before it says so.
const UNKNOWN_EXIT_WAITS: Duration = Duration::from_secs(5);

/// How long a thread that panics waits for the other ranks.
const PANIC_WAITS: Duration = Duration::from_millis(500);

/// What is known of a program that has returned.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Program {
    HasSucceeded,
    /// It may hold an error that it has not reported yet.
    MayHaveFailed,
}

/// Ends the jobs of `runtime` on this rank, the oldest first, and prints their profiles.
pub(super) fn finish_jobs(runtime: &Rc<Runtime>) {
    let jobs = runtime.jobs.borrow().clone();
    for job in jobs {
        wait_for_all(runtime, Program::HasSucceeded);
        let _busy = runtime.enter().unwrap_or_else(|error| life::fail(error));
        if job.is_checked.get() {
            for message in runtime.unreceived(&job) {
                life::warn(format_args!("{message} was never received"));
            }
        }
        profile::report(runtime, &job);
        runtime.release(&job);
    }
}

/// Waits until the other ranks of all jobs are done too, and no message is under way.
///
/// If the program may have failed, this gives up and returns false once other ranks have waited for
/// this one in vain. The runtime has then ended, and the job is about to.
pub(super) fn wait_for_all(runtime: &Rc<Runtime>, program: Program) -> bool {
    let busy = runtime.enter().unwrap_or_else(|error| life::fail(error));
    runtime.may_have_failed.set(program == Program::MayHaveFailed);
    runtime.services.finish();
    if !runtime.is_inner() {
        unrun::drop_all();
    }
    for job in runtime.jobs.borrow().iter() {
        job.endpoint.borrow_mut().close_user_contexts();
    }
    // Collectives whose requests were dropped or forgotten still go to their ends.
    let under_way = || runtime.collectives.borrow().any_under_way();
    while let Some((comm, site, number)) = under_way() {
        runtime.complete_collectives(&comm, site, number);
    }
    let start = Instant::now();
    let has = |ending| runtime.jobs.borrow().iter().any(|job| job.ending.get() == ending);
    while has(None) && !has(Some(Ending::Deadlock)) {
        let waited = start.elapsed();
        runtime.serve_after_the_end(waited);
        if waited > UNKNOWN_EXIT_WAITS && STATUS_IS_UNKNOWN.swap(false, Acquire) {
            life::warn(format_args!(
                "it is exiting, and waits for the other ranks, because this system does not tell whether \
                 it has failed. To end the job at once on a failure, use `rankwise::run` or `rankwise::abort`"
            ));
        }
        if waited > PANIC_WAITS && thread::panicking() {
            life::fail("it panicked, and other ranks are still running");
        }
        os::rest(waited);
    }
    if has(Some(Ending::Deadlock)) {
        drop(busy);
        runtime.end();
        JOB_HAS_FAILED.store(true, Release);
        return false;
    }
    runtime.jobs.borrow().iter().for_each(|job| job.flush());
    true
}
