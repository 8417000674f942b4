//! What rankwise keeps for a thread that calls MPI.

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, RandomState};
use std::mem::{self, ManuallyDrop};
use std::rc::{Rc, Weak};
use std::time::Instant;

use super::collectives::Collectives;
use super::comm_state::CommState;
use super::context::Context;
use super::crowding::Crowding;
use super::job::{Ending, Job};
use super::service::Services;
use crate::sys::{self, life};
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

thread_local! {
    /// Never dropped, as MPI may end after the thread's destructors.
    static CURRENT: ManuallyDrop<RefCell<Option<Rc<Runtime>>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

#[derive(Default)]
pub(crate) struct Runtime {
    state: Cell<State>,
    is_inner: bool,
    random: RandomState,
    /// The runtime that the thread had before this one. Our waits move its requests on too.
    pub(crate) outer: Option<Rc<Runtime>>,
    /// On a crowded core a wait yields at once.
    pub(super) crowding: Crowding,
    /// Counts the yields of all waits, so that some of those in short waits are timed too.
    pub(super) yields: Cell<u32>,
    pub(crate) collectives: RefCell<Collectives>,
    pub(crate) services: Services,
    /// They live until MPI ends. Communicators among their ranks reuse them.
    pub(crate) jobs: RefCell<Vec<Rc<Job>>>,
    /// The communicators in the order of their ids. Some may have been dropped.
    comms: RefCell<Vec<Weak<CommState>>>,
    /// The highest id of this rank's contexts.
    last_id: Cell<u64>,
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
}

/// Marks a call as under way until it is dropped.
pub(crate) struct Busy<'a>(&'a Cell<State>);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.set(State::Free);
    }
}

impl Runtime {
    pub(crate) fn get() -> Rc<Self> {
        CURRENT.with(|current| current.borrow_mut().get_or_insert_default().clone())
    }

    /// Lends a new runtime, which ends with `work`. Meanwhile the thread's own refuses calls.
    pub(crate) fn inner<R>(work: impl FnOnce(&Rc<Self>) -> R) -> Result<R> {
        let outer = CURRENT.with(|current| current.borrow().clone());
        let _busy = outer.as_deref().map(Self::enter).transpose()?;
        outer.iter().for_each(|outer| outer.state.set(State::Outer));
        let inner = Rc::new(Self { is_inner: true, outer: outer.clone(), ..Self::default() });
        CURRENT.with(|current| current.replace(Some(inner.clone())));
        let value = life::shield(|| work(&inner));
        inner.end();
        CURRENT.with(|current| current.replace(outer.clone()));
        Ok(value)
    }

    pub(crate) fn is_inner(&self) -> bool {
        self.is_inner
    }

    /// Refuses all further calls.
    pub(crate) fn end(self: &Rc<Self>) {
        self.state.set(State::Ended);
        if self.jobs.borrow().is_empty() {
            self.services.clear();
        }
        for job in self.jobs.borrow().iter() {
            job.ending.set(Some(Ending::Deadlock));
            // MPI still has buffers of a job that has not been released, so nothing may be freed.
            mem::forget(self.clone());
        }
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

    /// Collective. `node` must be the same on all ranks.
    pub(crate) fn open_job(&self, comm: &sys::Comm, node: bool) -> Result<Rc<Job>> {
        let job = Rc::new(Job::new(self.id(), &self.jobs.borrow(), comm, node)?);
        self.jobs.borrow_mut().push(job.clone());
        if self.is_beside_other_code() {
            self.expect_other_code();
        }
        Ok(job)
    }

    /// Gives back a job's requests, after its regular end.
    pub(crate) fn release(&self, job: &Rc<Job>) {
        assert!(job.ending.get().is_some());
        job.flush();
        job.endpoint.borrow_mut().close();
        self.jobs.borrow_mut().retain(|other| !Rc::ptr_eq(other, job));
    }

    /// `id` must be the largest [`Self::next_id`] of the ranks that share it.
    pub(crate) fn open_context(&self, job: &Rc<Job>, id: u64) -> Context {
        self.last_id.set(id);
        job.endpoint.borrow_mut().open(id);
        Context { job: job.clone(), id }
    }

    pub(crate) fn register(&self, comm: CommState) -> Rc<CommState> {
        if comm.skips_comparison {
            self.expect_other_code();
        }
        let comm = Rc::new(comm);
        let mut comms = self.comms.borrow_mut();
        if comms.len() == comms.capacity() {
            comms.retain(|comm| comm.strong_count() > 0);
        }
        comms.push(Rc::downgrade(&comm));
        comm
    }

    /// Whether `text` has an error that all ranks have, and that another rank is to print.
    pub(crate) fn is_for_another_rank(&self, text: &str) -> bool {
        self.jobs
            .borrow()
            .iter()
            .filter_map(|job| job.agreed_error.take())
            .any(|error| text.contains(&error))
    }

    pub(crate) fn oldest_comm_of(&self, job: u64) -> Option<Rc<CommState>> {
        self.comms.borrow().iter().filter_map(Weak::upgrade).find(|comm| comm.job.id == job)
    }

    pub(crate) fn comm(&self, id: u64) -> Option<Rc<CommState>> {
        self.comms.borrow().iter().filter_map(Weak::upgrade).find(|comm| comm.context.id == id)
    }
}
