//! What a rank does while it waits: spin, move requests on, yield, and find out whether it waits
//! in vain.

mod crowding;
mod failed_scope;
mod hang_detector;
mod proof;
mod watchdog;

use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

pub(super) use crowding::Crowding;
pub(super) use hang_detector::{HangDetector, Question};

use super::{CommState, Runtime};
use crate::check::Site;
use crate::sys::{life, os};

/// Polls of MPI before anything else is done, where each rank has a core.
const EAGER_POLLS: u32 = 512;
/// On a crowded core a wait begins with so many yields that do nothing else.
const BARE_YIELDS: u32 = 32;
/// After this long on a crowded core, a wait at a mailbox sleeps between polls.
const SLEEP_AFTER: Duration = Duration::from_micros(500);
/// The shortest and the longest time before a question to a peer.
const QUESTIONS: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(200)];
/// Of the time between two polls no more than this counts: the job may have been suspended.
const LONGEST_GAP: Duration = Duration::from_millis(100);

impl Runtime {
    /// How often a request may be polled before its [`Wait`] begins.
    pub(crate) fn eager_polls(&self) -> u32 {
        if self.is_crowded() { 1 } else { EAGER_POLLS }
    }

    /// How often to look into a channel before anything else is done. Some tens of µs, where each
    /// rank has a core.
    #[inline(always)]
    pub(crate) fn spins(&self) -> u32 {
        if self.is_crowded() { 1 } else { 1024 }
    }

    #[inline(always)]
    fn is_crowded(&self) -> bool {
        self.crowding.is_crowded()
    }
}

/// What a wait needs of one peer.
#[derive(Clone, Copy)]
pub(crate) enum Need {
    /// That it joins the collective of this number.
    Collective(u64),
    /// That it sends a message with this tag, or receives one.
    Sender(usize),
    Receiver(usize),
    /// That it starts the plan with this tag for the `turn`th time.
    Plan {
        tag: usize,
        turn: u64,
    },
    /// That it serves, which it does also after its program has ended.
    Answer,
}

pub(crate) struct Awaited {
    pub(crate) comm: Rc<CommState>,
    /// This rank itself in a collective at which all have arrived, or if any rank may answer.
    pub(crate) peer: usize,
    pub(crate) need: Need,
}

/// One wait of one call, which any one of `count` events ends.
pub(crate) struct Wait<'a, F> {
    runtime: &'a Runtime,
    site: Site,
    count: usize,
    /// Describes an event, or gives `None` if it has happened.
    awaited: F,
    polls: u32,
    yields: u32,
    long: Option<Long>,
}

/// The state of a wait that has begun to yield.
#[derive(Clone, Copy)]
struct Long {
    last_poll: Instant,
    waited: Duration,
    next_question: Duration,
    /// So many of the events are proved never to happen.
    proved: usize,
    /// Whether an answer has said that the receiver of the next one will take no more messages.
    receiver_gone: bool,
    /// Whether an answer has said that its rank may have an error to print.
    may_have_failed: bool,
}

impl<'a, F: Fn(usize) -> Option<Awaited>> Wait<'a, F> {
    pub(crate) fn new(runtime: &'a Runtime, site: Site, count: usize, awaited: F) -> Self {
        Self { runtime, site, count, awaited, polls: 0, yields: 0, long: None }
    }

    /// Call between two polls of MPI. It ends the job if the wait cannot end.
    pub(crate) fn idle(&mut self) {
        self.polls = self.polls.wrapping_add(1);
        let is_long = self.polls >= EAGER_POLLS && self.polls.is_multiple_of(16);
        if is_long || self.runtime.is_crowded() {
            self.pause(false);
        } else {
            self.runtime.requests.borrow_mut().advance();
        }
    }

    /// As [`Self::idle`], for a caller that has done its own spinning. Returns true if the peer is
    /// found to make the awaited collective as a nonblocking one.
    pub(super) fn pause(&mut self, may_sleep: bool) -> bool {
        let Self { runtime, site, count, .. } = *self;
        // On a crowded core the clock and MPI's progress would double the cost of each turn.
        runtime.yields.set((runtime.yields.get() + 1) % (2 * BARE_YIELDS));
        if runtime.is_crowded() && runtime.yields.get() > 0 && self.yields < BARE_YIELDS {
            self.yields += 1;
            runtime.requests.borrow_mut().advance();
            thread::yield_now();
            return false;
        }
        Inquiry { runtime, site, count, awaited: &self.awaited }.pause(&mut self.long, may_sleep)
    }
}

/// A [`Wait`] on its slow path.
struct Inquiry<'a> {
    runtime: &'a Runtime,
    site: Site,
    count: usize,
    awaited: &'a dyn Fn(usize) -> Option<Awaited>,
}

impl Inquiry<'_> {
    #[cold]
    fn pause(&self, long: &mut Option<Long>, may_sleep: bool) -> bool {
        let before = Instant::now();
        thread::yield_now();
        let now = Instant::now();
        self.runtime.crowding.has_yielded(now - before, os::involuntary_switches);
        self.runtime.progress(Some(self));
        let (waited, next_question) = (Duration::ZERO, QUESTIONS[0]);
        let (last_poll, [receiver_gone, may_have_failed]) = (now, [false; 2]);
        let first =
            Long { last_poll, waited, next_question, proved: 0, receiver_gone, may_have_failed };
        let long = long.get_or_insert(first);
        long.waited += (now - std::mem::replace(&mut long.last_poll, now)).min(LONGEST_GAP);
        if may_sleep && self.runtime.is_crowded() && long.waited > SLEEP_AFTER {
            // A rank that only yields still counts as busy, and keeps working ranks on one core.
            thread::sleep(SLEEP_AFTER / 10);
        }
        if thread::panicking() && long.waited > 2 * QUESTIONS[1] {
            life::fail(format_args!("{} waits for other ranks during a panic", self.site));
        }
        let Some(awaited) = (self.awaited)(long.proved) else { return false };
        self.watch(&awaited, long.waited, now);
        long.waited >= QUESTIONS[0] && self.inquire(&awaited, long)
    }
}
