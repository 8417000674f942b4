//! Collects the profile and the trace on one rank when the job ends.

use std::io::Write;

use super::exit;
use crate::op::{BitOr, Min};
use crate::profile::{Summary, Table, TraceFile};
use crate::runtime::{ControlTag, Job};
use crate::sys::life;
use crate::types::{Datatype, Result};

/// Prints the profile and writes the trace, if any rank has recorded something.
pub(super) fn report(job: &Job) {
    let recorder = &job.recorder;
    if job.runtime.is_inner() {
        return recorder.hand_over();
    }
    recorder.take_over();
    let summaries = recorder.summaries();
    if !job.all_reduce_one(!summaries.is_empty() || recorder.file.borrow().is_some(), BitOr) {
        return;
    }
    let mut file = recorder.file.take();
    let writer = job.all_reduce_one(file.as_ref().map_or(usize::MAX, |_| job.rank), Min);
    let root = if writer == usize::MAX { 0 } else { writer };
    let mut table = Table::default();
    collect(job, root, summaries, |rank, theirs: &[Summary]| {
        table.add(job.world_rank(rank), theirs)
    });
    if writer != usize::MAX {
        let lane = recorder.lanes(life::world_rank()).into_bytes();
        collect(job, root, lane, |_, lane| file.iter_mut().for_each(|file| file.add(lane)));
    }
    if job.rank == root {
        let mut text = format!(
            "rankwise profile: size {}, means over the ranks that made each call\n{table}",
            job.size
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
