//! One rank's view of the segment.

use std::cell::{Cell, RefCell};

use super::slots::Slots;
use super::{Geometry, Mailbox, Memory};

pub(crate) struct Node<M> {
    pub(crate) memory: M,
    pub(crate) geometry: Geometry,
    /// This rank's number on the host.
    pub(super) rank: usize,
    /// The mailbox that all communicators share with each rank of the host.
    pub(crate) mailboxes: Box<[Mailbox]>,
    pub(super) slots: RefCell<Slots>,
    /// So many of this rank's rings have their readers.
    pub(super) open_rings: Cell<usize>,
}

impl<M: Memory> Node<M> {
    /// # Safety
    ///
    /// The memory must be zero, and used only through one `Node` of this geometry for each rank.
    pub(crate) unsafe fn new(memory: M, geometry: Geometry, rank: usize) -> Self {
        let mailbox = |peer| {
            let slots = [geometry.mailbox(rank, peer), geometry.mailbox(peer, rank)];
            // SAFETY: the geometry keeps these slots for these two ranks.
            unsafe { Mailbox::new(slots, geometry.payload) }
        };
        let mailboxes = (0..geometry.ranks).map(mailbox).collect();
        let slots = RefCell::new(Slots::new(geometry.slots(rank)));
        Self { memory, geometry, rank, mailboxes, slots, open_rings: Cell::new(0) }
    }
}
