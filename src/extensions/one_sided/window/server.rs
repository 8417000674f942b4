//! What happens at a block in an epoch, whether its owner or another rank of its host does it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rankwise_derive::Datatype;

use super::batches::Batches;
use super::blocks::Span;
use super::{Access, Window};
use crate::runtime::Service;
use crate::types::{Byte, Inputs, bytes, fetching_ahead};

/// A message's first byte. Each request gets one answer.
#[derive(Clone, Copy, PartialEq, Datatype)]
#[repr(u8)]
pub(super) enum Kind {
    /// One `Span`, whose bytes are the answer.
    Get,
    /// Any number of `Span`s, each followed by the bytes that go there.
    Change,
    /// The same, and what the last one has replaced is the answer.
    Fetch,
    Answer,
}

/// The most messages that are handled at a time, so that a stream of them leaves time for own work.
const AT_A_TIME: usize = 64;

pub(super) struct Server {
    pub(super) window: Rc<Window>,
    access: Access,
    /// The ranks that owe an answer, once for each request.
    pub(super) owing: RefCell<Vec<usize>>,
    /// The last answer, with its `Kind`.
    pub(super) answer: Cell<Vec<Byte>>,
    /// This rank's own changes. They are here so that any wait passes them on.
    pub(super) batches: RefCell<Batches>,
    pub(super) is_open: Cell<bool>,
}

fn next_span(bytes: &mut &[Byte]) -> Span {
    bytes::read(bytes.split_off(..size_of::<Span>()).expect("a span")).expect("plain numbers")
}

impl Server {
    /// # Safety
    ///
    /// Until `is_open` is cleared, all ranks must be in an epoch of this kind, and use the window only
    /// through their servers, or to read if the epoch does. Those must get only whole elements of the window's type.
    pub(super) unsafe fn new(window: Rc<Window>, access: Access) -> Self {
        Self {
            window,
            access,
            owing: RefCell::default(),
            answer: Cell::default(),
            batches: RefCell::default(),
            is_open: Cell::new(true),
        }
    }

    pub(super) fn replaces(&self) -> bool {
        matches!(self.access, Access::Write)
    }

    #[inline(always)]
    pub(super) fn read(&self, near: usize, [start, len]: Span) -> &[Byte] {
        assert!(self.is_open.get() && matches!(self.access, Access::Read));
        // SAFETY: no rank changes a block in this epoch.
        let block = unsafe { &*self.window.block(near) };
        &block[start..][..len]
    }

    /// Makes the changes of a `batch`, and then `last`. If `before` is not empty, it gets what the
    /// final change has replaced.
    #[inline]
    pub(super) fn change(
        &self,
        near: usize,
        mut batch: &[Byte],
        last: Option<(usize, &[Byte])>,
        before: &mut [Byte],
    ) {
        assert!(self.is_open.get());
        let mut apply = |block: &mut [Byte], start: usize, new: &[Byte], is_final: bool| {
            let old = &mut block[start..][..new.len()];
            if is_final && !before.is_empty() {
                before.copy_from_slice(old);
            }
            fetching_ahead(old, new, self.window.size, |old, new| match &self.access {
                Access::Read => unreachable!("this epoch only reads"),
                Access::Write => old.copy_from_slice(new),
                Access::Update(kernel) => kernel.combine(old, Inputs::Right(new)),
            });
        };
        let apply_all = |block: &mut [Byte]| {
            while !batch.is_empty() {
                let [start, len] = next_span(&mut batch);
                let new = batch.split_off(..len).expect("the span's bytes");
                apply(block, start, new, batch.is_empty() && last.is_none());
            }
            last.into_iter().for_each(|(start, new)| apply(block, start, new, true));
        };
        // SAFETY: in this epoch all ranks take the lock. An op runs only in a call or a wait, where a panic
        // ends the process.
        unsafe { self.window.change(near, apply_all) };
    }

    pub(super) fn send(&self, dest: usize, kind: Kind, data: &[Byte]) {
        let messages = self.window.messages.as_ref().expect("a rank is not near");
        messages.send(dest, &[bytes::of_one(&kind), data]);
        self.owing.borrow_mut().extend((kind != Kind::Answer).then_some(dest));
    }

    fn receive(&self) -> Option<(usize, Vec<Byte>)> {
        self.window.messages.as_ref().filter(|_| self.is_open.get())?.receive()
    }
}

impl Service for Server {
    fn serve(&self) -> bool {
        self.batches.borrow_mut().pass_on(self);
        let Window { own, size, .. } = *self.window;
        for (source, message) in std::iter::from_fn(|| self.receive()).take(AT_A_TIME) {
            let (kind, mut data) = message.split_at(size_of::<Kind>());
            match bytes::read(kind).expect("only these have this tag") {
                Kind::Get => self.send(source, Kind::Answer, self.read(own, next_span(&mut data))),
                kind @ (Kind::Change | Kind::Fetch) => {
                    let mut before = vec![Byte::ZERO; if kind == Kind::Fetch { size } else { 0 }];
                    self.change(own, data, None, &mut before);
                    self.send(source, Kind::Answer, &before);
                }
                Kind::Answer => {
                    let mut owing = self.owing.borrow_mut();
                    let at = owing.iter().position(|&rank| rank == source).expect("it was asked");
                    owing.remove(at);
                    if !data.is_empty() {
                        self.answer.set(message);
                    }
                }
            }
        }
        self.is_open.get()
    }
}
