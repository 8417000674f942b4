//! Finds room for the channels of plans, and takes it back once both ranks have closed them.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use range_alloc::RangeAllocator;

use super::geometry::LINE;
use super::{Channel, Memory, Node};
use crate::types::Byte;

/// The part of this rank's share that is kept for plans.
pub(super) struct Slots {
    free: RangeAllocator<usize>,
    /// The slots of channels that this rank has closed, and that their peers may still use.
    closed: Vec<Slot>,
}

impl Slots {
    pub(super) fn new(area: Range<usize>) -> Self {
        Self { free: RangeAllocator::new(area), closed: Vec::new() }
    }
}

/// A slot in this rank's share: the flag's line, the payload, and a line for the peer's farewell.
pub(crate) struct Slot {
    at: usize,
    room: usize,
}

/// Processors fetch lines in pairs, so slots are whole pairs.
fn size(room: usize) -> usize {
    (room + 2 * LINE).next_multiple_of(2 * LINE)
}

/// The word that the peer sets when it closes the channel.
fn closed_word(at: usize, room: usize) -> usize {
    at + size(room) - LINE
}

impl Slot {
    pub(crate) fn offset(&self) -> usize {
        self.at
    }
}

impl<M: Memory> Node<M> {
    /// Frees the slots of the channels that both ranks have closed.
    pub(crate) fn reclaim(&self) {
        let Slots { free, closed } = &mut *self.slots.borrow_mut();
        closed.retain(|&Slot { at, room }| {
            let mut word = [0];
            // SAFETY: that word is only used atomically until the slot is freed.
            unsafe { self.memory.load(closed_word(at, room), &mut word, Acquire) };
            if word != [0] {
                free.free_range(at..at + size(room));
            }
            word == [0]
        });
    }

    /// A slot of zeros for `room` bytes of payload, if there is space.
    pub(crate) fn reserve(&self, room: usize) -> Option<Slot> {
        let len = (room < self.geometry.plans).then(|| size(room))?;
        let at = self.slots.borrow_mut().free.allocate_range(len).ok()?.start;
        // SAFETY: no other rank knows of this slot, and those that had its bytes have closed them.
        unsafe {
            self.memory.write(at + 8, len - LINE - 8, |payload| payload.fill(Byte::ZERO));
            self.memory.store(at, &[0], Relaxed);
            self.memory.store(closed_word(at, room), &[0], Relaxed);
        }
        Some(Slot { at, room })
    }

    /// Frees a slot that has not become part of a channel.
    pub(crate) fn release(&self, Slot { at, room }: Slot) {
        self.slots.borrow_mut().free.free_range(at..at + size(room));
    }

    /// # Safety
    ///
    /// Another rank must have reserved a slot with the same room at `theirs` before this call, and
    /// connect it to `own` and to no other, with the same `WORDS`.
    pub(crate) unsafe fn connect<const WORDS: usize>(
        &self,
        own: Slot,
        theirs: usize,
    ) -> Channel<WORDS> {
        // SAFETY: both slots are new.
        unsafe { Channel::new([own.at, theirs], own.room) }
    }

    /// Ends this rank's use of a channel that [`Self::connect`] made. The peer can still take the
    /// last post, and make its own.
    pub(crate) fn close<const WORDS: usize>(&self, channel: Channel<WORDS>) {
        let Channel { slots: [at, theirs], room, .. } = channel;
        // SAFETY: the peer keeps its slot until it has seen this store, which is our last access.
        unsafe { self.memory.store(closed_word(theirs, room), &[1], Release) };
        self.slots.borrow_mut().closed.push(Slot { at, room });
    }
}
