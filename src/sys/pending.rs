//! Requests that own their buffer, and so may outlive the call that started them.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::{mem, slice};

use smallbox::{SmallBox, space::S8};

use super::request::Request;
use super::{Comm, Completion, MpiCall, Probed, ReduceKind, Reducer, life};
use crate::data::{Byte, Owned};
use crate::op::{Kernel, Operands};

pub(crate) type BoxedKernel = SmallBox<dyn Kernel, S8>;

/// The [`MpiCall`] to make on a range of the buffer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Barrier,
    Broadcast {
        root: usize,
    },
    /// In place, with the kernel that was set. Without a root, on keys if the kernel has them.
    Reduce {
        root: Option<usize>,
    },
    Send {
        dest: usize,
        tag: usize,
    },
    SendSynchronous {
        dest: usize,
        tag: usize,
    },
    Receive {
        source: usize,
        tag: usize,
    },
    ReceiveGuarded {
        source: usize,
        tag: usize,
    },
}

/// A buffer and the requests that use it. Dropped while any is active, it leaks them all.
#[derive(Default)]
pub(crate) struct Pending {
    data: Owned,
    /// The bytes before this may be in MPI's hands.
    posted: usize,
    /// The oldest request has a place of its own, which is quicker to reach.
    first: Option<Request>,
    rest: VecDeque<Request>,
    /// The first completion that was not `Done`.
    completion: Completion,
    /// Borrows `kernel`, so it is cleared first.
    reducer: Option<Reducer<'static>>,
    /// Behind a pointer that is made once, so that the kernel stays in place and costs no allocation.
    kernel: Rc<Option<BoxedKernel>>,
}

impl Pending {
    /// With a buffer of `len` zero bytes.
    pub(crate) fn zeroed(len: usize) -> Self {
        let mut this = Self::default();
        this.swap(Owned::new(vec![0_u8; len]));
        this
    }

    pub(crate) fn len(&self) -> usize {
        self.data.span().1
    }

    /// The number of requests that have not been seen to complete.
    pub(crate) fn active(&self) -> usize {
        usize::from(self.first.is_some()) + self.rest.len()
    }

    /// Puts `data` in the place of the buffer. Nothing may be active.
    #[inline]
    pub(crate) fn swap(&mut self, data: Owned) -> Owned {
        assert!(self.first.is_none());
        self.posted = 0;
        mem::replace(&mut self.data, data)
    }

    /// Takes over a `request` that uses all of `data`. Nothing may be active.
    pub(crate) fn adopt(&mut self, data: Owned, request: Request) {
        self.swap(data);
        (self.posted, self.first) = (self.len(), Some(request));
    }

    /// The buffer, to read or to fill for new requests, and the kernel. Nothing may be active.
    #[inline]
    pub(crate) fn lend(&mut self) -> (&mut [Byte], Option<&dyn Kernel>) {
        assert!(self.first.is_none());
        self.posted = 0;
        (self.data.bytes(), self.kernel.as_deref())
    }

    pub(crate) fn kernel(&self) -> Option<&dyn Kernel> {
        self.kernel.as_deref()
    }

    /// How the requests have ended since this was last asked.
    pub(crate) fn completion(&mut self) -> Completion {
        mem::take(&mut self.completion)
    }

    /// The buffer, if all requests are over and were `Done`.
    pub(crate) fn done(&mut self) -> Option<&mut Owned> {
        (self.first.is_none() && self.completion == Completion::Done).then_some(&mut self.data)
    }

    /// The buffer. Nothing may be active.
    pub(crate) fn idle(&mut self) -> &mut Owned {
        assert!(self.first.is_none());
        &mut self.data
    }

    /// Puts `kernel` in the place of the kernel. Nothing may be active.
    pub(crate) fn swap_kernel(&mut self, kernel: Option<BoxedKernel>) -> Option<BoxedKernel> {
        assert!(self.first.is_none());
        self.reducer = None;
        mem::replace(Rc::get_mut(&mut self.kernel).expect("the kernel is not shared"), kernel)
    }

    /// Starts `action` on `range`, which must lie behind the ranges before it.
    ///
    /// # Safety
    ///
    /// The other ranks must do what [`MpiCall`] says of this call.
    #[inline(always)]
    pub(crate) unsafe fn post(&mut self, comm: &Comm, action: Action, range: Range<usize>) {
        let (start, len) = self.data.span();
        assert!(self.posted <= range.start && range.start <= range.end && range.end <= len);
        self.posted = range.end;
        let (start, len) = (start.wrapping_add(range.start), range.len());
        // SAFETY: the range lies in the buffer, and no other request uses it. A buffer that is
        // borrowed for reading is only sent.
        let data = || unsafe { slice::from_raw_parts_mut(start, len) };
        let call = match action {
            Action::Barrier => MpiCall::Barrier,
            Action::Broadcast { root } => MpiCall::Broadcast { root, data: data() },
            Action::Reduce { root } => {
                let kernel = self.kernel.as_deref().expect("a reduction has a kernel");
                // SAFETY: the kernel stays in place until the reducer is cleared.
                let kernel: &dyn Kernel = unsafe { &*std::ptr::from_ref(kernel) };
                let make = || match kernel.hints().keys.filter(|_| root.is_none()) {
                    Some(keys) => Reducer::builtin(keys.builtin()),
                    None => Reducer::new(kernel).unwrap_or_else(|error| life::fail(error)),
                };
                MpiCall::Reduce {
                    kind: root.map_or(ReduceKind::All, ReduceKind::Root),
                    operands: Operands::in_place_if(root.is_none_or(|r| r == comm.rank), data()),
                    reducer: self.reducer.get_or_insert_with(make),
                }
            }
            Action::Send { dest, tag } | Action::SendSynchronous { dest, tag } => {
                // SAFETY: as above.
                let data = unsafe { slice::from_raw_parts(start, len) };
                let synchronous = matches!(action, Action::SendSynchronous { .. });
                MpiCall::Send { dest, tag, data, synchronous }
            }
            Action::Receive { source, tag } => MpiCall::Receive { source, tag, data: data() },
            Action::ReceiveGuarded { source, tag } => {
                MpiCall::ReceiveGuarded { source, tag, data: data() }
            }
        };
        // SAFETY: the buffer and the reducer are neither lent nor freed while a request is active.
        let request = unsafe { Request::start(comm, call) };
        if self.first.is_none() { self.first = Some(request) } else { self.rest.push_back(request) }
    }

    /// Starts to send the first `len` bytes.
    #[inline]
    pub(crate) fn send(&mut self, comm: &Comm, dest: usize, tag: usize, len: usize) {
        self.send_range(comm, dest, tag, 0..len);
    }

    #[inline]
    pub(crate) fn send_range(&mut self, comm: &Comm, dest: usize, tag: usize, range: Range<usize>) {
        // SAFETY: a send asks nothing of other ranks.
        unsafe { self.post(comm, Action::Send { dest, tag }, range) }
    }

    /// Starts to receive a message with `tag` that has arrived, and gives its source.
    pub(crate) fn receive_next(comm: &Comm, tag: usize) -> Option<(usize, Self)> {
        let Probed { source, bytes, .. } = comm.probe(None, Some(tag))?;
        let mut this = Self::zeroed(bytes);
        // SAFETY: only this thread uses the communicator, so the message is the one that was probed.
        unsafe { this.post(comm, Action::Receive { source, tag }, 0..bytes) };
        Some((source, this))
    }

    /// Polls the requests in order. Returns whether none is left.
    #[inline(always)]
    pub(crate) fn test(&mut self) -> bool {
        while let Some(request) = &mut self.first {
            let Some(completion) = request.test() else { return false };
            self.first = self.rest.pop_front();
            if self.completion == Completion::Done {
                self.completion = completion;
            }
        }
        true
    }

    /// Withdraws the receives that no message has matched, last first. They still have to be polled.
    pub(crate) fn cancel(&mut self) {
        self.first.iter_mut().chain(&mut self.rest).rev().for_each(Request::cancel);
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if self.first.is_some() {
            mem::forget((mem::take(&mut self.data), self.reducer.take(), self.kernel.clone()));
        }
    }
}
