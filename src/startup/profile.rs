//! Collects the profile and the trace on one rank when the job ends.

use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Release;

use crate::op::{BitOr, Min};
use crate::profile::{Profile, Table};
use crate::runtime::{ControlTag, Job, Runtime};
use crate::sys::life;
use crate::types::Datatype;

/// If it is set, the program goes on to its end, but not with status 0 if rankwise has started MPI.
pub(super) static TRACE_HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// Prints the profile and writes the trace, if any rank has recorded something.
pub(super) fn report(runtime: &Runtime, job: &Job) {
    if runtime.is_inner() {
        return job.recorder.hand_over();
    }
    let Profile { summaries, lanes, mut file } = job.recorder.finish(life::world_rank());
    if !job.all_reduce_one(!summaries.is_empty() || file.is_some(), BitOr) {
        return;
    }
    let writer = job.all_reduce_one(if file.is_some() { job.rank } else { usize::MAX }, Min);
    let root = if writer == usize::MAX { 0 } else { writer };
    let mut table = Table::default();
    collect(job, root, summaries, |rank, theirs| table.add(job.world_rank(rank), theirs));
    if writer != usize::MAX {
        collect(job, root, lanes.into_bytes(), |_, lanes| {
            file.as_mut().expect("the root is the writer").add(lanes);
        });
    }
    if job.rank != root {
        return;
    }
    let mut text = format!(
        "rankwise profile: size {}, means over the ranks that made each call\n{table}",
        job.size
    );
    if let Some(why) = job.node_off {
        text += &format!("node path: off ({why})\n");
    }
    if let Some(file) = file {
        text += &file.finish().unwrap_or_else(|why| {
            TRACE_HAS_FAILED.store(true, Release);
            why
        });
    }
    // Nothing is left to do if this fails.
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// Hands each rank's values to `take` on the root, one rank at a time. They go up a binomial tree.
fn collect<T: Datatype>(job: &Job, root: usize, own: Vec<T>, mut take: impl FnMut(usize, &[T])) {
    let rank_at = |place| (place + root) % job.size;
    let place = (job.rank + job.size - root) % job.size;
    let branch = if place == 0 { job.size } else { 1 << place.trailing_zeros() };
    for at in place..job.size.min(place + branch) {
        let theirs = (at - place).checked_ilog2().map(|level| {
            // Each rank's values are asked for, so that they do not pile up.
            let child = rank_at(place + (1 << level));
            job.send_control::<u8>(child, ControlTag::Profile, &[]);
            job.receive_control(child, ControlTag::Profile)
        });
        let values = theirs.as_ref().unwrap_or(&own);
        if place == 0 {
            take(rank_at(at), values);
        } else {
            let parent = rank_at(place - branch);
            job.receive_control::<u8>(parent, ControlTag::Profile);
            job.send_control(parent, ControlTag::Profile, values);
        }
    }
}
