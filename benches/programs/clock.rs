//! Adds up the time that the baseline spends in communication.

use std::cell::Cell;
use std::time::Instant;

/// Seconds so far. It is off in the runs whose whole time is reported.
pub struct Clock(Option<Cell<f64>>);

impl Clock {
    pub fn new(on: bool) -> Self {
        Self(on.then(Cell::default))
    }

    pub fn time<R>(&self, communicate: impl FnOnce() -> R) -> R {
        let Some(total) = &self.0 else { return communicate() };
        let (start, outcome) = (Instant::now(), communicate());
        total.set(total.get() + start.elapsed().as_secs_f64());
        outcome
    }

    pub fn seconds(&self) -> f64 {
        self.0.as_ref().map_or(0.0, Cell::get)
    }
}
