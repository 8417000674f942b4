//! The report that ends a wait which has passed its time limit.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use super::{Awaited, HEARING, Wait};
use crate::data::text;
use crate::runtime::comm_state::CommState;
use crate::sys::life;

impl Wait<'_> {
    /// The watchdog: asks every rank concerned where it is, reports, and ends the job.
    pub(super) fn report(&self, awaited: Awaited, limit: Duration) -> ! {
        let CommState { job, members, raw, id, .. } = self.state;
        let mut silent: BTreeSet<_> = match self.sole_peer(awaited).filter(|_| self.number == 0) {
            Some(peer) => [peer].into(),
            None => members.iter().copied().filter(|&rank| rank != members[raw.rank]).collect(),
        };
        job.hang_detector.start_over();
        silent.iter().for_each(|&rank| job.hang_detector.ask(rank, *id, true));
        let (mut deadline, mut found) = (Instant::now() + HEARING, Vec::new());
        while !silent.is_empty() && Instant::now() < deadline {
            self.progress();
            while let Some((rank, note)) = job.hang_detector.take_answer() {
                silent.remove(&rank);
                deadline = Instant::now() + HEARING;
                match note.doing {
                    _ if self.number > 0 && note.count >= self.number && !note.doing.returned => {}
                    doing if doing.returned => found.push((rank, "returned from run".to_owned())),
                    doing => found.push((rank, format!("waiting in {}", doing.site))),
                }
            }
            thread::yield_now();
        }
        let unheard = "no answer (busy outside rankwise, stopped, or cut off)";
        found.extend(silent.into_iter().map(|rank| (rank, unheard.to_owned())));
        found.sort();
        let list = |group: &[(usize, String)]| {
            text::ranks(group.iter().map(|(rank, _)| job.world_rank(*rank)), group.len())
        };
        let mut report = match (self.number, found.len()) {
            (0, _) => format!("it waits for {}", list(&found)),
            (_, 0) => {
                "all ranks have arrived, so their calls may differ: set RANKWISE_CHECK=1".into()
            }
            (_, 1) => format!("{} has not arrived", list(&found)),
            _ => format!("{} have not arrived", list(&found)),
        };
        for group in found.chunk_by(|a, b| a.1 == b.1).take(16) {
            report += &format!("\n  {}: {}", list(group), group[0].1);
        }
        let seconds = limit.as_secs_f64();
        life::fail(format_args!(
            "{} timed out after {seconds} s (RANKWISE_TIMEOUT): {report}",
            self.site
        ))
    }
}
