//! Work that a rank does for other ranks whenever it waits.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Runtime;

/// A rank that does not wait serves at most this often, so that it costs about 1% of its time.
const INTERVAL: Duration = Duration::from_millis(1);
/// MPI may need so many polls to notice a message that has arrived.
const POLLS: usize = 8;

pub(crate) trait Service {
    /// Does what can be done without waiting. Returns whether it is still needed.
    fn serve(&self) -> bool;

    /// Hears that the program is over on this rank.
    fn finish(&self) {}
}

#[derive(Default)]
pub(crate) struct Services {
    all: RefCell<Vec<Rc<dyn Service>>>,
    served: Cell<Option<Instant>>,
}

impl Services {
    pub(crate) fn add(&self, service: Rc<dyn Service>) {
        self.all.borrow_mut().push(service);
    }

    pub(crate) fn serve(&self) {
        self.all.borrow_mut().retain(|service| service.serve());
    }

    pub(crate) fn is_due(&self) -> bool {
        self.served.get().is_none_or(|served| served.elapsed() > INTERVAL)
    }

    pub(crate) fn finish(&self) {
        self.all.borrow().iter().for_each(|service| service.finish());
    }
}

impl Runtime {
    /// For a rank that is between two pieces of its own work.
    pub(crate) fn serve_all_that_has_arrived(&self) {
        (0..POLLS).for_each(|_| self.serve_other_ranks());
        self.services.served.set(Some(Instant::now()));
    }
}
