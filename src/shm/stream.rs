//! Moves any number of bytes in both directions between two ranks, through their mailbox.

use std::cell::Cell;

use super::{LINE, Mailbox, Memory, Node};
use crate::types::{Byte, copy, drain};

/// What is left to send to one peer, and to receive from it. Both must know the same lengths.
#[derive(Default)]
pub(crate) struct Stream<'a> {
    pub(crate) peer: usize,
    pub(crate) outgoing: Cell<&'a [Byte]>,
    pub(crate) incoming: Cell<&'a mut [Byte]>,
    /// Whether this rank has posted, and has still to take the peer's post of that turn.
    awaits: bool,
}

impl<'a> Stream<'a> {
    pub(crate) fn new(peer: usize, outgoing: &'a [Byte], incoming: &'a mut [Byte]) -> Self {
        Self { peer, outgoing: outgoing.into(), incoming: incoming.into(), awaits: false }
    }

    pub(crate) fn is_over(&mut self) -> bool {
        !self.awaits && self.outgoing.get().is_empty() && self.incoming.get_mut().is_empty()
    }

    /// Cuts off up to `most` of the bytes that are to be sent.
    pub(crate) fn next_out(&self, most: usize) -> &'a [Byte] {
        let all = self.outgoing.get();
        let (piece, rest) = all.split_at(most.min(all.len()));
        self.outgoing.set(rest);
        piece
    }

    /// Cuts off up to `most` of the bytes that are to be filled.
    pub(crate) fn next_in(&self, most: usize) -> &'a mut [Byte] {
        let all = self.incoming.take();
        let (piece, rest) = all.split_at_mut(most.min(all.len()));
        self.incoming.set(rest);
        piece
    }

    /// Copies a piece of what a rank sends to itself.
    pub(crate) fn keep(&self, most: usize) {
        copy(self.next_in(most), self.next_out(most));
    }
}

impl<M: Memory> Node<M> {
    /// Takes the peer's post if it has come, and makes the next. Returns whether it did either.
    ///
    /// Both ranks post in every turn, if need be with no bytes, until neither has any left.
    pub(crate) fn advance(&self, mailbox: &Mailbox, stream: &mut Stream<'_>, tries: u32) -> bool {
        let take = |_, sent: &mut [Byte]| drain(stream.next_in(sent.len()), sent, Byte::ZERO);
        if stream.awaits && !self.take_with(mailbox, tries, take) {
            return false;
        }
        stream.awaits = false;
        if !stream.is_over() {
            // A few turns even for a modest length, so that writing and reading overlap.
            let left = stream.outgoing.get().len();
            let most = mailbox.room.min(self.geometry.slice);
            let receives = !stream.incoming.get_mut().is_empty();
            let share = if receives { left } else { (left / 4).max(8 << 10) };
            let piece = stream.next_out(share.next_multiple_of(LINE).min(most));
            self.post_with(mailbox, 0, [0; 5], piece.len(), |room| copy(room, piece));
            stream.awaits = true;
        }
        true
    }
}
