//! Work that a rank does for other ranks whenever it waits.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

pub(crate) trait Service: Any {
    /// Does what can be done without waiting. Returns whether it is still needed.
    fn serve(&self) -> bool;

    /// Hears that the program is over on this rank.
    fn finish(&self) {}
}

/// Every wait serves all of them, so the list must stay short.
#[derive(Default)]
pub(crate) struct Services(RefCell<Vec<Rc<dyn Service>>>);

impl Services {
    pub(crate) fn add(&self, service: Rc<dyn Service>) {
        self.0.borrow_mut().push(service);
    }

    pub(crate) fn all(&self) -> Vec<Rc<dyn Service>> {
        self.0.borrow().clone()
    }

    pub(crate) fn serve(&self) {
        self.0.borrow_mut().retain(|service| service.serve());
    }

    /// Drops them all. Some keep the runtime that keeps them.
    pub(super) fn clear(&self) {
        self.0.take();
    }

    pub(crate) fn finish(&self) {
        for service in self.all() {
            service.finish();
        }
    }
}
