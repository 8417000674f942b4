//! Ends the messages of a scope whose closure has failed.
//!
//! Their buffers are borrowed, so the failure cannot go on until MPI has let go of them. But the
//! peers may never do their part, since this rank has left some of its own undone.

use std::fmt::Display;
use std::thread;
use std::time::{Duration, Instant};

use super::hang_detector::{OfAsker, RankStatus};
use super::{Awaited, Inquiry, LONGEST_GAP, Need, QUESTIONS, Question};
use crate::check::Site;
use crate::runtime::{Job, Runtime};
use crate::sys::life;

/// How long a receive is kept for a sender that waits for something else.
const GRACE: Duration = Duration::from_millis(500);
/// After so long the failure is printed, and a receiver that is held up in all its answers ends the job.
const PATIENCE: Duration = Duration::from_secs(2);

/// The wait of one scope.
struct FailedScope<'a> {
    runtime: &'a Runtime,
    site: Site,
    cause: &'a dyn Display,
    waited: Duration,
}

impl Runtime {
    /// Returns once each of the messages at `indices` in the table has its outcome.
    #[cold]
    pub(crate) fn end_failed_scope(
        &self,
        site: Site,
        cause: &dyn Display,
        indices: impl Iterator<Item = usize>,
    ) {
        let mut scope = FailedScope { runtime: self, site, cause, waited: Duration::ZERO };
        indices.for_each(|index| scope.end(index));
        self.failed_scopes.set(0);
    }
}

impl FailedScope<'_> {
    fn end(&mut self, index: usize) {
        let Self { runtime, site, cause, .. } = *self;
        let describe = |_| runtime.requests.borrow().awaited(index);
        let inquiry = Inquiry { runtime, site, count: 1, awaited: &describe };
        let (mut last_poll, mut next_question) = (Instant::now(), Duration::ZERO);
        let (mut last_answer, mut held_up_since) = (self.waited, self.waited);
        runtime.failed_scopes.set(1);
        while !runtime.requests.borrow_mut().poll(index) {
            runtime.progress(Some(&inquiry));
            let Some(awaited) = describe(0) else { return };
            let (before, now) = (self.waited, Instant::now());
            self.waited += (now - std::mem::replace(&mut last_poll, now)).min(LONGEST_GAP);
            let (Awaited { comm, peer, need }, waited) = (&awaited, self.waited);
            let rank = comm.world_rank(*peer);
            if before < PATIENCE && waited >= PATIENCE {
                life::warn(format_args!("{site} waits for rank {rank} after a failure: {cause}"));
            }
            inquiry.watch(&awaited, waited, now);
            if waited >= next_question {
                let question = Question { in_failed_scope: true, ..awaited.question() };
                comm.job.hang_detector.ask(comm.members.at(*peer), question);
                next_question = waited + QUESTIONS[0];
            }
            let Some(status) = awaited.answer() else {
                thread::yield_now();
                continue;
            };
            let (member, is_gap) = (comm.members.at(*peer), waited - last_answer > GRACE);
            let is_held_up = self.holds_up(comm.job, member, &status);
            last_answer = waited;
            if let Need::Sender(tag) = *need {
                runtime.requests.borrow_mut().under_way().for_each(drop);
                let [_, got] = comm.job.hang_detector.counts(member, comm.id, tag);
                let sends_no_more =
                    (is_held_up || status.failed_scopes > 0) && status.messages[0] == got;
                if waited > if sends_no_more { QUESTIONS[0] } else { GRACE } {
                    runtime.requests.borrow_mut().cancel(index);
                }
                continue;
            }
            let behind = if status.receiving { 0 } else { status.failed_scopes };
            runtime.failed_scopes.set(behind + 1);
            // A chain that is longer than the job is a circle.
            if status.receiving
                || is_gap
                || !(is_held_up || behind > comm.job.hang_detector.comm.size)
            {
                held_up_since = waited;
            } else if waited - held_up_since > PATIENCE {
                life::fail(format_args!(
                    "{cause}\n  {site} cannot end: rank {rank} does not receive its message"
                ));
            }
        }
    }

    /// Whether the job's rank `member`, which has this status, does nothing more until this rank does.
    fn holds_up(&self, job: &Job, member: usize, status: &RankStatus) -> bool {
        status.returned
            || self.runtime.is_awaited_by(status)
            || match status.of_asker {
                OfAsker::Nothing => false,
                OfAsker::Send { communicator, tag, received } => {
                    job.hang_detector.counts(member, communicator, tag)[0] == received
                }
                OfAsker::Receive { communicator, tag } => {
                    !self.runtime.requests.borrow_mut().is_receiving(communicator, member, tag)
                }
            }
    }
}

impl Inquiry<'_> {
    /// What this wait needs of the job's rank `asker`.
    pub(super) fn of_asker(&self, job: &Job, asker: usize) -> OfAsker {
        // No other message of this rank's own can come while it waits.
        let mut events =
            (0..self.count).filter_map(self.awaited).filter(|it| it.peer != it.comm.raw.rank);
        let only = events.next().filter(|_| events.next().is_none());
        let is_askers =
            |it: &Awaited| std::ptr::eq(it.comm.job, job) && it.comm.members.at(it.peer) == asker;
        match only.filter(is_askers).map(|it| (it.comm.id, it.need)) {
            Some((communicator, Need::Sender(tag))) => {
                let [_, received] = job.hang_detector.counts(asker, communicator, tag);
                OfAsker::Send { communicator, tag, received }
            }
            Some((communicator, Need::Receiver(tag))) => OfAsker::Receive { communicator, tag },
            _ => OfAsker::Nothing,
        }
    }
}
