//! One rank's totals for a call site or a region.

use rankwise_derive::Datatype;

use crate::types::{Text, bytes};

/// A region has its name as the place, no call and no path, and its time as the transfer.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(crate) struct Summary {
    pub(super) place: Text<112>,
    pub(super) call: Text<40>,
    pub(super) calls: u64,
    pub(super) bytes: u64,
    /// One bit for each path.
    pub(super) paths: u64,
    pub(super) waiting: f64,
    pub(super) transfer: f64,
    pub(super) collective: bool,
    /// For messages: the rank that was waited for longest, and for how long.
    pub(super) slowest_peer: usize,
    pub(super) longest_wait: f64,
}

/// The place and the call.
pub(super) type Key = (String, String);

impl Summary {
    pub(super) fn new(place: impl std::fmt::Display, call: &str) -> Self {
        Self { place: Text::new(place), call: Text::new(call), ..bytes::blank() }
    }

    pub(super) fn key(&self) -> Key {
        (self.place.to_string(), self.call.to_string())
    }

    pub(super) fn is_of_a_region(&self) -> bool {
        self.paths == 0
    }

    /// Adds the totals of another rank or thread, or of another column of the line.
    pub(super) fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.bytes += other.bytes;
        self.paths |= other.paths;
        self.waiting += other.waiting;
        self.transfer += other.transfer;
        self.collective |= other.collective;
        self.blame(other.slowest_peer, other.longest_wait);
    }

    /// Notes that `peer` has been waited for, for so many seconds in all.
    pub(super) fn blame(&mut self, peer: usize, seconds: f64) {
        if seconds > self.longest_wait {
            self.slowest_peer = peer;
            self.longest_wait = seconds;
        }
    }
}
