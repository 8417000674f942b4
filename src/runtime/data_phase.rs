//! The long data of a nonblocking collective, which goes to MPI's own collective in pieces.
#![allow(unsafe_code)]

use std::cell::RefCell;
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
    /// It borrows `kernel`, so it goes first.
    pieces: RefCell<Pieces>,
    /// MPI calls it while `pieces` is borrowed uniquely, so it must lie outside of that.
    kernel: RefCell<Option<BoxedKernel>>,
}

#[derive(Default)]
struct Pieces {
    /// `None` while no call is in it.
    action: Option<Action>,
    data: Owned,
    reducer: Option<Reducer<'static>>,
    /// The pieces that have been given to MPI, and the requests of those that are not over.
    posted: usize,
    requests: VecDeque<sys::Request>,
}

impl DataPhase {
    pub(crate) fn is_under_way(&self) -> bool {
        self.pieces.borrow().action.is_some()
    }

    /// # Safety
    ///
    /// All ranks must do so with the same action, length and kind of op. `self` must be neither moved
    /// nor dropped until [`Self::advance`] has given the buffer back.
    pub(super) unsafe fn begin(&self, action: Action, data: Owned, kernel: Option<BoxedKernel>) {
        assert!(!self.is_under_way());
        let mut pieces = self.pieces.borrow_mut();
        pieces.action = Some(action);
        pieces.data = data;
        self.kernel.replace(kernel);
        pieces.posted = 0;
        let kernel = self.kernel.borrow();
        let Some(kernel) = kernel.as_deref() else { return };
        // SAFETY: until the reducer is gone, the kernel stays in its place and is only borrowed to be shared.
        let kernel: &dyn Kernel = unsafe { &*ptr::from_ref(kernel) };
        pieces.reducer = Some(match kernel.hints().keys {
            Some(keys) if action == (Action::Reduce { root: None }) => {
                keys.encode(pieces.data.bytes());
                Reducer::builtin(keys.builtin())
            }
            _ => Reducer::new(kernel).unwrap_or_else(|error| life::fail(error)),
        });
    }

    /// Gives the buffer back once the call is over.
    pub(super) fn advance(&self, comm: &sys::Comm, cap: usize) -> Option<Owned> {
        let pieces = &mut *self.pieces.borrow_mut();
        let action = pieces.action.expect("a call is in its data phase");
        while pieces.requests.front_mut().is_some_and(sys::Request::test) {
            pieces.requests.pop_front();
        }
        // Only MPI's own ops can split an element.
        let piece = match self.kernel.borrow().as_deref() {
            Some(kernel) => (cap.min(PIECE) / kernel.unit()).max(1) * kernel.unit(),
            None => cap,
        };
        let (start, len) = pieces.data.span();
        while pieces.posted < len.div_ceil(piece).max(1) && pieces.requests.len() < AT_ONCE {
            let range = nth(pieces.posted, piece, len);
            // SAFETY: the piece lies in the buffer, which stays here until all requests are over, and
            // no other request uses it.
            let data = unsafe { slice::from_raw_parts_mut(start.add(range.start), range.len()) };
            let call = match action {
                Action::Barrier => MpiCall::Barrier,
                Action::Broadcast { root } => MpiCall::Broadcast { root, data },
                Action::Reduce { root } => MpiCall::Reduce {
                    kind: root.map_or(ReduceKind::All, ReduceKind::Root),
                    operands: Operands::in_place_if(root.is_none_or(|it| it == comm.rank), data),
                    reducer: pieces.reducer.as_ref().expect("a reduction has a kernel"),
                },
            };
            // SAFETY: the pieces follow from what the caller of `begin` has vouched for.
            pieces.requests.push_back(unsafe { sys::Request::start(comm, call) });
            pieces.posted += 1;
        }
        if !pieces.requests.is_empty() {
            return None;
        }
        pieces.action = None;
        pieces.reducer = None;
        if let (Some(kernel), Action::Reduce { root: None }) = (self.kernel.take(), action) {
            if let Some(keys) = kernel.hints().keys {
                keys.decode(pieces.data.bytes());
            }
            kernel.hints().unify_nans(pieces.data.bytes());
        }
        Some(std::mem::take(&mut pieces.data))
    }
}
