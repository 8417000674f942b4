//! Adds up the time that the baseline spends in communication.

use std::cell::Cell;
use std::time::Instant;

/// A stopwatch. It is off in the runs whose whole time is reported.
pub struct Clock {
    on: bool,
    since: Cell<Option<Instant>>,
    total: Cell<f64>,
}

impl Clock {
    pub fn new(on: bool) -> Self {
        Self { on, since: Cell::new(None), total: Cell::new(0.0) }
    }

    pub fn start(&self) {
        self.since.set(self.on.then(Instant::now));
    }

    pub fn stop(&self) {
        if let Some(since) = self.since.take() {
            self.total.set(self.total.get() + since.elapsed().as_secs_f64());
        }
    }

    pub fn seconds(&self) -> f64 {
        self.total.get()
    }
}
