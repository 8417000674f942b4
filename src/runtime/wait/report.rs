//! Says who waits where and for whom, once a deadlock is proved. Its size does not grow with the ranks.

use std::thread;
use std::time::{Duration, Instant};

use super::summary::{DeadlockReport, Waiter};
use super::{Awaited, Need, Stance};
use crate::runtime::job::{ControlTag, Ending, Job};
use crate::runtime::message::{ANY, Found};
use crate::runtime::thread::Runtime;
use crate::sys::life;
use crate::types::binomial;

/// How long a rank that has returned gets to print its own error, before the job ends.
const LAST_WORDS: Duration = Duration::from_secs(1);

impl Awaited {
    /// The end of a sentence that starts with who waits for whom.
    pub(super) fn describe_need(&self) -> String {
        match self.need {
            Need::Collective(_) => "to join it".into(),
            Need::Sender(ANY) => "to send a message with any tag".into(),
            Need::Sender(tag) => format!("to send a message with tag {tag}"),
            Need::Receiver(tag) => format!("to receive a message with tag {tag}"),
            Need::Plan(_) => "to take its turn".into(),
            Need::Threads { .. } => "to run its ThreadComm".into(),
            Need::Answer | Need::Time => "to answer".into(),
        }
    }
}

impl Runtime {
    /// Where this rank is.
    pub(super) fn describe(&self, stance: Stance<'_>) -> String {
        match stance {
            Stance::Polling => "a loop that tests requests".into(),
            Stance::Returned if self.in_run.get() => "has returned from run".into(),
            Stance::Returned => "has come to the end of the program".into(),
            Stance::Waiting(site, Awaited { need: Need::Plan(made_at), .. }) => {
                format!("{site}, in the plan of {made_at}")
            }
            Stance::Waiting(site, awaited) => format!("{site}{}", awaited.comm.describe()),
        }
    }
    /// A line for each of the first few messages that have come to this rank and not been received.
    pub(crate) fn unreceived(&self, job: &Job) -> Vec<String> {
        let describe = |found: Found| {
            let (sender, key) = (job.world_rank(found.peer), found.header.key);
            let dropped = || " on a communicator that it has dropped".into();
            let comm = self.comm(key.id()).map_or_else(dropped, |comm| comm.describe());
            format!("a message from rank {sender} with tag {} ({found}){comm}", key.tag)
        };
        job.endpoint.borrow().unreceived().into_iter().map(describe).collect()
    }

    fn own_report(&self, job: &Job, stance: Stance<'_>) -> DeadlockReport {
        let (rank, call) = (life::world_rank(), self.describe(stance));
        let mut report = match stance {
            Stance::Waiting(_, awaited @ Awaited { comm, peer, need }) => {
                let waiter = Waiter {
                    peer: peer.map(|peer| comm.world_rank(peer)),
                    need: awaited.describe_need(),
                    collective_on: matches!(need, Need::Collective(_)).then_some(comm.context.id),
                };
                DeadlockReport::of_a_waiter(rank, call, waiter)
            }
            _ => DeadlockReport::of_a_returned_rank(rank, call, self.may_have_failed.get()),
        };
        if let Some(error) = &*self.held_error.borrow() {
            report.add_an_error(rank, error);
        }
        if job.with_parts().any(|job| job.endpoint.borrow().lacks_memory) {
            report.add_an_error(rank, "no memory to take in a message whose sender waits");
        }
        for message in job.with_parts().flat_map(|job| self.unreceived(job)) {
            report.add_an_unreceived_message(rank, message);
        }
        report
    }

    /// Gathers the report on the root, which prints it. It returns only on a rank whose program may have
    /// an error to print, which would be the true cause.
    #[cold]
    pub(super) fn report_a_deadlock(&self, job: &Job, stance: Stance<'_>) {
        let mut report = self.own_report(job, stance);
        let has_last_words = report.may_have_failed;
        for child in binomial::children(job.rank, job.size) {
            report.append(&job.receive_control(child, ControlTag::Report)[0]);
        }
        let patience = match binomial::parent(job.rank) {
            Some(parent) => {
                job.send_control(parent, ControlTag::Report, &[report]);
                // The root ends the job, unless it has last words itself and then goes on.
                3 * LAST_WORDS
            }
            None => {
                life::print(format_args!("{report}"));
                if report.may_have_failed { LAST_WORDS } else { Duration::ZERO }
            }
        };
        if has_last_words {
            return job.ending.set(Some(Ending::Deadlock));
        }
        let start = Instant::now();
        while start.elapsed() < patience {
            job.endpoint.borrow_mut().progress();
            thread::sleep(LAST_WORDS / 1000);
        }
        life::abort(1)
    }
}
