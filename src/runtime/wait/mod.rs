//! What a rank does while it waits: spin, move requests on, yield, and find out whether it waits
//! in vain.

mod deadlock;
mod questions;
mod report;
mod watchdog;

use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use crate::exchange::Site;
use crate::runtime::comm_state::CommState;
use crate::runtime::thread::Runtime;
use crate::sys::{life, os};

pub(super) use questions::{Answer, Question};

/// Polls of MPI before anything else is done, where each rank has a core.
const EAGER_POLLS: u32 = 512;
/// On a crowded core a wait begins with so many yields that do nothing else.
const BARE_YIELDS: u32 = 32;
/// After this long on a crowded core, a wait at a mailbox sleeps between polls.
const SLEEP_AFTER: Duration = Duration::from_micros(500);
/// How long a rank that unwinds may wait for others, who may never do their part.
const WAIT_IN_A_PANIC: Duration = Duration::from_millis(400);

/// What a wait needs.
#[derive(Clone, Copy)]
pub(crate) enum Need {
    /// That the peer joins the collective of this number.
    Collective(u64),
    /// That it sends a message with this tag, or receives one.
    Sender(u32),
    Receiver(u32),
    /// That it takes its turn in the plan that was made here.
    Plan(Site),
    /// That it serves, which it does also after its program has ended.
    Answer,
    /// That so many ranks run their `ThreadComm`, on whichever threads.
    Threads {
        ranks: usize,
    },
    /// Only time, as far as this rank can tell: all ranks have arrived, and data is moving.
    Time,
}

pub(crate) struct Awaited {
    pub(crate) comm: Rc<CommState>,
    /// `None` if it may be any rank.
    pub(crate) peer: Option<usize>,
    pub(crate) need: Need,
}

/// What a rank is doing when it serves others.
#[derive(Clone, Copy)]
enum Stance<'a> {
    /// It may go on by itself: it tests a request, or works with another runtime.
    Polling,
    Waiting(Site, &'a Awaited),
    Returned,
}

/// One wait of one call.
pub(crate) struct Wait<'a> {
    runtime: &'a Runtime,
    site: Site,
    pub(crate) awaited: Awaited,
    polls: u32,
    yields: u32,
    /// Its time counts from its first timed yield on.
    last_poll: Option<Instant>,
    waited: Duration,
}

impl<'a> Wait<'a> {
    pub(crate) fn new(runtime: &'a Runtime, site: Site, awaited: Awaited) -> Self {
        Self {
            runtime,
            site,
            awaited,
            polls: 0,
            yields: 0,
            last_poll: None,
            waited: Duration::ZERO,
        }
    }

    /// Call between two polls of MPI. It ends the job if the wait cannot end.
    pub(crate) fn idle(&mut self) {
        self.polls = self.polls.wrapping_add(1);
        let is_long = self.polls >= EAGER_POLLS && self.polls.is_multiple_of(16);
        if is_long || self.runtime.crowding.is_crowded() {
            self.pause();
        }
    }

    /// As [`Self::idle`], for a caller that has done its own spinning.
    pub(crate) fn pause(&mut self) {
        let Self { runtime, site, .. } = *self;
        // On a crowded core the clock and MPI's progress would double the cost of each turn. So only
        // every 64th yield of a short wait is timed, to check again for more ranks than cores.
        runtime.yields.update(|yields| (yields + 1) % (2 * BARE_YIELDS));
        if runtime.crowding.is_crowded() && runtime.yields.get() > 0 && self.yields < BARE_YIELDS {
            self.yields += 1;
            runtime.collectives.borrow_mut().advance();
            return thread::yield_now();
        }
        let before = Instant::now();
        thread::yield_now();
        let now = Instant::now();
        runtime.crowding.has_yielded(now - before, os::involuntary_switches);
        match self.last_poll.replace(now) {
            Some(last) => self.waited += (now - last).min(os::LONGEST_GAP),
            // This tells the search for deadlocks that the wait is another one.
            None => self.awaited.comm.job.count_a_step(),
        }
        if thread::panicking() && self.waited > WAIT_IN_A_PANIC {
            life::fail(format_args!("{site} waits for other ranks during a panic"));
        }
        runtime.progress(Stance::Waiting(site, &self.awaited), self.waited);
        self.watch();
    }

    /// As [`Self::pause`], for a wait that needs nothing of MPI and so may sleep.
    pub(super) fn pause_at_a_mailbox(&mut self) {
        self.pause();
        if self.runtime.crowding.is_crowded() && self.waited > SLEEP_AFTER {
            // A rank that only yields still counts as busy, and keeps working ranks on one core.
            thread::sleep(SLEEP_AFTER / 10);
        }
    }
}

impl Runtime {
    /// How often to look for a peer before anything else is done. Some tens of µs, where each
    /// rank has a core.
    #[inline]
    pub(crate) fn spins(&self) -> u32 {
        if self.crowding.is_crowded() { 1 } else { 1024 }
    }

    #[inline]
    pub(crate) fn spins_between_pauses(&self) -> u32 {
        self.spins().div_ceil(16)
    }

    /// Moves everything on, for a rank that has just polled in vain.
    pub(crate) fn serve(&self) {
        let now = Instant::now();
        let steps = self.jobs.borrow().iter().map(|job| job.counts().steps).sum();
        let same_steps = self.polling_since.get().filter(|&(_, before)| before == steps);
        let (since, _) = same_steps.unwrap_or((now, steps));
        self.polling_since.set(Some((since, steps)));
        self.progress(Stance::Polling, now - since);
    }

    /// Sees the nonblocking collectives of `comm` to their ends, for a call at `site`.
    pub(crate) fn complete_collectives(&self, comm: &Rc<CommState>, site: Site, number: u64) {
        let mut wait = Wait::new(self, site, comm.awaited(number));
        while !comm.started.borrow().is_empty() {
            self.collectives.borrow_mut().advance_on(comm, 1);
            wait.awaited = comm.awaited(number);
            wait.idle();
        }
    }

    /// Moves everything on, for a rank whose program has been over for so long.
    pub(crate) fn serve_after_the_end(&self, waited: Duration) {
        self.progress(Stance::Returned, waited);
    }

    /// Reads packets, and does what other ranks have asked for.
    pub(crate) fn serve_other_ranks(&self) {
        for job in self.jobs.borrow().iter() {
            job.endpoint.borrow_mut().progress();
        }
        self.services.serve();
    }

    fn progress(&self, stance: Stance<'_>, waited: Duration) {
        let sender = match stance {
            Stance::Waiting(_, Awaited { comm, peer, need: Need::Sender(_) | Need::Plan(_) }) => {
                peer.map(|peer| comm.members.at(peer))
            }
            _ => None,
        };
        // This comes first, so that it takes in no message that the caller has had no chance to receive.
        for job in self.jobs.borrow().iter() {
            job.endpoint.borrow_mut().relieve(waited, sender);
        }
        self.serve_other_ranks();
        self.collectives.borrow_mut().advance();
        for job in self.jobs.borrow().iter() {
            self.answer_questions(job, stance);
            self.search_for_a_deadlock(job, stance, waited);
        }
        if let Some(outer) = &self.outer {
            outer.serve();
        }
    }
}

impl CommState {
    /// Whom the nonblocking collective `number` waits for: the peer of the exchange under way, if there
    /// is one.
    pub(crate) fn awaited(self: &Rc<Self>, number: u64) -> Awaited {
        let peer = self.steps.get(self.exchange.borrow().at).map(|step| step.peer);
        Awaited { comm: self.clone(), peer, need: Need::Collective(number) }
    }
}
