//! What happens at a block in an epoch, whether its owner or another rank of its host does it.

use rankwise_derive::Datatype;

use super::batches::{Change, changes_in};
use super::blocks::Span;
use super::{Access, Epoch, Window};
use crate::extend::{Byte, Inputs, bytes};
use crate::runtime::Service;
use crate::types::fetching_ahead;

/// A message's first byte. Each request gets one answer.
#[derive(Clone, Copy, PartialEq, Datatype)]
#[repr(u8)]
pub(super) enum Kind {
    /// One `Span`, whose bytes are the answer.
    Get,
    /// A batch of changes.
    Change,
    /// The same, and what the last one has replaced is the answer.
    Fetch,
    Answer,
}

/// The most messages that are handled at a time, so that a stream of them leaves time for own work.
const AT_A_TIME: usize = 64;

impl Epoch {
    #[inline]
    pub(super) fn read(&self, near: usize, span: Span) -> &[Byte] {
        assert!(self.is_open.get() && matches!(self.access, Access::Read));
        // SAFETY: no rank changes a block in this epoch.
        let block = unsafe { &*self.window.block(near) };
        &block[span.start..][..span.len]
    }

    /// Makes `changes` under one lock. `before` gets what the last one of its length has replaced.
    pub(super) fn apply<'a>(
        &self,
        near: usize,
        changes: impl Iterator<Item = Change<'a>>,
        before: &mut [Byte],
    ) {
        assert!(self.is_open.get());
        let apply_all = |block: &mut [Byte]| {
            for Change { start, data } in changes {
                let old = &mut block[start..][..data.len()];
                if old.len() == before.len() {
                    before.copy_from_slice(old);
                }
                fetching_ahead(old, data, self.window.size, |old, new| match &self.access {
                    Access::Read => unreachable!("this epoch only reads"),
                    Access::Write => old.copy_from_slice(new),
                    Access::Update(kernel) => kernel.combine(old, Inputs::Right(new)),
                });
            }
        };
        // SAFETY: in this epoch all ranks take the lock. An op runs only in a call or a wait, where a panic
        // ends the process.
        unsafe { self.window.change(near, apply_all) };
    }

    /// Sends a request, to which `dest` then owes an answer.
    pub(super) fn ask(&self, dest: usize, kind: Kind, data: &[Byte]) {
        self.send(dest, kind, data);
        self.owing.borrow_mut().push(dest);
    }

    fn send(&self, dest: usize, kind: Kind, data: &[Byte]) {
        let messages = self.window.messages.as_ref().expect("a rank is not near");
        messages.send(dest, &[bytes::of_one(&kind), data]);
    }

    fn handle(&self, source: usize, message: Vec<Byte>) {
        let Window { own, size, .. } = *self.window;
        let (kind, data) = message.split_at(size_of::<Kind>());
        match bytes::read(kind).expect("only these have this context") {
            Kind::Get => {
                let span = bytes::read(data).expect("a span");
                self.send(source, Kind::Answer, self.read(own, span));
            }
            kind @ (Kind::Change | Kind::Fetch) => {
                let mut before = vec![Byte::ZERO; if kind == Kind::Fetch { size } else { 0 }];
                self.apply(own, changes_in(data), &mut before);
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
}

impl Service for Epoch {
    fn serve(&self) -> bool {
        if !self.is_open.get() {
            return false;
        }
        self.batches.borrow_mut().pass_on(self);
        if let Some(messages) = &self.window.messages {
            for (source, message) in std::iter::from_fn(|| messages.receive()).take(AT_A_TIME) {
                self.handle(source, message);
            }
        }
        true
    }
}
