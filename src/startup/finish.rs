//! What happens just before MPI ends, whoever ends it.

use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use crate::api::comm::Comm;
use crate::base::error::Result;
use crate::data::bytes;
use crate::data::datatype::Datatype;
use crate::data::pieces::pieces;
use crate::op::{BitOr, Min};
use crate::profile::{Summary, Table};
use crate::runtime::{Awaited, Job, Runtime, Wait, all_reduce_one};
use crate::sys::library::{self, Vendor};
use crate::sys::{self, MpiCall, Peer, life, os};

/// Waits for the context's other ranks, and meanwhile tells those who ask that this one is done.
pub(super) fn finish(runtime: &Runtime, job: &Job) -> Result<()> {
    let _busy = runtime.enter()?;
    runtime.returned.set(true);
    runtime.requests.borrow_mut().cancel_all();
    land_collectives(runtime);
    let start = Instant::now();
    let idle = || {
        runtime.progress(None, [0; 2]);
        match start.elapsed().as_millis() {
            0..20 => thread::yield_now(),
            500.. if thread::panicking() => {
                life::fail("it panicked, and other ranks are still running")
            }
            _ => thread::sleep(Duration::from_micros(200)),
        }
    };
    let hang_detector = &job.hang_detector;
    while !hang_detector.is_quiet() {
        idle();
    }
    sys::run_one(&hang_detector.comm, MpiCall::Barrier, |_| idle())?;
    while !hang_detector.is_quiet() {
        idle();
    }
    hang_detector.close();
    runtime.requests.borrow_mut().close();
    report(job)
}

/// Sees the collectives whose requests were dropped or forgotten to their ends.
fn land_collectives(runtime: &Runtime) {
    let next = || {
        let mut requests = runtime.requests.borrow_mut();
        requests.advance();
        let mut orders = requests.under_way().filter_map(|operation| operation.order.as_ref());
        orders
            .find(|order| order.number > 0)
            .map(|order| (order.state.clone(), order.site, order.number))
    };
    while let Some((state, site, number)) = next() {
        let mut wait = Wait::new(runtime, &state, site, number);
        while next().is_some_and(|first| (first.0.id, first.2) == (state.id, number)) {
            wait.pause(Awaited::Step(Peer::All));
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
    let summaries = recorder.summaries();
    if !all_reduce_one(comm, !summaries.is_empty() || recorder.file.borrow().is_some(), BitOr)? {
        return Ok(());
    }
    let mut file = recorder.file.take();
    let writer = all_reduce_one(comm, file.as_ref().map_or(usize::MAX, |_| comm.rank), Min)?;
    let root = if writer == usize::MAX { 0 } else { writer };
    let mut table = Table::default();
    collect(comm, root, summaries, |rank, theirs: &[Summary]| {
        table.add(job.world_rank(rank), theirs)
    })?;
    if writer != usize::MAX {
        let lane = recorder.lane(life::world_rank()).into_bytes();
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
    let run = |step: MpiCall<'_>| sys::run_one(comm, step, |_| thread::yield_now());
    let chunks = |len: usize| pieces(len, super::container::EAGER);
    if comm.rank != root {
        let send = |data| run(MpiCall::Send { dest: root, tag: TAG, data, synchronous: true });
        let (len, data) = (own.len(), bytes::of(&own));
        run(MpiCall::Send { dest: root, tag: TAG, data: bytes::of_one(&len), synchronous: true })?;
        return chunks(data.len()).try_for_each(|chunk| send(&data[chunk]));
    }
    for source in 0..comm.size {
        if source == root {
            take(source, &own);
            continue;
        }
        let mut len = [0_usize];
        bytes::overwrite(&mut len, |data| run(MpiCall::Receive { source, tag: TAG, data }))?;
        let mut theirs = bytes::zeroed(len[0])?;
        bytes::overwrite(&mut theirs, |data| {
            chunks(data.len()).try_for_each(|chunk| {
                run(MpiCall::Receive { source, tag: TAG, data: &mut data[chunk] })
            })
        })?;
        take(source, &theirs);
    }
    Ok(())
}
