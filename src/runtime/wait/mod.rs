//! What a rank does while it waits: spin, drive MPI, yield, and find out whether it waits in vain.

mod inquiry;
mod watchdog;

use std::thread;
use std::time::{Duration, Instant};

use super::comm_state::CommState;
use super::runtime::Runtime;
use crate::check::signature::Site;
use crate::sys::Peer;

/// Polls of MPI before anything else is done, where each rank has a core.
const EAGER_POLLS: u32 = 512;
/// A yield that takes longer has let another process run. Unlike a count of cores, this also sees
/// CPU quotas and other jobs.
const LONE_YIELD: Duration = Duration::from_nanos(1500);
/// After this long on a crowded core, a wait in the window sleeps between polls.
const DOZE: Duration = Duration::from_micros(500);
/// The time before the first question to a peer, and between questions.
const PATIENCE: Duration = Duration::from_millis(200);
/// How long the watchdog waits for the next answer.
const HEARING: Duration = Duration::from_millis(500);

/// What is missing.
#[derive(Clone, Copy)]
pub(crate) enum Awaited {
    Step(Peer),
    /// A post from this rank of the context.
    Neighbour(usize),
    /// A message from any rank.
    AnySource,
    /// Any one of several nonblocking calls. No single rank's answer can settle that.
    OneOfSeveral,
}

/// One wait of one call.
pub(crate) struct Wait<'a> {
    runtime: &'a Runtime,
    state: &'a CommState,
    site: Site,
    /// The collective's number on its communicator, or 0 for a message.
    number: u64,
    polls: u32,
    inquiry: Option<Inquiry>,
}

/// The state of a wait that has become long.
#[derive(Clone, Copy)]
struct Inquiry {
    since: Instant,
    next_question: Instant,
    /// How many ranks after this one the next question goes, where any member may be the cause.
    turn: usize,
    /// The last rank to say that it has returned. Its data may still be on the way, so it is
    /// believed only the second time.
    gone: Option<usize>,
}

impl<'a> Wait<'a> {
    #[inline(always)]
    pub(crate) fn new(runtime: &'a Runtime, state: &'a CommState, site: Site, number: u64) -> Self {
        Self { runtime, state, site, number, polls: 0, inquiry: None }
    }

    /// Call between two polls of MPI. It ends the job if the wait cannot end.
    #[inline(always)]
    pub(crate) fn idle(&mut self, awaited: Awaited) {
        self.runtime.requests.borrow_mut().listen();
        self.polls = self.polls.wrapping_add(1);
        if self.runtime.crowded.get()
            || (self.polls >= EAGER_POLLS && self.polls.is_multiple_of(16))
        {
            self.pause(awaited);
        }
    }

    /// As [`Self::idle`], for a caller that has done its own spinning.
    #[cold]
    pub(crate) fn pause(&mut self, awaited: Awaited) {
        let before = Instant::now();
        thread::yield_now();
        let now = Instant::now();
        self.runtime.crowded.set(now - before > LONE_YIELD);
        self.progress();
        let mut inquiry = self.inquiry.unwrap_or_else(|| {
            self.state.job.hang_detector.start_over();
            Inquiry { since: now, next_question: now + PATIENCE, turn: 1, gone: None }
        });
        let waited = now - inquiry.since;
        if self.runtime.crowded.get() && waited > DOZE && matches!(awaited, Awaited::Neighbour(_)) {
            // A rank that only yields still counts as busy, and keeps working ranks on one core.
            thread::sleep(DOZE / 10);
        }
        if waited >= PATIENCE && !matches!(awaited, Awaited::OneOfSeveral) {
            self.inquire(&mut inquiry, awaited, now);
        }
        self.inquiry = Some(inquiry);
        if let Some(limit) = self.state.settings.timeout.filter(|&limit| waited > limit) {
            // Lower ranks report first, and a rank that hears of a report leaves it time to end the
            // job. So thousands of ranks do not all ask each other.
            let delay = Duration::from_millis(30) * (self.state.raw.rank + 1).ilog2();
            let forestalled = self.state.job.hang_detector.forestalled.get();
            if waited - limit > delay && forestalled.is_none_or(|at| now > at + 4 * HEARING) {
                self.report(awaited, limit);
            }
        }
    }

    fn progress(&self) {
        self.runtime.progress(Some(self.site), [self.state.id, self.number]);
    }

    /// The rank of the context that the wait depends on, if it is just one.
    fn sole_peer(&self, awaited: Awaited) -> Option<usize> {
        match awaited {
            Awaited::Neighbour(rank) => Some(rank),
            Awaited::Step(Peer::Source(rank) | Peer::Dest(rank)) => Some(self.state.members[rank]),
            Awaited::Step(Peer::All) | Awaited::AnySource | Awaited::OneOfSeveral => None,
        }
    }
}
