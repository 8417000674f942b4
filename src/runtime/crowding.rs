//! Finds out whether other processes want this core. Unlike a count of cores, that also sees CPU
//! quotas and other jobs.

use std::cell::Cell;
use std::time::Duration;

/// A yield that takes no longer has let no other process run.
const LONE_YIELD: Duration = Duration::from_nanos(1500);
/// So many of those in a row show that the core is no longer crowded.
const LONE_YIELDS: u8 = 4;

#[derive(Default)]
pub(crate) struct Crowding {
    /// The lone yields that are still to be seen.
    left: Cell<u8>,
    switches: Cell<Option<u64>>,
}

impl Crowding {
    #[inline]
    pub(super) fn is_crowded(&self) -> bool {
        self.left.get() > 0
    }

    /// Notes a yield. On slow cores a lone one takes long too, so then it asks for the count of
    /// `switches` from this thread to another, if the system has one.
    pub(super) fn has_yielded(&self, took: Duration, switches: impl FnOnce() -> Option<u64>) {
        let is_lone = took <= LONE_YIELD || {
            let before = self.switches.replace(switches());
            before.is_some() && before == self.switches.get()
        };
        self.left.update(|left| if is_lone { left.saturating_sub(1) } else { LONE_YIELDS });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_yield_counts_only_if_another_thread_has_run() {
        let after = |nanos, switches: fn(u64) -> Option<u64>| {
            let crowding = Crowding::default();
            (0..9)
                .for_each(|at| crowding.has_yielded(Duration::from_nanos(nanos), || switches(at)));
            crowding.is_crowded()
        };
        assert!(!after(1600, |_| Some(7)) && !after(300, Some));
        assert!(after(1600, Some) && after(1600, |_| None));
    }
}
