//! Moves the data of long messages, as MPI messages whose lengths both ranks know.
//!
//! Each piece is sent synchronously. So a send ends only once it has been matched, which bounds what
//! piles up inside MPI, and frees its tag for the next.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::slice;

use slab::Slab;

use super::header::Offer;
use crate::sys::{self, MpiCall};
use crate::types::{Byte, Result, nth, require};

/// The most bytes in a piece, and so the memory that it takes to throw any message away.
const PIECE: usize = 4 << 20;
/// The most pieces of one message that are in MPI's hands at once.
const WINDOW: usize = 64;
/// With so many transfers under way, a send waits outside MPI for its receive. MPI searches its list
/// of unmatched messages for every receive.
const DEFER_FROM: usize = 256;
/// MPICH aborts at 262,144 requests. From the first number on windows close to one request, and from
/// the second on entirely.
const MANY_REQUESTS: usize = 100_000;
const TOO_MANY_REQUESTS: usize = 200_000;
/// How many transfers one poll looks at.
const AT_A_TIME: usize = 8;

/// What is to happen once a transfer is over.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    /// This request ends.
    Request(usize),
    /// This arrival has its data.
    Arrival(usize),
    Nobody,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Send,
    Receive,
    /// Each piece is received into the same memory.
    Discard,
}

pub(super) enum Memory {
    /// The buffer of the owner, which is a request.
    Lent(*mut Byte),
    /// The transfer uses its capacity.
    Own(Vec<Byte>),
}

pub(super) struct Transfer {
    pub(super) owner: Owner,
    pub(super) direction: Direction,
    pub(super) memory: Memory,
    peer: usize,
    offer: Offer,
    /// The pieces that have been given to MPI, and the requests of those that are not over.
    posted: usize,
    requests: VecDeque<sys::Request>,
    /// Its place in `Transfers::active`. A deferred send has none.
    pub(super) place: Option<usize>,
}

#[derive(Default)]
pub(super) struct Transfers {
    /// `None` once they are closed.
    comm: Option<sys::Comm>,
    /// The place of a send here is its tag.
    all: Slab<Transfer>,
    active: Vec<usize>,
    /// The place in `active` that was last polled in turn.
    cursor: usize,
    spare_lists: Vec<VecDeque<sys::Request>>,
    /// Whether other code may block this rank in MPI, where it reads no packets. MPI then gets all
    /// packets and pieces at once.
    pub(super) is_beside_other_code: bool,
}

impl Transfers {
    pub(super) fn new(comm: sys::Comm) -> Self {
        Self { comm: Some(comm), ..Self::default() }
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.active.is_empty()
    }

    /// Whether one more request may follow the `active` ones of a `window`.
    #[inline]
    pub(super) fn may_post(&self, active: usize, window: usize) -> bool {
        match sys::active_requests() {
            0..MANY_REQUESTS => active < window || self.is_beside_other_code,
            MANY_REQUESTS..TOO_MANY_REQUESTS => active == 0,
            _ => false,
        }
    }

    fn comm(&self) -> &sys::Comm {
        self.comm.as_ref().expect("the job has not ended")
    }

    pub(super) fn get_mut(&mut self, index: usize) -> &mut Transfer {
        &mut self.all[index]
    }

    /// The offer for the next send, which has `bytes` and must follow with no transfer in between.
    ///
    /// Unless the peer `is_connected`, the send waits outside MPI. The peer's notice that it may block
    /// could still be on its way, and a buffer that MPI has cannot be exchanged for a copy.
    pub(super) fn offer(
        &self,
        bytes: usize,
        cap: usize,
        is_synchronous: bool,
        is_connected: bool,
    ) -> Result<Offer> {
        let tag = self.all.vacant_key();
        require!(
            tag <= self.comm().largest_tag,
            "{tag} long messages are under way, and this MPI has no more tags"
        )?;
        let window = if is_connected { DEFER_FROM } else { 0 };
        let is_deferred = !is_synchronous && !self.may_post(self.active.len(), window);
        Ok(Offer { bytes, piece: PIECE.min(cap), tag, is_synchronous, is_deferred })
    }

    /// Starts this rank's side of an `offer`, and returns its index.
    ///
    /// # Safety
    ///
    /// Memory that is lent must hold the offer's bytes, and stay valid and unchanged by others until the
    /// transfer is over. For a receive it must be writable and unread by others, and `peer` must have
    /// made the offer, which is accepted only once.
    pub(super) unsafe fn start(
        &mut self,
        peer: usize,
        offer: Offer,
        direction: Direction,
        memory: Memory,
        owner: Owner,
    ) -> usize {
        if let Memory::Own(own) = &memory {
            let needed =
                if direction == Direction::Discard { offer.first_piece() } else { offer.bytes };
            assert!(own.capacity() >= needed);
        }
        let requests = self.spare_lists.pop().unwrap_or_default();
        let transfer =
            Transfer { owner, direction, memory, peer, offer, posted: 0, requests, place: None };
        let index = self.all.insert(transfer);
        assert!(direction != Direction::Send || index == offer.tag);
        if direction != Direction::Send || !offer.is_deferred {
            self.clear_to_send(index);
        }
        index
    }

    /// Lets a transfer go to MPI, unless it has. It does no harm to hit a later one of the same index.
    pub(super) fn clear_to_send(&mut self, index: usize) {
        if let Some(transfer) = self.all.get_mut(index).filter(|it| it.place.is_none()) {
            transfer.place = Some(self.active.len());
            self.active.push(index);
            // Posting a receive may copy all of its message, so that waits for the next poll. Were it
            // done before this rank's own send, the peer could begin its copy only afterwards.
            if transfer.direction == Direction::Send || self.is_beside_other_code {
                self.post(index);
            }
        }
    }

    /// From now on MPI gets all pieces at once, since this rank may block in other code.
    pub(super) fn expect_other_code(&mut self) {
        self.is_beside_other_code = true;
        for index in Vec::from_iter(self.all.iter().map(|(index, _)| index)) {
            self.clear_to_send(index);
            self.post(index);
        }
    }

    /// Gives MPI as many pieces of a transfer as it may have.
    fn post(&mut self, index: usize) {
        let start = match &mut self.all[index].memory {
            Memory::Lent(start) => *start,
            Memory::Own(own) => own.as_mut_ptr(),
        };
        while let Transfer { direction, peer, offer, posted, ref requests, .. } = self.all[index]
            && posted < offer.pieces()
            && self.may_post(requests.len(), WINDOW)
            && (direction != Direction::Discard || requests.is_empty())
        {
            let (piece, tag) = (nth(posted, offer.piece, offer.bytes), offer.tag);
            let offset = if direction == Direction::Discard { 0 } else { piece.start };
            let start = start.wrapping_add(offset);
            // SAFETY: `start` has checked or been promised that the piece lies in memory which nothing
            // else writes, or reads if it is received, and the transfer stays until all its requests are over. No other
            // message of the sender has this tag meanwhile, and both ranks cut the pieces alike.
            let request = unsafe {
                let call = if direction == Direction::Send {
                    let data = slice::from_raw_parts(start, piece.len());
                    MpiCall::Send { dest: peer, tag, data, synchronous: true }
                } else {
                    let data = slice::from_raw_parts_mut(start, piece.len());
                    MpiCall::Receive { source: Some(peer), tag, data }
                };
                sys::Request::start(self.comm(), call)
            };
            self.all[index].requests.push_back(request);
            self.all[index].posted += 1;
        }
    }

    /// Moves a transfer on, and takes it out if it is over. Own memory then holds what was received.
    pub(super) fn poll(&mut self, index: usize) -> Option<Transfer> {
        let Transfer { requests, posted, offer, place, .. } = &mut self.all[index];
        let place = (*place)?;
        while requests.front_mut().is_some_and(sys::Request::test) {
            requests.pop_front();
        }
        if !requests.is_empty() || *posted < offer.pieces() {
            self.post(index);
            return None;
        }
        self.active.swap_remove(place);
        if let Some(&moved) = self.active.get(place) {
            self.all[moved].place = Some(place);
        }
        let mut transfer = self.all.remove(index);
        if self.spare_lists.len() < DEFER_FROM {
            self.spare_lists.push(std::mem::take(&mut transfer.requests));
        }
        if let (Memory::Own(own), Direction::Receive) = (&mut transfer.memory, transfer.direction) {
            // SAFETY: the capacity was checked at the start, and a `Byte` may have any content.
            unsafe { own.set_len(transfer.offer.bytes) };
        }
        Some(transfer)
    }

    /// Polls a few transfers in turn, until one is over.
    #[inline]
    pub(super) fn poll_in_turn(&mut self) -> Option<Transfer> {
        (0..self.active.len().min(AT_A_TIME)).find_map(|_| {
            self.cursor = (self.cursor + 1) % self.active.len();
            self.poll(self.active[self.cursor])
        })
    }
}

impl Offer {
    /// An empty message has one piece too, by which a synchronous send learns of its receive.
    fn pieces(&self) -> usize {
        self.bytes.div_ceil(self.piece).max(1)
    }

    pub(super) fn first_piece(&self) -> usize {
        self.bytes.min(self.piece)
    }
}
