//! Proves that no rank of a job can go on, with Mattern's four counters ("Algorithms for distributed
//! termination detection", 1987). The same proof finds the job's regular end.
//!
//! A *wave* adds up a tally of each rank along a binomial tree, and hands the root's verdict down again.
//! A rank adds its tally only after a long wait, so the waves stand still while any rank works.
//!
//! All counts only grow. If two waves in a row give the same sums, no rank has sent, read or posted
//! anything or begun another wait between its two tallies, although each has polled all that it waits for
//! after the first wave had ended. If also all that was begun has ended, nothing is on its way.

use std::mem;
use std::time::{Duration, Instant};

use rankwise_derive::Datatype;

use super::{ControlTag, Job};
use crate::runtime::message::Counts;
use crate::types::binomial;

/// The least time between two verdicts, unless all ranks have returned.
const PAUSE: Duration = Duration::from_millis(20);

/// What some ranks are doing.
#[derive(Clone, Copy, Default, PartialEq, Datatype)]
#[repr(C)]
pub(crate) struct Tally {
    pub(crate) counts: Counts,
    /// How many of them have not returned, how many only poll, and how many hold up a sender.
    pub(crate) unfinished: usize,
    pub(crate) polling: usize,
    pub(crate) holding_up: usize,
    /// A rank that waits for the others to run a `ThreadComm` adds its share of [`WHOLE`].
    pub(crate) meeting: usize,
    /// How many have further threads, which could run one.
    pub(crate) threaded: usize,
}

pub(crate) const WHOLE: usize = 1 << 32;

#[derive(Clone, Copy, PartialEq, Datatype)]
#[repr(u8)]
pub(crate) enum Verdict {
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
pub(super) struct Wave {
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

    fn verdict(&self, last: Option<Self>) -> Verdict {
        let threads_may_meet = self.meeting >= WHOLE || (self.meeting > 0 && self.threaded > 0);
        if Some(*self) != last || self.counts.begun != self.counts.ended {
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
    /// Has MPI connect the ranks of the tree now. Over some networks the first send to a rank blocks
    /// until that rank calls MPI, and a wave must not hold up a wait. Collective.
    pub(super) fn greet_the_tree(&self) {
        let neighbours =
            || binomial::children(self.rank, self.size).chain(binomial::parent(self.rank));
        neighbours().for_each(|peer| self.post_control(peer, ControlTag::Greeting, 0_u8));
        for _ in neighbours() {
            while self.take_control::<u8>(ControlTag::Greeting).is_none() {
                self.progress_and_yield();
            }
        }
        self.flush();
    }

    /// Does this rank's part of the current wave, and returns the verdict once that is over here. `own`
    /// is what the rank does apart from its messages.
    pub(crate) fn advance_the_wave(&self, own: impl FnOnce() -> Tally) -> Option<Verdict> {
        let wave = &mut *self.wave.borrow_mut();
        let children = || binomial::children(self.rank, self.size);
        let verdict = if wave.awaits_the_verdict {
            self.take_control(ControlTag::Verdict)?.1
        } else {
            while let Some((_, tally)) = self.take_control(ControlTag::Tally) {
                wave.sum.add(&tally);
                wave.heard += 1;
            }
            let is_early = wave
                .last
                .is_some_and(|(last, ended)| last.unfinished > 0 && ended.elapsed() < PAUSE);
            // MPI may have packets of this rank's that the counts do not show.
            let is_sending = self.with_parts().any(|job| !job.endpoint.borrow().has_sent_all());
            if wave.heard < children().count() || is_early || is_sending {
                return None;
            }
            let mut sum = own();
            for job in self.with_parts() {
                let holding_up = job.endpoint.borrow().holds_up_a_sender().into();
                sum.add(&Tally { counts: job.counts(), holding_up, ..Tally::default() });
            }
            sum.add(&mem::take(&mut wave.sum));
            wave.heard = 0;
            if let Some(parent) = binomial::parent(self.rank) {
                self.post_control(parent, ControlTag::Tally, sum);
                wave.awaits_the_verdict = true;
                return None;
            }
            sum.verdict(wave.last.replace((sum, Instant::now())).map(|(last, _)| last))
        };
        wave.awaits_the_verdict = false;
        children().for_each(|child| self.post_control(child, ControlTag::Verdict, verdict));
        Some(verdict)
    }
}
