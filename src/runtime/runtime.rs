//! What rankwise keeps for the one thread that may call MPI.

use std::cell::{Cell, OnceCell, RefCell};

use super::hang_detector::RankStatus;
use super::job::Job;
use super::request_table::RequestTable;
use crate::base::error::{Error, Result, error};
use crate::check::signature::Site;
use crate::data::text::Text;
use crate::sys::life;

#[derive(Default)]
pub(crate) struct Runtime {
    /// Whether a call is under way. An op that reached a `Comm` must not start another.
    busy: Cell<bool>,
    /// Whether another process took this core when it was last offered. A wait then yields at once.
    pub(crate) crowded: Cell<bool>,
    pub(crate) requests: RefCell<RequestTable>,
    /// They live until MPI ends. Communicators among their ranks reuse them.
    pub(crate) jobs: RefCell<Vec<&'static Job>>,
    /// The highest number given to a communicator that came from outside.
    pub(crate) adoptions: Cell<u64>,
    /// Whether the user's program is over on this rank.
    pub(crate) returned: Cell<bool>,
}

/// Marks a call as under way until it is dropped.
pub(crate) struct Busy<'a>(&'a Cell<bool>);

impl Drop for Busy<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.set(false);
    }
}

impl Runtime {
    pub(crate) fn get() -> &'static Self {
        thread_local!(static RUNTIME: OnceCell<&'static Runtime> = const { OnceCell::new() });
        RUNTIME.with(|runtime| *runtime.get_or_init(|| Box::leak(Box::default())))
    }

    /// Every use of MPI goes through this.
    #[inline(always)]
    pub(crate) fn enter(&self) -> Result<Busy<'_>> {
        if !life::running() || self.busy.replace(true) {
            return Err(unusable());
        }
        Ok(Busy(&self.busy))
    }

    /// Drives MPI, moves nonblocking calls on, and answers the roll call. `waits_in` is the
    /// communicator and the number of the collective that `site` waits in, if it is one.
    pub(crate) fn progress(&self, site: Option<Site>, waits_in: [u64; 2]) {
        self.requests.borrow_mut().advance();
        let doing = || {
            let (sending, receiving) = self.requests.borrow_mut().messages();
            let site = site.map_or(Text::EMPTY, Text::new);
            RankStatus { returned: self.returned.get(), sending, receiving, waits_in, site }
        };
        for job in self.jobs.borrow().iter() {
            job.hang_detector.serve(doing).unwrap_or_else(|error| life::fail(error));
        }
    }
}

#[cold]
fn unusable() -> Error {
    match life::running() {
        true => error!(State, "an op cannot make rankwise calls"),
        false => {
            error!(
                State,
                "MPI has been finalized: a Comm is of no use after that, which `run` does when it returns"
            )
        }
    }
}
