//! Stands for a message or a collective that is under way.

use std::fmt::Display;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::comm_state::CommState;
use super::job::ControlTag;
use super::thread::Runtime;
use super::wait::{Answer, Awaited, Need, Question, Wait};
use crate::exchange::Site;
use crate::sys::life;
use crate::types::{Owned, Result};

/// How long a failed scope keeps a receive for a sender that waits for something else.
const GRACE: Duration = Duration::from_millis(250);

/// After so long the failure of a scope is printed, since its peer may be busy for hours.
const PATIENCE: Duration = Duration::from_secs(2);

/// Dropping it lets go of the operation, and waits for nobody.
pub(crate) struct Handle {
    pub(crate) runtime: Rc<Runtime>,
    pub(crate) comm: Rc<CommState>,
    /// The call that has started it.
    pub(crate) site: Site,
    /// `None` once it is complete.
    pub(super) operation: Option<Operation>,
}

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Message { index: usize, peer: usize, need: Need },
    Collective { index: usize, number: u64 },
}

impl Handle {
    #[inline]
    fn operation(&self) -> Operation {
        self.operation.expect("it is not complete")
    }

    /// Whether the operation is over. It looks about `tries` times. The runtime must have been entered.
    #[inline]
    pub(crate) fn test(&self, tries: u32) -> bool {
        match self.operation() {
            Operation::Message { index, .. } => {
                self.comm.job.endpoint.borrow_mut().test(index, tries)
            }
            Operation::Collective { index, .. } => {
                self.runtime.collectives.borrow_mut().test(&self.comm, index, tries)
            }
        }
    }

    pub(crate) fn awaited(&self) -> Awaited {
        match self.operation() {
            Operation::Message { peer, need, .. } => {
                Awaited { comm: self.comm.clone(), peer: Some(peer), need }
            }
            Operation::Collective { number, .. } => self.comm.awaited(number),
        }
    }

    /// Returns once the operation is over. `site` is the call that waits.
    #[inline]
    pub(crate) fn wait(&self, site: Site) {
        if self.test(self.runtime.spins()) {
            return;
        }
        let mut wait = Wait::new(&self.runtime, site, self.awaited());
        while !self.test(self.runtime.spins_between_pauses()) {
            wait.awaited = self.awaited();
            match self.operation() {
                // Its data is MPI's, which a test asks only once.
                Operation::Collective { .. } if self.comm.data_phase.is_under_way() => wait.idle(),
                _ => wait.pause(),
            }
        }
    }

    /// As [`Self::wait`], for a message of a scope that has failed with `cause` at the time `since`. Its
    /// peer may never do its part, so a receive is withdrawn once its sender is found to wait for something else.
    #[cold]
    pub(crate) fn wait_after_a_failure(&self, site: Site, cause: &dyn Display, since: Instant) {
        let Operation::Message { index, peer, need } = self.operation() else {
            unreachable!("a scope has only messages")
        };
        let (job, peer) = (&self.comm.job, self.comm.members.at(peer));
        let mut wait = Wait::new(&self.runtime, site, self.awaited());
        let mut has_asked = false;
        let mut has_warned = since.elapsed() > PATIENCE;
        while !self.test(1) {
            let is_posted = || job.endpoint.borrow().is_posted(index);
            // A receive ends with the answer at the latest, so it is part of no deadlock.
            wait.awaited.need = if is_posted() { Need::Time } else { need };
            wait.pause();
            if !has_asked && is_posted() && since.elapsed() > GRACE {
                has_asked = true;
                job.forget_answers();
                job.post_control(
                    peer,
                    ControlTag::Question,
                    Question { communicator: 0, is_last: false },
                );
            }
            // The answer follows all that the peer has sent before.
            if has_asked
                && job
                    .take_control::<Answer>(ControlTag::Answer)
                    .is_some_and(|(rank, _)| rank == peer)
            {
                job.endpoint.borrow_mut().withdraw(index);
            }
            if !has_warned && since.elapsed() > PATIENCE {
                has_warned = true;
                life::warn(format_args!(
                    "{site} waits for rank {} after a failure: {cause}",
                    job.world_rank(peer)
                ));
            }
        }
    }

    /// Hands back the buffer and the outcome of an operation that is over. The handle then stands for nothing.
    #[inline]
    pub(crate) fn complete(&mut self) -> (Owned, Result<()>) {
        match self.operation.take().expect("it is completed once") {
            Operation::Message { index, .. } => self.comm.job.endpoint.borrow_mut().complete(index),
            Operation::Collective { index, .. } => {
                self.runtime.collectives.borrow_mut().complete(index)
            }
        }
    }

    /// After MPI has ended, or inside an op, the operation just stays where it is.
    #[inline(never)]
    fn release(&self, operation: Operation) {
        match operation {
            Operation::Message { index, .. } => {
                self.comm.job.with_endpoint_if_free(|endpoint| endpoint.release(index));
            }
            Operation::Collective { index, .. } => {
                if let Ok(mut collectives) = self.runtime.collectives.try_borrow_mut() {
                    life::shield(|| collectives.release(index));
                }
            }
        }
    }
}

impl Drop for Handle {
    #[inline]
    fn drop(&mut self) {
        if let Some(operation) = self.operation {
            self.release(operation);
        }
    }
}
