//! Lets a rank that has waited long ask others where they are.
//!
//! Ranks answer whenever they wait themselves, and after they have returned from `run`. Every
//! question gets one answer, and no rank ends MPI before it has all of its answers.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::slice;
use std::time::Instant;

use rankwise_derive::Datatype;

use crate::base::error::Result;
use crate::data::bytes::{self, Owned};
use crate::data::text::Text;
use crate::sys::{self, Action, MpiCall, Pending};

const TAG: usize = 0;
/// How many dropped communicators a rank can still answer for.
const REMEMBERED: usize = 256;

/// What a rank is doing.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(super) struct RankStatus {
    pub(super) returned: bool,
    /// Whether nonblocking sends and receives of its own are still under way.
    pub(super) sending: bool,
    pub(super) receiving: bool,
    /// The communicator and the number of the collective that it waits in. Number 0 is none.
    pub(super) waits_in: [u64; 2],
    pub(super) site: Text<160>,
}

/// A question, or with `doing` filled in, its answer.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(super) struct StatusMessage {
    is_answer: bool,
    /// The asker's time is up, and it is about to report.
    last: bool,
    /// Tells the asker's waits apart.
    serial: u64,
    communicator: u64,
    /// The collectives begun on that communicator. `u64::MAX` if that is not known.
    pub(super) count: u64,
    pub(super) dropped: bool,
    pub(super) doing: RankStatus,
}

pub(crate) struct HangDetector {
    pub(crate) comm: sys::Comm,
    counts: RefCell<BTreeMap<u64, Rc<Cell<u64>>>>,
    dropped: RefCell<VecDeque<(u64, u64)>>,
    closed: Cell<bool>,
    serial: Cell<u64>,
    /// The questions that each rank has yet to answer.
    owed: RefCell<BTreeMap<usize, usize>>,
    /// The answers to the latest serial number.
    answers: RefCell<Vec<(usize, StatusMessage)>>,
    outgoing: RefCell<Vec<Pending>>,
    /// When another rank first said that it is about to report.
    pub(super) forestalled: Cell<Option<Instant>>,
}

impl HangDetector {
    pub(super) fn new(comm: sys::Comm) -> Self {
        Self {
            comm,
            counts: RefCell::default(),
            dropped: RefCell::default(),
            closed: Cell::new(false),
            serial: Cell::new(0),
            owed: RefCell::default(),
            answers: RefCell::default(),
            outgoing: RefCell::default(),
            forestalled: Cell::new(None),
        }
    }

    /// The counter of a new communicator's collectives.
    pub(super) fn enrol(&self, id: u64) -> Rc<Cell<u64>> {
        self.counts.borrow_mut().entry(id).or_default().clone()
    }

    pub(super) fn leave(&self, id: u64) {
        let mut dropped = self.dropped.borrow_mut();
        dropped.truncate(REMEMBERED - 1);
        if let Some(count) = self.counts.borrow_mut().remove(&id) {
            dropped.push_front((id, count.get()));
        }
    }

    /// The collectives that this rank has begun on a communicator that it still has.
    pub(super) fn count(&self, id: u64) -> Option<u64> {
        self.counts.borrow().get(&id).map(|count| count.get())
    }

    /// Forgets earlier questions.
    pub(super) fn start_over(&self) {
        self.serial.set(self.serial.get() + 1);
        self.answers.borrow_mut().clear();
    }

    /// Asks `rank` about a communicator. Unless this is the `last` time, a rank that still owes an
    /// answer is not asked again, so questions cannot pile up at a busy rank.
    pub(super) fn ask(&self, rank: usize, communicator: u64, last: bool) {
        let mut owed = self.owed.borrow_mut();
        if last || !owed.contains_key(&rank) {
            *owed.entry(rank).or_default() += 1;
            self.send(
                rank,
                StatusMessage { last, serial: self.serial.get(), communicator, ..bytes::blank() },
            );
        }
    }

    pub(super) fn take_answer(&self) -> Option<(usize, StatusMessage)> {
        self.answers.borrow_mut().pop()
    }

    /// Whether no question or answer is under way from this rank.
    pub(crate) fn is_quiet(&self) -> bool {
        self.owed.borrow().is_empty() && self.outgoing.borrow().is_empty()
    }

    /// Stops listening. All ranks must have been quiet before a barrier.
    pub(crate) fn close(&self) {
        self.closed.set(true);
    }

    /// Takes in what has arrived, and answers questions. This also drives MPI's progress.
    pub(super) fn serve(&self, doing: impl Fn() -> RankStatus) -> Result<()> {
        self.outgoing.borrow_mut().retain_mut(|pending| !pending.test());
        while !self.closed.get()
            && let Some((source, _)) = self.comm.probe(None, TAG)?
        {
            let mut note: StatusMessage = bytes::blank();
            bytes::overwrite(slice::from_mut(&mut note), |data| {
                sys::run_one(&self.comm, MpiCall::Receive { source, tag: TAG, data }, |_| {})
            })?;
            if note.is_answer {
                let mut owed = self.owed.borrow_mut();
                match owed.get_mut(&source) {
                    Some(count) if *count > 1 => *count -= 1,
                    _ => _ = owed.remove(&source),
                }
                if note.serial == self.serial.get() {
                    self.answers.borrow_mut().push((source, note));
                }
                continue;
            }
            if note.last {
                self.forestalled.set(self.forestalled.get().or(Some(Instant::now())));
            }
            let past =
                self.dropped.borrow().iter().find(|(id, _)| *id == note.communicator).copied();
            let count = self.count(note.communicator).or(past.map(|(_, count)| count));
            let (count, dropped) = (count.unwrap_or(u64::MAX), past.is_some());
            self.send(
                source,
                StatusMessage { is_answer: true, count, dropped, doing: doing(), ..note },
            );
        }
        Ok(())
    }

    fn send(&self, dest: usize, note: StatusMessage) {
        let mut pending = Pending::default();
        pending.swap(Owned::new(vec![note]));
        let action = Action::Send { dest, tag: TAG, synchronous: false };
        pending.post(&self.comm, action, 0..size_of::<StatusMessage>());
        self.outgoing.borrow_mut().push(pending);
    }
}
