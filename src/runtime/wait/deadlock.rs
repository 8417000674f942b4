//! Proves that no rank of a job can go on, with Mattern's four counters ("Algorithms for distributed
//! termination detection", 1987). The same proof finds the job's regular end.
//!
//! A *wave* adds up a tally of each rank along a binomial tree, and hands the root's verdict down again.
//! A rank adds its tally only after a long wait, so the waves stand still while any rank works.
//!
//! All counts only grow. If two waves in a row give the same sums, no rank has sent, read or posted
//! anything or begun another wait between its two tallies, although each has polled all that it waits for
//! after the first wave had ended. If also all that was begun has ended, nothing is on its way.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use rankwise_derive::Datatype;

use super::{Awaited, Need, Stance};
use crate::runtime::message::Counts;
use crate::runtime::{ControlTag, Job};
use crate::sys::life;

/// How long a rank waits before it takes part, and how long one polls without success.
const LONG_WAIT: Duration = Duration::from_millis(10);
const LONG_POLLING: Duration = Duration::from_secs(1);
/// The least time between two verdicts, unless all ranks have returned.
const PAUSE: Duration = Duration::from_millis(20);

/// What some ranks are doing.
#[derive(Clone, Copy, Default, PartialEq, Datatype)]
#[repr(C)]
struct Tally {
    counts: Counts,
    /// How many of them have not returned, how many only poll, and how many hold up a sender.
    unfinished: usize,
    polling: usize,
    holding_up: usize,
    /// A rank that waits for the others to run a `ThreadComm` adds its share of [`WHOLE`].
    meeting: u64,
    /// How many have further threads, which could run one.
    threaded: usize,
}

const WHOLE: u64 = 1 << 32;

#[derive(Clone, Copy, PartialEq, Datatype)]
#[repr(u8)]
enum Verdict {
    GoOn,
    /// No rank can go on unless some take in more than their allowance.
    Stall,
    Deadlock,
    /// All ranks have returned, and no message is under way.
    End,
}

/// How a job has ended.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    Regular,
    /// It has been reported, and another rank is about to abort the job.
    Deadlock,
}

#[derive(Default)]
pub(crate) struct Detector {
    wave: RefCell<Wave>,
    pub(crate) ending: Cell<Option<Ending>>,
}

#[derive(Default)]
struct Wave {
    /// The tallies of the children that have been heard, and their number.
    sum: Tally,
    heard: usize,
    awaits_the_verdict: bool,
    /// On the root: the last wave's sum, and when it ended.
    last: Option<(Tally, Instant)>,
}

impl Tally {
    fn add(&mut self, other: &Self) {
        self.counts.begun += other.counts.begun;
        self.counts.ended += other.counts.ended;
        self.counts.steps += other.counts.steps;
        self.unfinished += other.unfinished;
        self.polling += other.polling;
        self.holding_up += other.holding_up;
        self.meeting += other.meeting;
        self.threaded += other.threaded;
    }

    fn verdict(&self, last: Option<&Self>) -> Verdict {
        let threads_may_meet = self.meeting >= WHOLE || (self.meeting > 0 && self.threaded > 0);
        if Some(self) != last || self.counts.begun != self.counts.ended {
            Verdict::GoOn
        } else if self.holding_up > 0 {
            Verdict::Stall
        } else if self.polling > 0 || threads_may_meet {
            Verdict::GoOn
        } else if self.unfinished > 0 {
            Verdict::Deadlock
        } else {
            Verdict::End
        }
    }
}

impl Job {
    pub(super) fn parent(&self) -> Option<usize> {
        (self.rank > 0).then(|| self.rank & (self.rank - 1))
    }

    /// In rising order, as are the ranks below each.
    pub(super) fn children(&self) -> impl Iterator<Item = usize> {
        let below = (0..self.rank.trailing_zeros()).map(|level| self.rank + (1 << level));
        below.take_while(|&child| child < self.size)
    }

    /// Has MPI connect the ranks of the tree now. Over some networks the first send to a rank blocks
    /// until that rank calls MPI, and a wave must not hold up a wait. Collective.
    pub(in crate::runtime) fn greet_the_tree(&self) {
        let neighbours = || self.parent().into_iter().chain(self.children());
        neighbours().for_each(|peer| self.post_control(peer, ControlTag::Greeting, 0_u8));
        for _ in neighbours() {
            while self.take_control::<u8>(ControlTag::Greeting).is_none() {
                self.progress_and_yield();
            }
        }
        self.flush();
    }

    /// Does this rank's part of the current wave, if it is due. Between two calls the rank must poll
    /// all that it waits for.
    pub(super) fn search_for_a_deadlock(&self, stance: Stance<'_>, waited: Duration) {
        let stance = match stance {
            Stance::Waiting(_, awaited) if matches!(awaited.need, Need::Time) => return,
            // Ranks outside this job may end that wait, or a larger job reports it, as only one may.
            Stance::Waiting(_, awaited)
                if !self.contains(awaited.comm.job) || self.is_a_part.get() =>
            {
                Stance::Polling
            }
            stance => stance,
        };
        let is_due = match stance {
            Stance::Polling => waited >= LONG_POLLING,
            Stance::Waiting(..) => waited >= LONG_WAIT,
            Stance::Returned => true,
        };
        if !is_due || self.detector.ending.get().is_some() {
            return;
        }
        let Some(verdict) = self.advance_the_wave(stance) else { return };
        self.children().for_each(|child| self.post_control(child, ControlTag::Verdict, verdict));
        match verdict {
            Verdict::GoOn => {}
            Verdict::Stall => {
                self.runtime.count_a_step();
                self.with_parts().for_each(|job| job.endpoint.borrow_mut().break_a_stall());
            }
            Verdict::Deadlock => self.report_a_deadlock(stance),
            Verdict::End => self.detector.ending.set(Some(Ending::Regular)),
        }
    }

    /// Returns the verdict once the wave is over here.
    fn advance_the_wave(&self, stance: Stance<'_>) -> Option<Verdict> {
        let wave = &mut *self.detector.wave.borrow_mut();
        if wave.awaits_the_verdict {
            let verdict = self.take_control(ControlTag::Verdict).map(|(_, verdict)| verdict);
            wave.awaits_the_verdict = verdict.is_none();
            return verdict;
        }
        while let Some((_, tally)) = self.take_control(ControlTag::Tally) {
            wave.sum.add(&tally);
            wave.heard += 1;
        }
        let is_early =
            |(last, ended): (Tally, Instant)| last.unfinished > 0 && ended.elapsed() < PAUSE;
        if wave.heard < self.children().count() || wave.last.is_some_and(is_early) {
            return None;
        }
        wave.sum.add(&self.own_tally(stance)?);
        let sum = std::mem::take(&mut wave.sum);
        wave.heard = 0;
        if let Some(parent) = self.parent() {
            self.post_control(parent, ControlTag::Tally, sum);
            wave.awaits_the_verdict = true;
            return None;
        }
        let last = wave.last.replace((sum, Instant::now()));
        Some(sum.verdict(last.as_ref().map(|(last, _)| last)))
    }

    /// `None` while MPI has work of this rank's that the counts do not show.
    fn own_tally(&self, stance: Stance<'_>) -> Option<Tally> {
        if self.runtime.collectives.borrow().is_moving_data() {
            return None;
        }
        let mut tally = Tally {
            counts: Counts { steps: self.runtime.steps.get(), ..Counts::default() },
            unfinished: usize::from(!matches!(stance, Stance::Returned)),
            polling: usize::from(matches!(stance, Stance::Polling)),
            holding_up: 0,
            meeting: match stance {
                Stance::Waiting(_, Awaited { need: Need::Threads { ranks }, .. }) => {
                    WHOLE.div_ceil(*ranks as u64)
                }
                _ => 0,
            },
            threaded: usize::from(life::allows_threads() && !life::has_one_thread()),
        };
        for job in self.with_parts() {
            let endpoint = job.endpoint.borrow();
            if !endpoint.has_sent_all() {
                return None;
            }
            let holding_up = usize::from(endpoint.holds_up_a_sender());
            tally.add(&Tally { counts: endpoint.counts(), holding_up, ..Tally::default() });
        }
        Some(tally)
    }
}
