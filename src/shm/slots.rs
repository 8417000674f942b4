//! Finds room for the channels of plans, and takes it back once both ranks have closed them.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use range_alloc::RangeAllocator;

use super::geometry::{LINE, PAIR};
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

impl Slot {
    pub(crate) fn offset(&self) -> usize {
        self.at
    }

    fn size(room: usize) -> usize {
        (room + 2 * LINE).next_multiple_of(PAIR)
    }

    fn span(&self) -> Range<usize> {
        self.at..self.at + Self::size(self.room)
    }

    /// The word that the peer sets when it closes the channel.
    fn closed_word(&self) -> usize {
        self.span().end - LINE
    }
}

impl<M: Memory> Node<M> {
    /// Frees the slots of the channels that both ranks have closed.
    pub(crate) fn reclaim(&self) {
        let Slots { free, closed } = &mut *self.slots.borrow_mut();
        // SAFETY: that word is only used atomically until the slot is freed.
        let is_over =
            |slot: &mut Slot| unsafe { self.memory.load(slot.closed_word(), Acquire) } != [0];
        for slot in closed.extract_if(.., is_over) {
            free.free_range(slot.span());
        }
    }

    /// A slot of zeros for `room` bytes of payload, if there is space.
    pub(crate) fn reserve(&self, room: usize) -> Option<Slot> {
        let len = (room < self.geometry.plans).then(|| Slot::size(room))?;
        let at = self.slots.borrow_mut().free.allocate_range(len).ok()?.start;
        let slot = Slot { at, room };
        // SAFETY: no other rank knows of this slot, and those that had its bytes have closed them.
        unsafe {
            self.memory.write(at + 8, len - LINE - 8, |payload| payload.fill(Byte::ZERO));
            self.memory.store(at, [0], Relaxed);
            self.memory.store(slot.closed_word(), [0], Relaxed);
        }
        Some(slot)
    }

    /// Frees a slot that has not become part of a channel.
    pub(crate) fn release(&self, slot: Slot) {
        self.slots.borrow_mut().free.free_range(slot.span());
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
        let [own, theirs] = channel.slots.map(|at| Slot { at, room: channel.room });
        // SAFETY: the peer keeps its slot until it has seen this store, which is our last access.
        unsafe { self.memory.store(theirs.closed_word(), [1], Release) };
        self.slots.borrow_mut().closed.push(own);
    }
}
