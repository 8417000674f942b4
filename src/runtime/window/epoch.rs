//! One rank's side of an epoch: it cuts accesses at the blocks' ends, and collects short changes.

use std::ops::Range;
use std::rc::Rc;

use super::Window;
use super::server::{Kind, Server, Span};
use crate::base::copy;
use crate::data::{Byte, PIECE, bytes, counts};
use crate::op::Kernel;
use crate::runtime::Call;

/// Changes of up to so many bytes are collected, so that many share one lock or message.
const SHORT: usize = 256;
/// The bytes that are collected for all ranks together.
const COLLECTED: usize = 64 << 10;
/// The most bytes that change under one lock.
const LOCKED: usize = 256 << 10;
/// The most requests that wait for their answers.
const UNANSWERED: usize = 8;

/// What all ranks do in an epoch.
pub(crate) enum Access {
    Read,
    Write,
    Update(Box<dyn Kernel>),
}

pub(crate) struct Epoch {
    server: Rc<Server>,
    /// By rank: the changes that are still to be made.
    batches: Vec<Vec<Byte>>,
    /// The ranks that may have some, and the bytes of all.
    changed: Vec<usize>,
    collected: usize,
}

impl Epoch {
    /// # Safety
    ///
    /// All ranks must have agreed to begin it, and none may use the window in another way until all have
    /// flushed it. Then it must be closed. Its data must be whole elements of the window's type.
    pub(crate) unsafe fn open(call: &Call<'_>, window: Rc<Window>, access: Access) -> Self {
        let is_read = matches!(access, Access::Read);
        let batches = vec![Vec::new(); if is_read { 0 } else { window.ends.len() }];
        // SAFETY: the caller vouches for that.
        let server = Rc::new(unsafe { Server::new(window, access) });
        if server.window.messages.is_some() {
            call.runtime.services.add(server.clone());
        }
        Self { server, batches, changed: Vec::new(), collected: 0 }
    }

    /// Whether other ranks may be waiting for this one to serve them.
    #[inline(always)]
    pub(crate) fn serves(&self) -> bool {
        self.server.window.messages.is_some()
    }

    /// The owner of `index`, and the bytes in its block of up to `len` elements from there on.
    #[inline(always)]
    fn locate(&self, index: usize, len: usize) -> (usize, Span) {
        let Window { ends, size, .. } = &*self.server.window;
        let rank = ends.partition_point(|&end| end <= index);
        let Range { start, end } = counts::span(ends, rank);
        (rank, [(index - start) * size, len.min(end - index) * size])
    }

    /// Visits `len` bytes from the element `index` on, in pieces that lie in one block. Each is given
    /// with its owner and its place among those bytes.
    fn for_each_piece(
        &mut self,
        index: usize,
        len: usize,
        mut visit: impl FnMut(&mut Self, usize, usize, Range<usize>),
    ) {
        let (size, mut done) = (self.server.window.size, 0);
        while done < len {
            let (rank, [start, rest]) = self.locate(index + done / size, (len - done) / size);
            let most = if self.server.window.is_near(rank) { LOCKED } else { PIECE };
            let piece = rest.min((most / size).max(1) * size);
            visit(self, rank, start, done..done + piece);
            done += piece;
        }
    }

    /// The bytes of `len` elements, if they lie in one block that is near. `len` must not be 0.
    #[inline(always)]
    pub(crate) fn lend(&self, index: usize, len: usize) -> Option<&[Byte]> {
        let ((rank, span), window) = (self.locate(index, len), &self.server.window);
        (window.is_near(rank) && span[1] == len * window.size).then(|| self.server.read(rank, span))
    }

    pub(crate) fn get(&mut self, call: &Call<'_>, index: usize, data: &mut [Byte]) {
        self.for_each_piece(index, data.len(), |this, rank, start, piece| {
            let span = [start, piece.len()];
            match this.server.window.is_near(rank) {
                true => copy(&mut data[piece], this.server.read(rank, span)),
                false => {
                    this.server.send(rank, Kind::Get, bytes::of(&span));
                    this.take_answer(call, &mut data[piece]);
                }
            }
        });
    }

    /// Notes a change of `len` elements for later, and returns true, if it is short and there is room.
    /// `len` must not be 0.
    #[inline(always)]
    pub(crate) fn collect(&mut self, index: usize, len: usize, data: &[Byte]) -> bool {
        let (rank, [start, in_block]) = self.locate(index, len);
        let fits = data.len() <= SHORT && in_block == data.len() && self.collected < COLLECTED;
        if fits {
            self.append(rank, start, data);
        }
        fits
    }

    #[inline(always)]
    fn append(&mut self, rank: usize, start: usize, data: &[Byte]) {
        let (batch, span): (_, Span) = (&mut self.batches[rank], [start, data.len()]);
        if batch.is_empty() {
            self.changed.push(rank);
        }
        batch.extend_from_slice(bytes::of(&span));
        batch.extend_from_slice(data);
        self.collected += size_of::<Span>() + data.len();
    }

    pub(crate) fn change(&mut self, call: &Call<'_>, index: usize, data: &[Byte]) {
        self.for_each_piece(index, data.len(), |this, rank, start, piece| {
            match this.server.window.is_near(rank) {
                true => this.change_near(rank, Some((start, &data[piece])), &mut []),
                false => this.append(rank, start, &data[piece]),
            }
            if this.collected >= COLLECTED {
                this.pass_all_on(call);
            }
        });
    }

    /// Changes one element now, and sets `before` to what it was.
    #[inline]
    pub(crate) fn fetch(
        &mut self,
        call: &Call<'_>,
        index: usize,
        new: &[Byte],
        before: &mut [Byte],
    ) {
        let (rank, [start, _]) = self.locate(index, 1);
        if self.server.window.is_near(rank) {
            return self.change_near(rank, Some((start, new)), before);
        }
        self.append(rank, start, new);
        self.send(call, rank, Kind::Fetch);
        self.take_answer(call, before);
    }

    #[inline(always)]
    fn change_near(&mut self, rank: usize, last: Option<(usize, &[Byte])>, before: &mut [Byte]) {
        self.server.change(rank, &self.batches[rank], last, before);
        self.clear(rank);
    }

    fn send(&mut self, call: &Call<'_>, rank: usize, kind: Kind) {
        self.server.send(rank, kind, &self.batches[rank]);
        self.clear(rank);
        self.wait(call, UNANSWERED);
    }

    #[inline(always)]
    fn clear(&mut self, rank: usize) {
        let batch = &mut self.batches[rank];
        if !batch.is_empty() {
            self.collected -= batch.len();
            batch.clear();
            // Memory must not grow with the number of ranks.
            batch.shrink_to(if self.server.window.ends.len() > 64 { 0 } else { 2 * COLLECTED });
            let at = self.changed.iter().rposition(|&it| it == rank).expect("it is listed");
            self.changed.swap_remove(at);
        }
    }

    fn pass_all_on(&mut self, call: &Call<'_>) {
        while let Some(&rank) = self.changed.last() {
            match self.server.window.is_near(rank) {
                true => self.change_near(rank, None, &mut []),
                false => self.send(call, rank, Kind::Change),
            }
        }
    }

    /// Waits until no more than `most` requests are unanswered.
    fn wait(&self, call: &Call<'_>, most: usize) {
        let owing = &self.server.owing;
        if owing.borrow().len() > most {
            call.serve_while(|| Some(owing.borrow()).filter(|it| it.len() > most).map(|it| it[0]));
        }
    }

    fn take_answer(&self, call: &Call<'_>, data: &mut [Byte]) {
        self.wait(call, 0);
        data.copy_from_slice(&self.server.answer.take().read()[size_of::<Kind>()..]);
    }

    /// Returns once all of this rank's changes are made.
    pub(crate) fn flush(&mut self, call: &Call<'_>) {
        self.pass_all_on(call);
        self.wait(call, 0);
    }

    /// All ranks must have flushed, so that each has got its answers.
    pub(crate) fn close(self, call: &Call<'_>) {
        self.server.is_open.set(false);
        if let Some(messages) = &self.server.window.messages {
            call.runtime.services.serve();
            let rank = self.server.window.rank;
            call.serve_while(|| (!messages.borrow_mut().all_are_sent()).then_some(rank));
        }
    }
}
