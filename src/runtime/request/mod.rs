//! Calls that are under way while the rank does other things.
//!
//! Some of their work needs this rank to poll, which it does in every wait. Once other code may
//! block in MPI, where nobody would poll, the table turns *eager* and holds nothing back.

mod arrival;
mod collective;
mod frames;
mod message;
mod operation;
mod plain;
mod short;
mod table;

use std::time::{Duration, Instant};

pub(crate) use arrival::{ANY_TAG, Arrival};
pub(crate) use collective::Collective;
pub(crate) use message::{Message, misfit};
pub(crate) use operation::Operation;
pub(crate) use short::ShortMessage;
pub(crate) use table::RequestTable;

use super::{Runtime, Wait};
use crate::check::Site;
use crate::sys::life;

/// How long collectives that have begun their exchange get to end, before the table turns eager.
const GRACE: Duration = Duration::from_secs(2);

impl Runtime {
    /// Waits until one of `count` requests has its outcome, and returns which. `index` gives their
    /// places in the table.
    pub(crate) fn wait_for_one(
        &self,
        site: Site,
        count: usize,
        index: impl Fn(usize) -> usize,
    ) -> usize {
        let mut wait = Wait::new(self, site, count, |at| self.requests.borrow().awaited(index(at)));
        loop {
            let mut requests = self.requests.borrow_mut();
            if let Some(done) = (0..count).find(|&at| requests.poll(index(at))) {
                return done;
            }
            drop(requests);
            wait.idle();
        }
    }

    /// Prepares for code that blocks in MPI without polling our requests.
    pub(crate) fn turn_eager(&self) {
        let start = Instant::now();
        life::shield(|| {
            while !self.requests.borrow_mut().turn_eager(start.elapsed() > GRACE) {
                self.serve();
                std::thread::yield_now();
            }
        });
    }
}
