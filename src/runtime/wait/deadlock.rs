//! Takes part in the waves that search for a deadlock, and acts on their verdict.

use std::time::Duration;

use super::{Need, Stance};
use crate::runtime::job::{Ending, Job, Tally, Verdict, WHOLE};
use crate::runtime::thread::Runtime;
use crate::sys::life;

/// How long a rank waits before it takes part, and how long one polls without success.
const LONG_WAIT: Duration = Duration::from_millis(10);
const LONG_POLLING: Duration = Duration::from_secs(1);

impl Runtime {
    /// Between two calls the rank must poll all that it waits for.
    pub(super) fn search_for_a_deadlock(
        &self,
        job: &Job,
        mut stance: Stance<'_>,
        waited: Duration,
    ) {
        let mut meeting = 0;
        if let Stance::Waiting(_, awaited) = stance {
            match awaited.need {
                Need::Time => return,
                // Ranks outside this job may end that wait, or a larger job reports it, as only one may.
                _ if !job.contains(&awaited.comm.job) || job.is_a_part.get() => {
                    stance = Stance::Polling
                }
                Need::Threads { ranks } => meeting = WHOLE.div_ceil(ranks),
                _ => {}
            }
        }
        let is_due = match stance {
            Stance::Polling => waited >= LONG_POLLING,
            Stance::Waiting(..) => waited >= LONG_WAIT,
            Stance::Returned => true,
        };
        if !is_due || job.ending.get().is_some() || self.collectives.borrow().is_moving_data() {
            return;
        }
        let own = || Tally {
            unfinished: usize::from(!matches!(stance, Stance::Returned)),
            polling: usize::from(matches!(stance, Stance::Polling)),
            meeting,
            threaded: usize::from(life::allows_threads() && !life::has_one_thread()),
            ..Tally::default()
        };
        match job.advance_the_wave(own) {
            None | Some(Verdict::GoOn) => {}
            Some(Verdict::Stall) => {
                job.count_a_step();
                job.with_parts().for_each(|job| job.endpoint.borrow_mut().break_a_stall());
            }
            Some(Verdict::Deadlock) => self.report_a_deadlock(job, stance),
            Some(Verdict::End) => job.ending.set(Some(Ending::Regular)),
        }
    }
}
