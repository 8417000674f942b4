//! What happens just before a thread is done with MPI, whoever ends it.

use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use super::prepare::container;
use super::{exit, profile, thread_comm};
use crate::api::Comm;
use crate::runtime::{Ending, Job, Runtime, Wait};
use crate::sys::{Vendor, library, life};
use crate::types::Result;

/// Ends a job on this rank, and prints its profile.
pub(super) fn finish(job: &Job) -> Result<()> {
    wait_for_all(job.runtime, false)?;
    let _busy = job.runtime.enter()?;
    if job.is_checked.get() {
        for message in job.unreceived() {
            life::warn(format_args!("{message} was never received"));
        }
    }
    profile::report(job);
    job.release();
    Ok(())
}

/// Waits until the other ranks of all jobs are done too, and no message is under way.
///
/// If the program `may_have_failed` without saying so yet, this gives up and returns false once other
/// ranks have waited for this one in vain. The runtime has then ended, and the job is about to.
pub(super) fn wait_for_all(runtime: &Runtime, may_have_failed: bool) -> Result<bool> {
    let busy = runtime.enter()?;
    runtime.may_have_failed.set(may_have_failed);
    runtime.services.finish();
    if !runtime.is_inner() {
        thread_comm::drop_all_that_are_left();
    }
    for job in runtime.jobs.borrow().iter() {
        job.endpoint.borrow_mut().close_user_contexts();
    }
    complete_collectives(runtime);
    runtime.count_a_step();
    let start = Instant::now();
    let has = |ending| runtime.jobs.borrow().iter().any(|job| job.detector.ending.get() == ending);
    while has(None) && !has(Some(Ending::Deadlock)) {
        runtime.serve_after_the_end(start.elapsed());
        exit::warn_of_an_unknown_status(start.elapsed());
        match start.elapsed().as_millis() {
            0..20 => thread::yield_now(),
            500.. if thread::panicking() => {
                life::fail("it panicked, and other ranks are still running")
            }
            _ => thread::sleep(Duration::from_micros(200)),
        }
    }
    if has(Some(Ending::Deadlock)) {
        drop(busy);
        runtime.end();
        return Ok(false);
    }
    runtime.jobs.borrow().iter().for_each(|job| job.flush());
    Ok(true)
}

/// Sees the collectives whose requests were dropped or forgotten to their ends.
fn complete_collectives(runtime: &Runtime) {
    let under_way = || runtime.collectives.borrow().any_under_way();
    while let Some((comm, site, number)) = under_way() {
        let mut wait = Wait::new(runtime, site, || comm.awaited(number));
        while under_way().is_some_and(|(first, _, it)| Rc::ptr_eq(&first, &comm) && it == number) {
            runtime.collectives.borrow_mut().advance();
            wait.idle();
        }
    }
}

/// Arranges to leave MPI alone for a moment before it ends, if it would hang otherwise.
///
/// MPICH 4 can hang in `MPI_Finalize` when UCX uses TCP, in plain C too (probably
/// pmodels/mpich#6596). A barrier and a pause prevent that on one host, where UCX turns to TCP if
/// `process_vm_readv` is denied. Across hosts some jobs still hang.
pub(super) fn prevent_a_hang(comm: &Comm) {
    let library = library::loaded();
    let tcp = || comm.state.hosts.count() > 1 || container::single_copy_fails();
    let hangs = library.vendor == Vendor::Mpich && library.version[0] < 5 && !life::is_alone();
    if hangs && tcp() {
        life::pause_at_finalize(Duration::from_millis(100));
    }
}
