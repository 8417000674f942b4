//! What happens just before a thread is done with MPI, whoever ends it.

use std::thread;
use std::time::{Duration, Instant};

use super::{container, profile};
use crate::api::Comm;
use crate::base::Result;
use crate::runtime::{Job, Operation, Runtime, Wait};
use crate::sys::{Vendor, library, life};
use crate::transport::barrier;

/// A blocking send of more bytes waits for its receive on every MPI.
const NEVER_BUFFERED: usize = 64 << 10;

/// Ends a job on this rank, and prints its profile.
pub(super) fn finish(job: &Job) -> Result<()> {
    wait_for_all(job, false)?;
    let _busy = job.runtime.enter()?;
    profile::report(job)
}

/// Waits for the job's other ranks, and meanwhile tells those who ask that this one is done.
///
/// If the program `may_have_failed` without saying so yet, this gives up and returns false once another
/// rank has waited for this one in vain. The runtime has then ended, and the job is about to.
pub(super) fn wait_for_all(job: &Job, may_have_failed: bool) -> Result<bool> {
    let (runtime, detector) = (job.runtime, &job.hang_detector);
    if detector.closed.get() {
        return Ok(true);
    }
    let busy = runtime.enter()?;
    runtime.requests.borrow_mut().cancel_all(None);
    runtime.returned.set(true);
    runtime.may_have_failed.set(may_have_failed);
    complete_requests(runtime);
    let start = Instant::now();
    let idle = || {
        runtime.serve();
        match start.elapsed().as_millis() {
            0..20 => thread::yield_now(),
            500.. if thread::panicking() => {
                life::fail("it panicked, and other ranks are still running")
            }
            _ => thread::sleep(Duration::from_micros(200)),
        }
        !(may_have_failed && detector.ending.get())
    };
    while !runtime.services.finish() && idle() {}
    // An answer can lead to a question, but none does after the first barrier.
    for _ in 0..2 {
        while !detector.is_quiet() && idle() {}
        if !barrier(&detector.comm, idle) {
            drop(busy);
            runtime.end();
            return Ok(false);
        }
    }
    detector.closed.set(true);
    runtime.requests.borrow_mut().cancel_all(Some(job));
    runtime.requests.borrow_mut().close();
    for comm in runtime.comms().iter().filter(|comm| std::ptr::eq(comm.job, job)) {
        comm.warn_of_unreceived();
    }
    Ok(true)
}

/// Sees the collectives whose requests were dropped or forgotten to their ends.
fn complete_requests(runtime: &Runtime) {
    let open = Vec::from_iter(runtime.requests.borrow_mut().under_way());
    for index in open {
        let requests = runtime.requests.borrow();
        let Some((entry, len)) = requests.get(index) else { continue };
        let (comm, site) = (entry.comm.clone(), entry.site);
        let number = match &entry.operation {
            Operation::Collective(collective) => collective.number,
            Operation::Message(it)
                if it.awaited().0 == comm.raw.rank
                    && site.name.text == "send"
                    && len > NEVER_BUFFERED =>
            {
                life::fail(format_args!(
                    "{site} waits for this rank itself, which never received it"
                ))
            }
            Operation::Message(_) => continue,
        };
        drop(requests);
        let mut wait = Wait::new(runtime, site, 1, |_| Some(comm.awaited(number)));
        while !runtime.requests.borrow_mut().is_gone(index) {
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
