//! The report that ends a wait which has passed its time limit.

use std::thread;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::questions::{Answer, Question};
use super::{Need, Stance, Wait};
use crate::runtime::job::ControlTag;
use crate::sys::{Alarm, life};
use crate::types::text;

/// How long a report waits for the next answer.
const ANSWER_TIME: Duration = Duration::from_millis(500);
const UNHEARD: &str = "no answer (busy outside rankwise, stopped, or cut off)";

impl Wait<'_> {
    /// Reports if the wait has passed its limit. Lower ranks report first, and a rank that hears of
    /// a report leaves it time to end the job. So thousands of ranks do not all ask each other.
    pub(super) fn watch(&self) {
        let Self { site, waited, .. } = *self;
        let comm = &self.awaited.comm;
        if let Some(limit) = comm.settings.timeout.filter(|&limit| waited > limit) {
            let delay = Duration::from_millis(30) * (comm.raw.rank + 1).ilog2();
            let other = comm.job.other_report.get();
            if waited - limit > delay && other.is_none_or(|at| at.elapsed() > 4 * ANSWER_TIME) {
                let seconds = limit.as_secs_f64();
                let start = format!("{site} timed out after {seconds} s (RANKWISE_TIMEOUT)");
                let missing = self.find_the_missing(&start);
                life::fail(format_args!("{start}: {}", self.describe_a_timeout(&missing)))
            }
        }
    }

    /// Asks every rank concerned where it is. Returns those that the wait lacks, each with its place.
    fn find_the_missing(&self, start: &str) -> Vec<(usize, String)> {
        let awaited = &self.awaited;
        let (comm, job) = (&awaited.comm, &awaited.comm.job);
        let concerned = match (awaited.need, awaited.peer) {
            (Need::Time, None) => Vec::new(),
            (Need::Collective(_), _) | (_, None) => {
                comm.members.iter().filter(|&member| member != job.rank).collect()
            }
            (_, Some(peer)) => vec![comm.members.at(peer)],
        };
        job.forget_answers();
        // Over libfabric, MPI blocks in the first send to a rank until that rank calls it.
        let alarm = Alarm::new(2 * ANSWER_TIME);
        for &rank in &concerned {
            let asked = job.world_rank(rank);
            alarm.set(format!("{start}: no more ranks could be asked\n  rank {asked}: {UNHEARD}"));
            let question = Question { communicator: comm.context.id, is_last: true };
            job.post_control(rank, ControlTag::Question, question);
        }
        drop(alarm);
        let mut silent = FxHashSet::from_iter(concerned);
        let (mut deadline, mut missing) = (Instant::now() + ANSWER_TIME, Vec::new());
        while !silent.is_empty() && Instant::now() < deadline {
            self.runtime.progress(Stance::Waiting(self.site, awaited), Duration::ZERO);
            while let Some((rank, answer)) = job.take_control::<Answer>(ControlTag::Answer) {
                silent.remove(&rank);
                deadline = Instant::now() + ANSWER_TIME;
                match awaited.need {
                    _ if answer.has_returned => missing.push((rank, answer.place.to_string())),
                    Need::Collective(number) if answer.collectives >= number => {}
                    _ => missing.push((rank, format!("waiting in {}", answer.place))),
                }
            }
            thread::yield_now();
        }
        missing.extend(silent.into_iter().map(|rank| (rank, UNHEARD.to_owned())));
        missing.sort_unstable();
        missing
    }

    fn describe_a_timeout(&self, missing: &[(usize, String)]) -> String {
        let job = &self.awaited.comm.job;
        let list = |group: &[(usize, String)]| {
            text::ranks(group.iter().map(|(rank, _)| job.world_rank(*rank)), group.len())
        };
        let mut report = match (self.awaited.need, missing.len()) {
            (Need::Collective(_) | Need::Time, 0) => {
                "all ranks have arrived, so the call itself takes longer".into()
            }
            (Need::Collective(_), 1) => format!("{} has not arrived", list(missing)),
            (Need::Collective(_), _) => format!("{} have not arrived", list(missing)),
            _ => format!("it waits for {} {}", list(missing), self.awaited.describe_need()),
        };
        for group in missing.chunk_by(|a, b| a.1 == b.1).take(16) {
            report += &format!("\n  {}: {}", list(group), group[0].1);
        }
        for message in self.runtime.unreceived(job) {
            report += &format!("\n  {message} has not been received");
        }
        report
    }
}
