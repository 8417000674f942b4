//! What rankwise keeps for a thread that calls MPI.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::rc::{Rc, Weak};
use std::time::Instant;

use super::request::Collectives;
use super::wait::Crowding;
use super::{CommState, Job, Services};
use crate::sys::life;
use crate::types::{Error, Result, error};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Free,
    /// An op that reached a `Comm` must not start another call.
    InCall,
    /// The thread works with an inner runtime.
    Outer,
    Ended,
}

thread_local!(static CURRENT: Cell<Option<&'static Runtime>> = const { Cell::new(None) });

#[derive(Default)]
pub(crate) struct Runtime {
    state: Cell<State>,
    is_inner: bool,
    random: RandomState,
    /// The runtime that the thread had before this one. Our waits move its requests on too.
    pub(crate) outer: Option<&'static Runtime>,
    /// On a crowded core a wait yields at once.
    pub(super) crowding: Crowding,
    /// Counts the yields of all waits, so that some of those in short waits are timed too.
    pub(super) yields: Cell<u32>,
    pub(crate) collectives: RefCell<Collectives>,
    pub(crate) services: Services,
    /// They live until MPI ends. Communicators among their ranks reuse them.
    pub(crate) jobs: RefCell<Vec<&'static Job>>,
    /// The live communicators by id.
    comms: RefCell<BTreeMap<u64, Weak<CommState>>>,
    /// The highest id of this rank's contexts.
    pub(super) last_id: Cell<u64>,
    /// Counts what the search for deadlocks must notice, and no endpoint counts: each long wait, and
    /// each step of a collective.
    pub(super) steps: Cell<u64>,
    /// Since when the rank has polled without success, and its steps at that time.
    pub(super) polling_since: Cell<Option<(Instant, u64)>>,
    /// Whether other code may block this thread in MPI.
    is_beside_other_code: Cell<bool>,
    /// An error that this rank will return once its wait is over, for the report of a deadlock.
    pub(super) held_error: RefCell<Option<Error>>,
    /// Whether it is inside `run`, or has returned from it.
    pub(crate) in_run: Cell<bool>,
    /// Whether it may have ended with an error that it will print once this rank stops waiting.
    pub(crate) may_have_failed: Cell<bool>,
    /// The text of the last error that all ranks have, if it is for another rank to print.
    pub(crate) agreed_error: RefCell<Option<String>>,
}

/// Marks a call as under way until it is dropped.
pub(crate) struct Busy<'a>(&'a Cell<State>);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.set(State::Free);
    }
}

impl Runtime {
    pub(crate) fn get() -> &'static Self {
        let runtime = CURRENT.get().unwrap_or_else(|| Box::leak(Box::default()));
        CURRENT.set(Some(runtime));
        runtime
    }

    /// Lends a new runtime, which ends with `work`. Meanwhile the thread's own refuses calls.
    pub(crate) fn inner<R>(work: impl FnOnce(&'static Self) -> R) -> Result<R> {
        let outer = CURRENT.get();
        let _busy = outer.map(Self::enter).transpose()?;
        outer.iter().for_each(|outer| outer.state.set(State::Outer));
        let inner = &*Box::leak(Box::new(Self { is_inner: true, outer, ..Self::default() }));
        CURRENT.set(Some(inner));
        let value = life::shield(|| work(inner));
        inner.end();
        CURRENT.set(outer);
        Ok(value)
    }

    pub(crate) fn is_inner(&self) -> bool {
        self.is_inner
    }

    /// Refuses all further calls.
    pub(crate) fn end(&self) {
        self.state.set(State::Ended);
    }

    /// Whether what it had from MPI, such as shared memory, is gone.
    pub(super) fn has_ended(&self) -> bool {
        !life::running() || self.state.get() == State::Ended
    }

    /// Every use of MPI goes through this. Other MPI code can run an op when no call is under way.
    #[inline]
    pub(crate) fn enter(&self) -> Result<Busy<'_>> {
        if !life::running() || life::IN_OP.get() || self.state.get() != State::Free {
            return Err(self.unusable());
        }
        self.state.set(State::InCall);
        Ok(Busy(&self.state))
    }

    #[cold]
    fn unusable(&self) -> Error {
        let why = match self.state.get() {
            _ if !life::running() => {
                "MPI has been finalized: a Comm is of no use after that, which `run` does when it returns"
            }
            State::Ended => "a Comm is of no use after the `run` that it came from has returned",
            State::Outer => "inside `ThreadComm::run` only its own communicators can be used",
            State::Free | State::InCall => "an op cannot make rankwise calls",
        };
        error!(State, "{why}")
    }

    /// Random, and so another for each rank of any job.
    pub(crate) fn id(&self) -> u64 {
        self.random.hash_one(0)
    }

    pub(crate) fn next_id(&self) -> u64 {
        self.last_id.get() + 1
    }

    #[inline(always)]
    pub(crate) fn count_a_step(&self) {
        self.steps.set(self.steps.get() + 1);
    }

    /// Runs `work`, in whose waits the report of a deadlock names `error`.
    pub(crate) fn holding<R>(&self, error: Option<Error>, work: impl FnOnce() -> R) -> R {
        let outer = self.held_error.borrow().clone();
        self.held_error.replace(error.or(outer.clone()));
        let result = work();
        self.held_error.replace(outer);
        result
    }

    pub(crate) fn is_beside_other_code(&self) -> bool {
        self.is_beside_other_code.get()
    }

    /// Prepares for code that blocks in MPI, where nobody reads this rank's packets.
    pub(crate) fn expect_other_code(&self) {
        self.is_beside_other_code.set(true);
        for job in self.jobs.borrow().iter() {
            life::shield(|| job.endpoint.borrow_mut().expect_other_code());
        }
    }

    pub(super) fn register(&self, comm: &Rc<CommState>) {
        self.comms.borrow_mut().insert(comm.context.id, Rc::downgrade(comm));
        if comm.skips_comparison {
            self.expect_other_code();
        }
    }

    pub(super) fn unregister(&self, comm: &CommState) {
        self.comms.borrow_mut().remove(&comm.context.id);
    }

    pub(crate) fn oldest_comm_of(&self, job: u64) -> Option<Rc<CommState>> {
        self.comms.borrow().values().filter_map(Weak::upgrade).find(|comm| comm.job.id == job)
    }

    pub(crate) fn comm(&self, id: u64) -> Option<Rc<CommState>> {
        self.comms.borrow().get(&id)?.upgrade()
    }
}
