//! Stands for a message or a collective that is under way.

use std::rc::Rc;

use super::Collective;
use crate::exchange::Site;
use crate::runtime::{Awaited, Call, CommState, Need, Runtime, Wait};
use crate::sys::life;
use crate::types::{Owned, Result};

/// Dropping it lets go of the operation, and waits for nobody.
pub(crate) struct Handle {
    pub(crate) comm: Rc<CommState>,
    /// The call that has started it.
    pub(crate) site: Site,
    /// `None` once it is complete.
    operation: Option<Operation>,
}

#[derive(Clone, Copy)]
enum Operation {
    Message { index: usize, peer: usize, need: Need },
    Collective { index: usize, number: u64 },
}

impl Call<'_> {
    /// Stands for the endpoint's request `index`, which has this `need` of `peer`.
    #[inline]
    pub(in crate::runtime) fn handle(&self, index: usize, peer: usize, need: Need) -> Handle {
        let operation = Some(Operation::Message { index, peer, need });
        Handle { comm: self.comm.clone(), site: self.signature.site, operation }
    }

    #[inline]
    pub(crate) fn start_collective(&self, collective: Collective) -> Handle {
        self.took(self.route_path());
        let number = collective.number;
        let index = self.runtime.collectives.borrow_mut().start(self.comm, collective);
        let operation = Some(Operation::Collective { index, number });
        Handle { comm: self.comm.clone(), site: self.signature.site, operation }
    }
}

impl Handle {
    #[inline]
    pub(crate) fn runtime(&self) -> &'static Runtime {
        self.comm.job.runtime
    }

    #[inline]
    fn operation(&self) -> Operation {
        self.operation.expect("it is not complete")
    }

    /// Replaces what a message is said to need of its peer.
    #[inline]
    pub(in crate::runtime) fn needing(mut self, new: Need) -> Self {
        if let Some(Operation::Message { need, .. }) = &mut self.operation {
            *need = new;
        }
        self
    }

    /// Whether the operation is over. It looks about `tries` times. The runtime must have been entered.
    #[inline]
    pub(crate) fn test(&self, tries: u32) -> bool {
        match self.operation() {
            Operation::Message { index, .. } => {
                self.comm.job.endpoint.borrow_mut().test(index, tries)
            }
            Operation::Collective { index, .. } => {
                self.runtime().collectives.borrow_mut().test(&self.comm, index, tries)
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
        if !self.test(self.runtime().spins()) {
            self.wait_long(site);
        }
    }

    #[inline(never)]
    fn wait_long(&self, site: Site) {
        let mut wait = Wait::new(self.runtime(), site, || self.awaited());
        while !self.test(self.runtime().spins_between_pauses()) {
            match self.operation() {
                // Its data is MPI's, which a test asks only once.
                Operation::Collective { .. } if self.comm.data_phase.borrow().is_under_way() => {
                    wait.idle()
                }
                _ => wait.pause(),
            }
        }
    }

    /// The index of a message in its endpoint.
    pub(in crate::runtime) fn message(&self) -> usize {
        let Operation::Message { index, .. } = self.operation() else { unreachable!("no message") };
        index
    }

    /// Hands back the buffer and the outcome of an operation that is over. The handle then stands for nothing.
    #[inline]
    pub(crate) fn complete(&mut self) -> (Owned, Result<()>) {
        match self.operation.take().expect("it is completed once") {
            Operation::Message { index, .. } => self.comm.job.endpoint.borrow_mut().complete(index),
            Operation::Collective { index, .. } => {
                self.runtime().collectives.borrow_mut().complete(index)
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
                if let Ok(mut collectives) = self.runtime().collectives.try_borrow_mut() {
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
