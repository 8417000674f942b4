//! One rank's side of an epoch: it cuts accesses at the blocks' ends.

use std::ops::Range;
use std::rc::Rc;

use super::Window;
use super::blocks::Owner;
use super::server::{Kind, Server};
use crate::op::Kernel;
use crate::runtime::Call;
use crate::types::{Byte, bytes, fetching_ahead};

/// Changes of up to so many bytes are collected, so that many share one lock or message.
const SHORT: usize = 128;
/// The bytes that are collected for all ranks together.
const COLLECTED: usize = 64 << 10;
/// The most bytes that change under one lock, or travel in one request.
const PIECE: usize = 256 << 10;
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
}

#[inline(always)]
fn copy_out(to: &mut [Byte], from: &[Byte]) {
    fetching_ahead(to, from, 1, <[_]>::copy_from_slice);
}

impl Epoch {
    /// # Safety
    ///
    /// All ranks must have agreed to begin it, and none may change the window, or use it in another way unless
    /// the epoch only reads, until all have
    /// flushed it. Then it must be closed. Its data must be whole elements of the window's type.
    pub(crate) unsafe fn open(call: &Call<'_>, window: Rc<Window>, access: Access) -> Self {
        // SAFETY: the caller vouches for that.
        let server = Rc::new(unsafe { Server::new(window, access) });
        call.runtime.services.add(server.clone());
        Self { server }
    }

    /// Whether other ranks may be waiting for this one to serve them.
    #[inline(always)]
    pub(crate) fn serves(&self) -> bool {
        self.server.window.messages.is_some()
    }

    /// Visits `len` bytes from the element `index` on, in pieces that lie in one block. Each is given
    /// with its owner, its start in that block, and its place among those bytes.
    fn for_each_piece(
        &mut self,
        index: usize,
        len: usize,
        mut visit: impl FnMut(&mut Self, Owner, usize, Range<usize>),
    ) {
        let (size, mut done) = (self.server.window.size, 0);
        while done < len {
            let most = ((len - done).min(PIECE) / size).max(1);
            let (owner, [start, piece]) = self.server.window.locate(index + done / size, most);
            visit(self, owner, start, done..done + piece);
            done += piece;
        }
    }

    /// Gets `len` elements and returns true, if they lie in one block that is near. `len` must not be 0.
    #[inline(always)]
    pub(crate) fn try_get(&self, index: usize, len: usize, data: &mut [Byte]) -> bool {
        let (Owner::Near(near), span) = self.server.window.locate(index, len) else { return false };
        (span[1] == data.len()).then(|| copy_out(data, self.server.read(near, span))).is_some()
    }

    pub(crate) fn get(&mut self, call: &Call<'_>, index: usize, data: &mut [Byte]) {
        self.for_each_piece(index, data.len(), |this, owner, start, piece| {
            let span = [start, piece.len()];
            match owner {
                Owner::Near(near) => copy_out(&mut data[piece], this.server.read(near, span)),
                Owner::Far(rank) => {
                    this.server.send(rank, Kind::Get, bytes::of(&span));
                    this.take_answer(call, &mut data[piece]);
                }
            }
        });
    }

    /// Makes or notes a change of `len` elements and returns true, if that needs neither an op nor a
    /// message now. `len` must not be 0.
    #[inline(always)]
    pub(crate) fn try_change(&mut self, index: usize, len: usize, data: &[Byte]) -> bool {
        let (server, mut batches) = (&*self.server, self.server.batches.borrow_mut());
        let (owner, [start, in_block]) = server.window.locate(index, len);
        match owner {
            _ if in_block < data.len() => return false,
            _ if data.len() <= SHORT && batches.collected < COLLECTED => {
                batches.append(server, owner, start, data)
            }
            Owner::Near(near) if (SHORT + 1..=PIECE).contains(&data.len()) && server.replaces() => {
                batches.change_near(server, near, Some((start, data)), &mut []);
            }
            _ => return false,
        }
        true
    }

    pub(crate) fn change(&mut self, call: &Call<'_>, index: usize, data: &[Byte]) {
        self.for_each_piece(index, data.len(), |this, owner, start, piece| {
            let (server, mut batches) = (&*this.server, this.server.batches.borrow_mut());
            let new = &data[piece];
            match owner {
                Owner::Near(near) => batches.change_near(server, near, Some((start, new)), &mut []),
                Owner::Far(_) => batches.append(server, owner, start, new),
            }
            if batches.collected >= COLLECTED {
                batches.pass_on(server);
                drop(batches);
                this.wait(call, UNANSWERED);
            }
        });
    }

    /// Changes one element now, and sets `before` to what it was. The rank may be polling for a change
    /// that depends on its own, so all of those are passed on.
    #[inline]
    pub(crate) fn fetch(
        &mut self,
        call: &Call<'_>,
        index: usize,
        new: &[Byte],
        before: &mut [Byte],
    ) {
        let (server, mut batches) = (&*self.server, self.server.batches.borrow_mut());
        let (owner, [start, _]) = server.window.locate(index, 1);
        match owner {
            Owner::Near(near) => batches.change_near(server, near, Some((start, new)), before),
            Owner::Far(rank) => {
                batches.append(server, owner, start, new);
                batches.send(server, rank, Kind::Fetch);
            }
        }
        batches.pass_on(server);
        drop(batches);
        match owner {
            Owner::Near(_) => self.wait(call, UNANSWERED),
            Owner::Far(_) => self.take_answer(call, before),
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
        data.copy_from_slice(&self.server.answer.take()[size_of::<Kind>()..]);
    }

    /// Returns once all of this rank's changes are made.
    pub(crate) fn flush(&mut self, call: &Call<'_>) {
        self.server.batches.borrow_mut().pass_on(&self.server);
        self.wait(call, 0);
    }

    /// All ranks must have flushed, so that each has got its answers.
    pub(crate) fn close(self, call: &Call<'_>) {
        self.server.is_open.set(false);
        // This takes the server off the list, so that it does not keep the window.
        call.runtime.services.serve();
    }
}
