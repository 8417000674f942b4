//! Collects the profile and the trace on one rank when the job ends.

use std::io::Write;
use std::thread;

use super::{container, exit};
use crate::base::Result;
use crate::data::{Byte, Datatype, bytes, pieces};
use crate::op::{BitOr, Min};
use crate::profile::{Summary, Table, TraceFile};
use crate::runtime::Job;
use crate::sys::{self, life};
use crate::transport::all_reduce_one;

/// Prints the profile and writes the trace, if any rank has recorded something.
pub(super) fn report(job: &Job) -> Result<()> {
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
        let written = file.map(TraceFile::finish);
        if written.as_ref().is_some_and(Result::is_err) {
            exit::fail_at_exit();
        }
        text.extend(written.map(|outcome| outcome.unwrap_or_else(|why| why) + "\n"));
        // Nothing is left to do if this fails.
        let _ = std::io::stderr().write_all(text.as_bytes());
    }
    Ok(())
}

/// Hands each rank's values to `take` on the root, one rank at a time. They go up a binomial tree, in
/// messages of any cap.
fn collect<T: Datatype>(
    comm: &sys::Comm,
    root: usize,
    own: Vec<T>,
    mut take: impl FnMut(usize, &[T]),
) -> Result<()> {
    const TAG: usize = 1;
    let chunks = |len: usize| pieces(len, container::EAGER);
    let send = |dest, data: &[Byte]| comm.send(dest, TAG, data, || (), thread::yield_now);
    let (place, rank_at) =
        ((comm.rank + comm.size - root) % comm.size, |at| (at + root) % comm.size);
    let branch = if place == 0 { comm.size } else { 1 << place.trailing_zeros() };
    for at in place..comm.size.min(place + branch) {
        let mut theirs = Vec::new();
        if let Some(level) = (at - place).checked_ilog2() {
            // Each rank's values are asked for, so that they do not pile up.
            let child = rank_at(place + (1 << level));
            send(child, &[]);
            theirs = bytes::zeroed(comm.receive_one(child, TAG))?;
            bytes::overwrite(&mut theirs, |data| {
                chunks(data.len()).for_each(|chunk| _ = comm.receive(child, TAG, &mut data[chunk]));
                Ok(())
            })?;
        }
        let values = if at == place { &own } else { &theirs };
        if place == 0 {
            take(rank_at(at), values);
            continue;
        }
        let (parent, data) = (rank_at(place - branch), bytes::of(values));
        comm.receive(parent, TAG, &mut []);
        send(parent, bytes::of_one(&values.len()));
        chunks(data.len()).for_each(|chunk| send(parent, &data[chunk]));
    }
    Ok(())
}
