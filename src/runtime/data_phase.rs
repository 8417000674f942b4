//! The long data of a nonblocking collective, which goes to MPI's own collective in pieces.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::{ptr, slice};

use smallbox::SmallBox;
use smallbox::space::S8;

use crate::op::{Kernel, Operands};
use crate::sys::{self, MpiCall, ReduceKind, Reducer, life};
use crate::types::{Owned, PIECE, nth};

/// The pieces that are in MPI's hands at once. Each may cost as much scratch there.
const AT_ONCE: usize = 2;

pub(crate) type BoxedKernel = SmallBox<dyn Kernel, S8>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Barrier,
    Broadcast {
        root: usize,
    },
    /// In place, and to all ranks if there is no root.
    Reduce {
        root: Option<usize>,
    },
}

/// A communicator has one, since its collectives run one after the other.
#[derive(Default)]
pub(crate) struct DataPhase {
    /// `None` while no call is in it.
    action: Option<Action>,
    data: Owned,
    /// It borrows `kernel`, so it goes first.
    reducer: Option<Reducer<'static>>,
    kernel: Option<BoxedKernel>,
    /// The pieces that have been given to MPI, and the requests of those that are not over.
    posted: usize,
    requests: VecDeque<sys::Request>,
}

impl DataPhase {
    pub(crate) fn is_under_way(&self) -> bool {
        self.action.is_some()
    }

    /// # Safety
    ///
    /// All ranks must do so with the same action, length and kind of op. `self` must be neither moved
    /// nor dropped until [`Self::advance`] has given the buffer back.
    pub(super) unsafe fn begin(
        &mut self,
        action: Action,
        data: Owned,
        kernel: Option<BoxedKernel>,
    ) {
        assert!(!self.is_under_way());
        self.action = Some(action);
        self.data = data;
        self.kernel = kernel;
        self.posted = 0;
        let Some(kernel) = self.kernel.as_deref() else { return };
        // SAFETY: the kernel stays in its place until the reducer is gone.
        let kernel: &dyn Kernel = unsafe { &*ptr::from_ref(kernel) };
        self.reducer = Some(match kernel.hints().keys {
            Some(keys) if action == (Action::Reduce { root: None }) => {
                keys.encode(self.data.bytes());
                Reducer::builtin(keys.builtin())
            }
            _ => Reducer::new(kernel).unwrap_or_else(|error| life::fail(error)),
        });
    }

    /// Gives the buffer back once the call is over.
    pub(super) fn advance(&mut self, comm: &sys::Comm, cap: usize) -> Option<Owned> {
        let action = self.action.expect("a call is in its data phase");
        while self.requests.front_mut().is_some_and(sys::Request::test) {
            self.requests.pop_front();
        }
        // Only MPI's own ops can split an element.
        let piece = match self.kernel.as_deref() {
            Some(kernel) => (cap.min(PIECE) / kernel.unit()).max(1) * kernel.unit(),
            None => cap,
        };
        let (start, len) = self.data.span();
        while self.posted < len.div_ceil(piece).max(1) && self.requests.len() < AT_ONCE {
            let range = nth(self.posted, piece, len);
            // SAFETY: the piece lies in the buffer, which stays here until all requests are over, and
            // no other request uses it.
            let data = unsafe { slice::from_raw_parts_mut(start.add(range.start), range.len()) };
            let call = match action {
                Action::Barrier => MpiCall::Barrier,
                Action::Broadcast { root } => MpiCall::Broadcast { root, data },
                Action::Reduce { root } => MpiCall::Reduce {
                    kind: root.map_or(ReduceKind::All, ReduceKind::Root),
                    operands: Operands::in_place_if(root.is_none_or(|it| it == comm.rank), data),
                    reducer: self.reducer.as_ref().expect("a reduction has a kernel"),
                },
            };
            // SAFETY: the pieces follow from what the caller of `begin` has vouched for.
            self.requests.push_back(unsafe { sys::Request::start(comm, call) });
            self.posted += 1;
        }
        if !self.requests.is_empty() {
            return None;
        }
        self.action = None;
        self.reducer = None;
        if let (Some(kernel), Action::Reduce { root: None }) = (self.kernel.take(), action) {
            if let Some(keys) = kernel.hints().keys {
                keys.decode(self.data.bytes());
            }
            kernel.hints().unify_nans(self.data.bytes());
        }
        Some(std::mem::take(&mut self.data))
    }
}
