//! What rankwise keeps for the one thread that may call MPI.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use super::request::RequestTable;
use super::{CommState, Job};
use crate::base::{Error, Result, error};
use crate::sys::life;

/// How many dropped communicators, and how many plans, a rank can still answer for.
const REMEMBERED: usize = 256;

#[derive(Default)]
pub(crate) struct Runtime {
    /// Whether a call is under way. An op that reached a `Comm` must not start another.
    busy: Cell<bool>,
    /// Above zero if another process has lately taken this core when it was offered. A wait then
    /// yields at once.
    pub(super) crowded: Cell<u8>,
    /// Counts round, so that short waits too measure that now and then.
    pub(super) yields: Cell<u32>,
    pub(crate) requests: RefCell<RequestTable>,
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
}

/// Marks a call as under way until it is dropped.
pub(crate) struct Busy<'a>(&'a Cell<bool>);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.set(false);
    }
}

impl Runtime {
    pub(crate) fn get() -> &'static Self {
        thread_local!(static RUNTIME: OnceCell<&'static Runtime> = const { OnceCell::new() });
        RUNTIME.with(|runtime| *runtime.get_or_init(|| Box::leak(Box::default())))
    }

    /// Every use of MPI goes through this. Other MPI code can run an op when no call is under way.
    #[inline]
    pub(crate) fn enter(&self) -> Result<Busy<'_>> {
        if !life::running() || life::IN_OP.get() || self.busy.replace(true) {
            return Err(unusable());
        }
        Ok(Busy(&self.busy))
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

#[cold]
fn unusable() -> Error {
    let why = match life::running() {
        true => "an op cannot make rankwise calls",
        false => {
            "MPI has been finalized: a Comm is of no use after that, which `run` does when it returns"
        }
    };
    error!(State, "{why}")
}
