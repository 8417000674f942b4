//! What rankwise keeps for a thread that calls MPI.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use super::request::RequestTable;
use super::wait::Crowding;
use super::{CommState, Job, Services};
use crate::base::{Error, Result, error};
use crate::sys::life;

/// How many dropped communicators, and how many plans, a rank can still answer for.
const REMEMBERED: usize = 256;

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
    /// The runtime that the thread had before this one. Our waits move its requests on too.
    pub(super) outer: Option<&'static Runtime>,
    /// On a crowded core a wait yields at once.
    pub(super) crowding: Crowding,
    /// Counts round, so that short waits too measure that now and then.
    pub(super) yields: Cell<u32>,
    pub(crate) requests: RefCell<RequestTable>,
    pub(crate) services: Services,
    /// They live until MPI ends. Communicators among their ranks reuse them.
    pub(crate) jobs: RefCell<Vec<&'static Job>>,
    /// The live communicators by id, and the ids and final counts of the latest that were dropped.
    comms: RefCell<FxHashMap<u64, Weak<CommState>>>,
    pub(super) dropped: RefCell<VecDeque<(u64, u64)>>,
    /// The latest plans that were dropped: their communicators, their tags, and their starts.
    dropped_plans: RefCell<VecDeque<(u64, Range<usize>, u64)>>,
    /// The highest serial number of this rank's communicators.
    serial: Cell<u64>,
    /// Whether the user's program is over on this rank.
    pub(crate) returned: Cell<bool>,
    /// Whether it is inside `run`, or has returned from it.
    pub(crate) in_run: Cell<bool>,
    /// Whether it may have ended with an error that it will print once this rank stops waiting.
    pub(crate) may_have_failed: Cell<bool>,
    /// As `RankStatus::failed_scopes`.
    pub(super) failed_scopes: Cell<usize>,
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

    pub(crate) fn next_serial(&self) -> u64 {
        self.serial.get() + 1
    }

    pub(super) fn register(&self, comm: &Rc<CommState>, serial: u64) {
        self.serial.set(serial);
        self.comms.borrow_mut().insert(comm.id, Rc::downgrade(comm));
        if comm.skips_comparison {
            self.turn_eager();
        }
    }

    pub(super) fn unregister(&self, comm: &CommState) {
        self.comms.borrow_mut().remove(&comm.id);
        let mut dropped = self.dropped.borrow_mut();
        dropped.truncate(REMEMBERED - 1);
        dropped.push_front((comm.id, comm.count.get()));
    }

    pub(super) fn unregister_plan(&self, id: u64, tags: Range<usize>, turns: u64) {
        let mut dropped = self.dropped_plans.borrow_mut();
        dropped.truncate(REMEMBERED - 1);
        dropped.push_front((id, tags, turns));
    }

    pub(super) fn turns_of_dropped_plan(&self, id: u64, tag: usize) -> Option<u64> {
        let dropped = self.dropped_plans.borrow();
        dropped.iter().find(|past| past.0 == id && past.1.contains(&tag)).map(|past| past.2)
    }

    pub(super) fn comm(&self, id: u64) -> Option<Rc<CommState>> {
        self.comms.borrow().get(&id)?.upgrade()
    }

    pub(crate) fn comms(&self) -> Vec<Rc<CommState>> {
        self.comms.borrow().values().filter_map(Weak::upgrade).collect()
    }
}
