//! One rank's side of an epoch: it cuts accesses at the blocks' ends.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Window;
use super::batches::{Batches, Change};
use super::blocks::{Owner, Span};
use super::server::Kind;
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

/// This rank's accesses, and the service that makes those of other hosts.
pub(crate) struct Epoch {
    pub(super) window: Rc<Window>,
    pub(super) access: Access,
    /// The ranks that owe an answer, once for each request.
    pub(super) owing: RefCell<Vec<usize>>,
    /// The last answer, with its `Kind`.
    pub(super) answer: Cell<Vec<Byte>>,
    /// This rank's own changes, which any wait passes on.
    pub(super) batches: RefCell<Batches>,
    /// While this is set, all ranks use the window only as [`Self::open`] demands.
    pub(super) is_open: Cell<bool>,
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
    pub(crate) unsafe fn open(call: &Call<'_>, window: Rc<Window>, access: Access) -> Rc<Self> {
        let this = Rc::new(Self {
            batches: RefCell::new(Batches::new(window.near.len())),
            window,
            access,
            owing: RefCell::default(),
            answer: Cell::default(),
            is_open: Cell::new(true),
        });
        call.runtime.services.add(this.clone());
        this
    }

    /// Whether other ranks may be waiting for this one, and it is time to serve them.
    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        self.window.messages.as_ref().is_some_and(Messages::is_due)
    }

    pub(crate) fn catch_up(&self, call: &Call<'_>) {
        if let Some(messages) = &self.window.messages {
            messages.catch_up(call.runtime);
        }
    }

    /// Cuts `len` bytes from the element `index` on into pieces that lie in one block.
    fn pieces(&self, mut index: usize, mut len: usize) -> impl Iterator<Item = (Owner, Span)> {
        let window = &self.window;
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
        match self.window.locate(index, len) {
            (Owner::Near(near), span) if span.len == data.len() => {
                copy_out(data, self.read(near, span));
                true
            }
            _ => false,
        }
    }

    pub(crate) fn get(&self, call: &Call<'_>, index: usize, mut data: &mut [Byte]) {
        for (owner, span) in self.pieces(index, data.len()) {
            let room = data.split_off_mut(..span.len).expect("a piece of it");
            match owner {
                Owner::Near(near) => copy_out(room, self.read(near, span)),
                Owner::Far(rank) => {
                    self.ask(rank, Kind::Get, bytes::of_one(&span));
                    self.take_answer(call, room);
                }
            }
        }
    }

    /// Makes or notes a change of `len` elements and returns true, if that needs neither an op nor a
    /// message now. `len` must not be 0.
    #[inline(always)]
    pub(crate) fn try_change(&self, index: usize, len: usize, data: &[Byte]) -> bool {
        let (owner, span) = self.window.locate(index, len);
        let change = Change { start: span.start, data };
        let mut batches = self.batches.borrow_mut();
        match owner {
            _ if span.len < data.len() => return false,
            _ if data.len() <= SHORT && batches.collected < COLLECTED => {
                batches.append(owner, change)
            }
            Owner::Near(near)
                if (SHORT + 1..=PIECE).contains(&data.len())
                    && matches!(self.access, Access::Write) =>
            {
                batches.change_near(self, near, Some(change), &mut []);
            }
            _ => return false,
        }
        true
    }

    pub(crate) fn change(&self, call: &Call<'_>, index: usize, mut data: &[Byte]) {
        for (owner, Span { start, len }) in self.pieces(index, data.len()) {
            let change = Change { start, data: data.split_off(..len).expect("a piece of it") };
            let mut batches = self.batches.borrow_mut();
            match owner {
                Owner::Near(near) => batches.change_near(self, near, Some(change), &mut []),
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
        let (owner, span) = self.window.locate(index, 1);
        let change = Change { start: span.start, data };
        match owner {
            Owner::Near(near) => {
                self.batches.borrow_mut().change_near(self, near, Some(change), before);
                self.pass_on(call, UNANSWERED);
            }
            Owner::Far(rank) => {
                self.batches.borrow_mut().append(owner, change);
                self.batches.borrow_mut().send(self, rank, Kind::Fetch);
                self.take_answer(call, before);
            }
        }
    }

    /// Passes all changes on, and waits until no more than `most` requests are unanswered.
    fn pass_on(&self, call: &Call<'_>, most: usize) {
        self.batches.borrow_mut().pass_on(self);
        let owing = || self.owing.borrow();
        while owing().len() > most {
            let oldest = owing()[0];
            serve_until(call, Some(oldest), || owing().len() <= most || owing()[0] != oldest);
        }
    }

    fn take_answer(&self, call: &Call<'_>, data: &mut [Byte]) {
        self.flush(call);
        data.copy_from_slice(&self.answer.take()[size_of::<Kind>()..]);
    }

    /// Returns once all of this rank's changes are made, and its requests answered.
    pub(crate) fn flush(&self, call: &Call<'_>) {
        self.pass_on(call, 0);
    }

    /// All ranks must have flushed, so that each has got its answers.
    pub(crate) fn close(self: Rc<Self>, call: &Call<'_>) {
        self.is_open.set(false);
        // This takes the epoch off the list of services, so that it does not keep the window.
        call.runtime.services.serve();
    }
}
