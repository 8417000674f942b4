//! One rank's side of an epoch: it cuts accesses at the blocks' ends.

use std::rc::Rc;

use super::Window;
use super::batches::Change;
use super::blocks::{Owner, Span};
use super::server::{Kind, Server};
use crate::extend::{Byte, Call, Kernel, bytes};
use crate::extensions::one_sided::messages::{Messages, serve_until};
use crate::types::fetching_ahead;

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

#[inline]
fn copy_out(to: &mut [Byte], from: &[Byte]) {
    fetching_ahead(to, from, 1, <[_]>::copy_from_slice);
}

impl Epoch {
    /// # Safety
    ///
    /// All ranks must have agreed to begin it, and none may change the window, or use it in another way unless
    /// the epoch only reads, until all have flushed it. Then it must be closed. Its data must be whole
    /// elements of the window's type.
    pub(crate) unsafe fn open(call: &Call<'_>, window: Rc<Window>, access: Access) -> Self {
        // SAFETY: the caller vouches for that.
        let server = Rc::new(unsafe { Server::new(window, access) });
        call.runtime.services.add(server.clone());
        Self { server }
    }

    /// Whether other ranks may be waiting for this one, and it is time to serve them.
    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        self.server.window.messages.as_ref().is_some_and(Messages::is_due)
    }

    pub(crate) fn catch_up(&self, call: &Call<'_>) {
        if let Some(messages) = &self.server.window.messages {
            messages.catch_up(call.runtime);
        }
    }

    /// Cuts `len` bytes from the element `index` on into pieces that lie in one block.
    fn pieces(&self, mut index: usize, mut len: usize) -> impl Iterator<Item = (Owner, Span)> {
        let window = &self.server.window;
        std::iter::from_fn(move || {
            if len == 0 {
                return None;
            }
            let (owner, span) = window.locate(index, (len.min(PIECE) / window.size).max(1));
            index += span.len / window.size;
            len -= span.len;
            Some((owner, span))
        })
    }

    /// Gets `len` elements and returns true, if they lie in one block that is near. `len` must not be 0.
    #[inline(always)]
    pub(crate) fn try_get(&self, index: usize, len: usize, data: &mut [Byte]) -> bool {
        match self.server.window.locate(index, len) {
            (Owner::Near(near), span) if span.len == data.len() => {
                copy_out(data, self.server.read(near, span));
                true
            }
            _ => false,
        }
    }

    pub(crate) fn get(&self, call: &Call<'_>, index: usize, mut data: &mut [Byte]) {
        for (owner, span) in self.pieces(index, data.len()) {
            let room = data.split_off_mut(..span.len).expect("a piece of it");
            match owner {
                Owner::Near(near) => copy_out(room, self.server.read(near, span)),
                Owner::Far(rank) => {
                    self.server.ask(rank, Kind::Get, bytes::of_one(&span));
                    self.take_answer(call, room);
                }
            }
        }
    }

    /// Makes or notes a change of `len` elements and returns true, if that needs neither an op nor a
    /// message now. `len` must not be 0.
    #[inline(always)]
    pub(crate) fn try_change(&self, index: usize, len: usize, data: &[Byte]) -> bool {
        let server = &self.server;
        let (owner, span) = server.window.locate(index, len);
        let change = Change { start: span.start, data };
        let mut batches = server.batches.borrow_mut();
        match owner {
            _ if span.len < data.len() => return false,
            _ if data.len() <= SHORT && batches.collected < COLLECTED => {
                batches.append(owner, change)
            }
            Owner::Near(near) if (SHORT + 1..=PIECE).contains(&data.len()) && server.replaces() => {
                batches.change_near(server, near, Some(change), &mut []);
            }
            _ => return false,
        }
        true
    }

    pub(crate) fn change(&self, call: &Call<'_>, index: usize, mut data: &[Byte]) {
        for (owner, Span { start, len }) in self.pieces(index, data.len()) {
            let change = Change { start, data: data.split_off(..len).expect("a piece of it") };
            let mut batches = self.server.batches.borrow_mut();
            match owner {
                Owner::Near(near) => batches.change_near(&self.server, near, Some(change), &mut []),
                Owner::Far(_) => batches.append(owner, change),
            }
            if batches.collected >= COLLECTED {
                drop(batches);
                self.pass_on(call, UNANSWERED);
            }
        }
    }

    /// Changes one element now, and sets `before` to what it was. The rank may be polling for a change
    /// that depends on its own, so all of those are passed on.
    pub(crate) fn fetch(&self, call: &Call<'_>, index: usize, data: &[Byte], before: &mut [Byte]) {
        let server = &self.server;
        let (owner, span) = server.window.locate(index, 1);
        let change = Change { start: span.start, data };
        match owner {
            Owner::Near(near) => {
                server.batches.borrow_mut().change_near(server, near, Some(change), before);
                self.pass_on(call, UNANSWERED);
            }
            Owner::Far(rank) => {
                server.batches.borrow_mut().append(owner, change);
                server.batches.borrow_mut().send(server, rank, Kind::Fetch);
                self.take_answer(call, before);
            }
        }
    }

    /// Passes all changes on, and waits until no more than `most` requests are unanswered.
    fn pass_on(&self, call: &Call<'_>, most: usize) {
        self.server.batches.borrow_mut().pass_on(&self.server);
        let owing = || self.server.owing.borrow();
        while owing().len() > most {
            let oldest = owing()[0];
            serve_until(call, Some(oldest), || owing().len() <= most || owing()[0] != oldest);
        }
    }

    fn take_answer(&self, call: &Call<'_>, data: &mut [Byte]) {
        self.flush(call);
        data.copy_from_slice(&self.server.answer.take()[size_of::<Kind>()..]);
    }

    /// Returns once all of this rank's changes are made, and its requests answered.
    pub(crate) fn flush(&self, call: &Call<'_>) {
        self.pass_on(call, 0);
    }

    /// All ranks must have flushed, so that each has got its answers.
    pub(crate) fn close(self, call: &Call<'_>) {
        self.server.is_open.set(false);
        // This takes the server off the list, so that it does not keep the window.
        call.runtime.services.serve();
    }
}
