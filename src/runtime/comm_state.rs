//! The state of one communicator.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::job::Job;
use super::route::{Hosts, Route};
use crate::base::error::Result;
use crate::check::message_header::Header;
use crate::settings::CommSettings;
use crate::sys::{self, library};

/// No message of a collective is larger, so that every count and displacement fits a C int.
const LARGEST_MESSAGE: usize = 1 << 30;
/// The tags at the top of MPI's range that carry the messages of collectives.
const RESERVED_TAGS: usize = 3;

pub(crate) struct CommState {
    pub(crate) job: &'static Job,
    pub(crate) raw: sys::Comm,
    /// In checked mode, carries the censuses. They may overtake calls that are still under way.
    pub(crate) checks: Option<sys::Comm>,
    /// The same on all members, and unique on each.
    pub(crate) id: u64,
    /// The collectives that this rank has begun.
    pub(crate) count: Rc<Cell<u64>>,
    /// The rank in the context of each rank here.
    pub(crate) members: Vec<usize>,
    pub(crate) hosts: Hosts,
    pub(crate) route: Route,
    pub(crate) settings: CommSettings,
    /// The most bytes in one message of a collective.
    pub(crate) cap: usize,
    /// Whether a point-to-point message is a header and pieces.
    pub(crate) framed: bool,
    /// Whether blocking collectives use MPI's nonblocking ones, so that we do the waiting.
    pub(crate) polled: bool,
    /// Headers that a probe has taken in, by source and tag, oldest first.
    pub(crate) opened: RefCell<Vec<(usize, usize, Header)>>,
    /// Which of two tags the next sparse exchange takes.
    pub(crate) sparse_turn: Cell<bool>,
    /// The last sweep of the flights in which one on this channel had to wait.
    pub(super) blocked_in: Cell<u64>,
}

impl CommState {
    /// Collective over `raw`.
    pub(crate) fn new(
        job: &'static Job,
        raw: sys::Comm,
        id: u64,
        members: Vec<usize>,
        settings: CommSettings,
    ) -> Result<Self> {
        let hosts = Hosts::new(job, &members);
        let spins = job.crowded_anywhere && library::built().spins_when_crowded();
        Ok(Self {
            route: Route::new(job, &raw, &members, &hosts, settings.node)?,
            checks: (settings.check && raw.size > 1).then(|| raw.duplicate()).transpose()?,
            count: job.hang_detector.enrol(id),
            cap: settings.max_message.map_or(LARGEST_MESSAGE, |cap| cap.min(LARGEST_MESSAGE)),
            framed: settings.check || settings.max_message.is_some(),
            polled: settings.timeout.is_some() || spins,
            opened: RefCell::default(),
            sparse_turn: Cell::new(false),
            blocked_in: Cell::new(0),
            job,
            raw,
            id,
            members,
            hosts,
            settings,
        })
    }

    /// The largest tag for users.
    #[inline(always)]
    pub(crate) fn largest_tag(&self) -> usize {
        self.job.largest_tag - RESERVED_TAGS
    }

    /// One of the tags that are kept for collectives.
    #[inline(always)]
    pub(crate) fn reserved_tag(&self, index: usize) -> usize {
        assert!(index < RESERVED_TAGS);
        self.job.largest_tag - index
    }

    /// The bytes in each piece of a framed message.
    pub(crate) fn frame(&self) -> usize {
        self.settings.max_message.unwrap_or(usize::MAX)
    }

    /// Removes the header that a probe took in from `source`.
    pub(crate) fn take_opened(&self, source: usize, tag: usize) -> Option<Header> {
        let mut opened = self.opened.borrow_mut();
        let at = opened.iter().position(|entry| (entry.0, entry.1) == (source, tag))?;
        Some(opened.remove(at).2)
    }
}

impl Drop for CommState {
    fn drop(&mut self) {
        self.job.hang_detector.leave(self.id);
    }
}
