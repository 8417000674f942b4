//! The report that ends a wait which has passed its time limit.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::{Awaited, Inquiry, Need, Question};
use crate::data::text;
use crate::sys::life;

/// How long a report waits for the next answer.
const ANSWER_TIME: Duration = Duration::from_millis(500);
const UNHEARD: &str = "no answer (busy outside rankwise, stopped, or cut off)";

impl Inquiry<'_> {
    /// Reports if the wait has passed its limit. Lower ranks report first, and a rank that hears of
    /// a report leaves it time to end the job. So thousands of ranks do not all ask each other.
    pub(super) fn watch(&self, awaited: &Awaited, waited: Duration, now: Instant) {
        let comm = &awaited.comm;
        if let Some(limit) = comm.settings.timeout.filter(|&limit| waited > limit) {
            let delay = Duration::from_millis(30) * (comm.raw.rank + 1).ilog2();
            let other = comm.job.hang_detector.other_report.get();
            if waited - limit > delay && other.is_none_or(|at| now > at + 4 * ANSWER_TIME) {
                self.report(awaited, limit);
            }
        }
    }

    /// Asks every rank concerned where it is, reports, and ends the job.
    fn report(&self, awaited: &Awaited, limit: Duration) -> ! {
        let (comm, detector) = (&awaited.comm, &awaited.comm.job.hang_detector);
        let others = (0..comm.raw.size).filter(|&rank| rank != comm.raw.rank);
        let (number, peers): (_, Vec<_>) = match awaited.need {
            Need::Collective(number) => (number, others.collect()),
            Need::Answer if awaited.peer == comm.raw.rank => (0, others.collect()),
            _ => {
                let events = (0..self.count).filter_map(self.awaited);
                (0, events.filter(|it| it.comm.id == comm.id).map(|it| it.peer).collect())
            }
        };
        let mut silent: BTreeSet<_> = peers.into_iter().map(|rank| comm.members.at(rank)).collect();
        let question = Question { last: true, ..awaited.question() };
        let start =
            format!("{} timed out after {} s (RANKWISE_TIMEOUT)", self.site, limit.as_secs_f64());
        let asking = report_if_stuck(start.clone());
        for &rank in &silent {
            let _ = asking.send(comm.job.world_rank(rank));
            detector.ask(rank, question);
        }
        drop(asking);
        let (mut deadline, mut found) = (Instant::now() + ANSWER_TIME, Vec::new());
        while !silent.is_empty() && Instant::now() < deadline {
            self.runtime.progress(Some(self));
            for (rank, _, status) in detector.answers.take().into_iter().filter(|it| it.1.last) {
                silent.remove(&rank);
                deadline = Instant::now() + ANSWER_TIME;
                if status.returned {
                    found.push((rank, status.end().to_owned()));
                } else if number == 0 || status.count < number {
                    found.push((rank, format!("waiting in {}", status.site)));
                }
            }
            thread::yield_now();
        }
        found.extend(silent.into_iter().map(|rank| (rank, UNHEARD.to_owned())));
        found.sort();
        let list = |group: &[(usize, String)]| {
            text::ranks(group.iter().map(|(rank, _)| comm.job.world_rank(*rank)), group.len())
        };
        let mut report = match (number, found.len()) {
            (0, _) => format!("it waits for {}", list(&found)),
            (_, 0) => "all ranks have arrived, so the call itself takes longer".into(),
            (_, 1) => format!("{} has not arrived", list(&found)),
            _ => format!("{} have not arrived", list(&found)),
        };
        for group in found.chunk_by(|a, b| a.1 == b.1).take(16) {
            report += &format!("\n  {}: {}", list(group), group[0].1);
        }
        life::fail(format_args!("{start}: {report}{}", self.messages(awaited)))
    }
}

/// Over libfabric, MPI blocks in the first send to a rank until that rank calls it. So this takes each
/// rank that is about to be asked, and reports by itself if the next does not follow.
fn report_if_stuck(start: String) -> mpsc::Sender<usize> {
    let (sender, ranks) = mpsc::channel();
    let _ = thread::Builder::new().spawn(move || {
        let Ok(mut rank) = ranks.recv() else { return };
        loop {
            rank = match ranks.recv_timeout(2 * ANSWER_TIME) {
                Ok(next) => next,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => life::fail(format_args!(
                    "{start}: no more ranks could be asked\n  rank {rank}: {UNHEARD}"
                )),
            };
        }
    });
    sender
}
