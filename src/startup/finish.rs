//! What happens just before a thread is done with MPI, whoever ends it.

use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use crate::api::Comm;
use crate::base::Result;
use crate::data::{Datatype, bytes, pieces};
use crate::op::{BitOr, Min};
use crate::profile::{Summary, Table};
use crate::runtime::{Job, Operation, Runtime, Wait};
use crate::sys::{self, Vendor, library, life, os};
use crate::transport::{all_reduce_one, barrier};

/// A blocking send of more bytes waits for its receive on every MPI.
const NEVER_BUFFERED: usize = 64 << 10;

/// Ends a job on this rank, and prints its profile.
pub(super) fn finish(job: &Job) -> Result<()> {
    wait_for_all(job, false)?;
    let _busy = job.runtime.enter()?;
    report(job)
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

/// How long to leave MPI alone before it ends.
///
/// MPICH 4 can hang in `MPI_Finalize` when UCX uses TCP, in plain C too (probably
/// pmodels/mpich#6596). A barrier and a pause prevent that on one host, where UCX turns to TCP if
/// `process_vm_readv` is denied. Across hosts some jobs still hang.
pub(super) fn pause(world: &Comm) -> Duration {
    let library = library::built();
    let tcp = world.state.hosts.count() > 1 || os::single_copy_denied();
    let hangs = library.vendor == Vendor::Mpich && library.version[0] < 5 && world.size() > 1;
    Duration::from_millis(if hangs && tcp { 100 } else { 0 })
}

/// Prints the profile and writes the trace, if any rank has recorded something.
fn report(job: &Job) -> Result<()> {
    let (comm, recorder) = (&job.hang_detector.comm, &job.recorder);
    if job.runtime.is_inner() {
        recorder.hand_over();
        return Ok(());
    }
    recorder.take_over();
    let summaries = recorder.summaries();
    if !all_reduce_one(comm, !summaries.is_empty() || recorder.file.borrow().is_some(), BitOr) {
        return Ok(());
    }
    let mut file = recorder.file.take();
    let writer = all_reduce_one(comm, file.as_ref().map_or(usize::MAX, |_| comm.rank), Min);
    let root = if writer == usize::MAX { 0 } else { writer };
    let mut table = Table::default();
    collect(comm, root, summaries, |rank, theirs: &[Summary]| {
        table.add(job.world_rank(rank), theirs)
    })?;
    if writer != usize::MAX {
        let lane = recorder.lanes(life::world_rank()).into_bytes();
        collect(comm, root, lane, |_, lane| file.iter_mut().for_each(|file| file.add(lane)))?;
    }
    if comm.rank == root {
        let mut text = format!(
            "rankwise profile: size {}, means over the ranks that made each call\n{table}",
            comm.size
        );
        text.extend(
            job.link_rate.get().map(|rate| format!("link: {:.0} Mbit/s measured\n", rate * 8e-6)),
        );
        text.extend(job.node_off.map(|why| format!("node path: off ({why})\n")));
        text.extend(file.map(|file| file.finish() + "\n"));
        // Nothing is left to do if this fails.
        let _ = std::io::stderr().write_all(text.as_bytes());
    }
    Ok(())
}

/// Hands each rank's values to `take` on the root, one rank at a time, in messages of any cap.
fn collect<T: Datatype>(
    comm: &sys::Comm,
    root: usize,
    own: Vec<T>,
    mut take: impl FnMut(usize, &[T]),
) -> Result<()> {
    const TAG: usize = 1;
    let chunks = |len: usize| pieces(len, super::container::EAGER);
    if comm.rank != root {
        // The root asks for each rank's values in turn, so that they do not pile up there.
        comm.receive(root, TAG, &mut []);
        let send = |data| comm.send(root, TAG, data, || (), thread::yield_now);
        let (len, data) = (own.len(), bytes::of(&own));
        send(bytes::of_one(&len));
        chunks(data.len()).for_each(|chunk| send(&data[chunk]));
        return Ok(());
    }
    for source in 0..comm.size {
        if source == root {
            take(source, &own);
            continue;
        }
        comm.send(source, TAG, &[], || (), thread::yield_now);
        let mut theirs = bytes::zeroed(comm.receive_one(source, TAG))?;
        bytes::overwrite(&mut theirs, |data| {
            chunks(data.len()).for_each(|chunk| _ = comm.receive(source, TAG, &mut data[chunk]));
            Ok(())
        })?;
        take(source, &theirs);
    }
    Ok(())
}
