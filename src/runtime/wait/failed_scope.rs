//! Ends the messages of a scope whose closure has failed.
//!
//! Their buffers are borrowed, so the failure cannot go on until MPI has let go of them. But the
//! peers may never do their part, since this rank has left some of its own undone.

use std::fmt::Display;
use std::thread;
use std::time::{Duration, Instant};

use super::{Awaited, Inquiry, LONGEST_GAP, Need, QUESTIONS, Question};
use crate::check::Site;
use crate::runtime::Runtime;
use crate::sys::life;

/// How long a receive is kept for a sender that waits for something else.
const GRACE: Duration = Duration::from_millis(500);
/// After so long the failure is printed. A receiver that is held up for so long ends the job.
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
        self.in_failed_scope.set(true);
        indices.for_each(|index| scope.end(index));
        self.in_failed_scope.set(false);
    }
}

impl FailedScope<'_> {
    fn end(&mut self, index: usize) {
        let Self { runtime, site, cause, .. } = *self;
        let describe = |_| runtime.requests.borrow().awaited(index);
        let inquiry = Inquiry { runtime, site, count: 1, awaited: &describe };
        let (mut last_poll, mut next_question, mut held_up_since) =
            (Instant::now(), Duration::ZERO, None);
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
            let is_held_up = status.returned || status.is_held_up || runtime.is_awaited_by(&status);
            if let Need::Sender(tag) = *need {
                runtime.requests.borrow_mut().under_way().for_each(drop);
                let [_, got] = comm.job.hang_detector.counts(comm.members.at(*peer), comm.id, tag);
                if waited > GRACE
                    || (is_held_up && waited > QUESTIONS[0] && status.messages[0] == got)
                {
                    runtime.requests.borrow_mut().cancel(index);
                }
            } else if !is_held_up || status.receiving {
                held_up_since = None;
            } else if waited - *held_up_since.get_or_insert(waited) > PATIENCE {
                life::fail(format_args!(
                    "{cause}\n  {site} cannot end: rank {rank} does not receive its message"
                ));
            }
        }
    }
}
