//! The messages that the ranks of a job send each other about the job itself.

use std::thread;

use super::Job;
use crate::op::Op;
use crate::runtime::message::{
    ANY, CONTROL, Contents, Destination, EAGER, Key, SendMode, Source, WAVES,
};
use crate::runtime::setup;
use crate::sys::life;
use crate::types::{Datatype, Owned, bytes};

/// The endpoint's own notices have the tag 0.
#[derive(Clone, Copy)]
pub(crate) enum ControlTag {
    Question = 1,
    Answer,
    Report,
    Profile,
    Greeting,
    Tally,
    Verdict,
}

impl ControlTag {
    fn key(self, source: u32) -> Key {
        let is_of_a_wave = matches!(self, Self::Greeting | Self::Tally | Self::Verdict);
        Key { context: if is_of_a_wave { WAVES } else { CONTROL }, source, tag: self as u32 }
    }
}

impl Job {
    fn destination(&self, peer: usize, tag: ControlTag) -> Destination {
        Destination { peer, key: tag.key(self.rank as u32), cap: EAGER, may_use_a_ring: false }
    }

    /// Sends a value that fits a packet, and waits for nobody.
    pub(crate) fn post_control<T: Datatype>(&self, peer: usize, tag: ControlTag, value: T) {
        let to = self.destination(peer, tag);
        self.endpoint.borrow_mut().send_packet(&to, [bytes::of_one(&value), &[]]);
    }

    /// The next value with `tag` that has been read, and its sender.
    pub(crate) fn take_control<T: Datatype>(&self, tag: ControlTag) -> Option<(usize, T)> {
        let mut taken = None;
        self.endpoint.borrow_mut().take(
            &Source { peer: None, key: tag.key(ANY) },
            0,
            &mut |found, data| {
                taken = Some((found.peer, bytes::read(data).expect("a tag has one type")));
            },
        );
        taken
    }

    /// Sends any number of values to a rank that is known to receive them.
    pub(crate) fn send_control<T: Datatype>(&self, peer: usize, tag: ControlTag, values: &[T]) {
        let to = self.destination(peer, tag);
        let data = Owned::new(values.to_vec());
        let mut endpoint = self.endpoint.borrow_mut();
        // The endpoint may be closed next, so MPI must be done with the data.
        endpoint.leaves_copies = false;
        let started = endpoint.start_send(&to, &Contents::BYTES, data, SendMode::Standard);
        let index = started.unwrap_or_else(|why| life::fail(why));
        while !endpoint.test(index, 1) {
            thread::yield_now();
        }
        endpoint.release(index);
    }

    /// Receives what a rank is known to send.
    pub(crate) fn receive_control<T: Datatype>(&self, peer: usize, tag: ControlTag) -> Vec<T> {
        let from = Source { peer: Some(peer), key: tag.key(peer as u32) };
        loop {
            if let Some((_, data)) = self.endpoint.borrow_mut().take_whole(&from) {
                let read = |value| bytes::read(value).expect("a tag has one type");
                return data.chunks(size_of::<T>()).map(read).collect();
            }
            self.progress_and_yield();
        }
    }

    /// An all-reduce that all ranks are known to make.
    pub(crate) fn all_reduce_one<T: Datatype>(&self, value: T, op: impl Op<T>) -> T {
        setup::all_reduce_one(self.endpoint.borrow().comm(), value, op)
    }

    pub(super) fn progress_and_yield(&self) {
        self.endpoint.borrow_mut().progress();
        thread::yield_now();
    }

    /// Returns once MPI is done with all packets of this rank, whose receivers must be known to read them.
    pub(crate) fn flush(&self) {
        while !self.endpoint.borrow().has_sent_all() {
            self.progress_and_yield();
        }
    }
}
