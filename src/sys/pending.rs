//! Steps under way that own their buffer, and so may outlive the call that started them.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::{mem, slice};

use smallbox::{SmallBox, smallbox, space::S8};

use super::active::{Active, Peer};
use super::comm::Comm;
use super::ffi::{self, MPI_Request, mpi};
use super::life;
use super::mpi_call::{MpiCall, ReduceKind};
use super::reducer::Reducer;
use crate::base::error::{Error, Result};
use crate::data::bytes::{Byte, Owned};
use crate::op::kernel::{Kernel, Operands};

/// What to do with a range of the buffer.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    Barrier,
    Broadcast {
        root: usize,
    },
    /// In place, with the kernel that was set.
    Reduce(ReduceKind),
    Send {
        dest: usize,
        tag: usize,
        synchronous: bool,
    },
    /// `seen` says that a probe has just found a message of the right length.
    Receive {
        source: usize,
        tag: usize,
        seen: bool,
    },
}

/// A buffer and the requests that use it. Dropped while any is active, it leaks them all.
#[derive(Default)]
pub(crate) struct Pending {
    data: Owned,
    /// The bytes before this may be in MPI's hands.
    posted: usize,
    active: VecDeque<Active>,
    fault: Option<Error>,
    /// A persistent all-reduce, and the span that it is bound to.
    persistent: Option<(MPI_Request, (*mut Byte, usize))>,
    /// Borrows `kernel`, so it is cleared first.
    reducer: Option<Reducer<'static>>,
    /// Behind a pointer that is made once, so that the kernel stays in place and costs no allocation.
    kernel: Rc<Option<SmallBox<dyn Kernel, S8>>>,
}

impl Pending {
    /// The number of requests that have not been seen to complete.
    #[inline]
    pub(crate) fn active(&self) -> usize {
        self.active.len()
    }

    /// Puts `data` in the place of the buffer. Nothing may be active.
    #[inline]
    pub(crate) fn swap(&mut self, data: Owned) -> Owned {
        assert!(self.active.is_empty());
        self.posted = 0;
        mem::replace(&mut self.data, data)
    }

    /// The buffer, to read or to fill for a new round of steps. Nothing may be active.
    #[inline]
    pub(crate) fn bytes(&mut self) -> &mut [Byte] {
        assert!(self.active.is_empty());
        self.posted = 0;
        self.data.bytes()
    }

    /// The first error since this was last asked.
    #[inline]
    pub(crate) fn outcome(&mut self) -> Result<()> {
        self.fault.take().map_or(Ok(()), Err)
    }

    pub(crate) fn set_kernel<K: Kernel + 'static>(&mut self, kernel: K) -> Result<()> {
        self.clear_kernel();
        let place = Rc::get_mut(&mut self.kernel).expect("the kernel is not shared");
        *place = Some(smallbox!(kernel));
        let kernel: &dyn Kernel = self.kernel.as_deref().expect("the kernel was just set");
        // SAFETY: it is the `K` from above. It stays in place until the reducer is cleared.
        self.reducer = Some(Reducer::new(unsafe { &*(&raw const *kernel).cast::<K>() })?);
        Ok(())
    }

    /// Lets go of the kernel and of the persistent request. Nothing may be active.
    #[inline]
    pub(crate) fn clear_kernel(&mut self) {
        assert!(self.active.is_empty());
        if let Some((mut request, _)) = self.persistent.take().filter(|_| life::running()) {
            // SAFETY: the request is live and not active.
            unsafe { ffi::MPI_Request_free(&mut request) };
        }
        if self.reducer.take().is_some() {
            *Rc::get_mut(&mut self.kernel).expect("the kernel is not shared") = None;
        }
    }

    /// Prepares all-reduces of the whole buffer once, where MPI can. Collective.
    pub(crate) fn persist(&mut self, comm: &Comm) -> Result<()> {
        let reducer = self.reducer.as_ref().expect("a kernel");
        let span @ (start, len) = self.data.span();
        // SAFETY: the count fits the buffer, and `post` starts the request only while this very
        // buffer is loaded. The reducer outlives the request.
        unsafe {
            if ffi::RANKWISE_HAS_PERSISTENT != 0 && len > 0 && self.persistent.is_none() {
                let mut request = ffi::RSMPI_REQUEST_NULL;
                let (count, ty, op) = (reducer.count(len), reducer.datatype, reducer.op);
                mpi!(rankwise_allreduce_init(
                    start.cast(),
                    count,
                    ty,
                    op,
                    comm.handle,
                    &mut request
                ))?;
                self.persistent = Some((request, span));
            }
        }
        Ok(())
    }

    /// Starts a step on `range`, which must lie behind the ranges before it.
    #[inline(always)]
    pub(crate) fn post(&mut self, comm: &Comm, action: Action, range: Range<usize>) {
        let span @ (start, len) = self.data.span();
        assert!(self.posted <= range.start && range.start <= range.end && range.end <= len);
        self.posted = range.end;
        if let Some((mut request, bound)) = self.persistent {
            assert!(bound == span && range == (0..len));
            // SAFETY: the request is live, is bound to the loaded buffer, and is not active, since
            // nothing of that buffer, which is not empty, had been posted.
            unsafe { mpi!(MPI_Start(&mut request)) }.unwrap_or_else(|error| life::fail(error));
            return self.active.push_back(Active { request, peer: Peer::All, expected: 0 });
        }
        // SAFETY: the range lies in the buffer, and no other step uses it.
        let data = unsafe { slice::from_raw_parts_mut(start.add(range.start), range.len()) };
        let step = match action {
            Action::Barrier => MpiCall::Barrier,
            Action::Broadcast { root } => MpiCall::Broadcast { root, data },
            Action::Reduce(reach) => {
                let operands = match reach {
                    ReduceKind::Root(root) if root != comm.rank => Operands::SendOnly(data),
                    _ => Operands::InPlace(data),
                };
                MpiCall::Reduce {
                    reach,
                    operands,
                    reducer: self.reducer.as_ref().expect("a kernel"),
                }
            }
            Action::Send { dest, tag, synchronous } => {
                MpiCall::Send { dest, tag, data, synchronous }
            }
            Action::Receive { source, tag, seen: true } => MpiCall::Receive { source, tag, data },
            Action::Receive { source, tag, .. } => MpiCall::ReceiveGuarded { source, tag, data },
        };
        // SAFETY: the buffer and the reducer are neither lent nor freed while a request is active.
        self.active.push_back(unsafe { Active::start(comm, step) });
    }

    /// Polls the requests in order. Returns whether none is left.
    #[inline]
    pub(crate) fn test(&mut self) -> bool {
        while let Some(active) = self.active.front_mut() {
            let Some(outcome) = active.test() else { return false };
            self.active.pop_front();
            if let Err(error) = outcome {
                self.fault.get_or_insert(error);
            }
        }
        true
    }

    /// Withdraws the last `count` receives, unless they are matched. They still have to be polled.
    pub(crate) fn cancel_receives(&mut self, count: usize) {
        for active in self.active.iter_mut().rev().take(count) {
            if let Peer::Source(_) = active.peer {
                // SAFETY: the request is live.
                unsafe { ffi::MPI_Cancel(&mut active.request) };
            }
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if self.active.is_empty() {
            self.clear_kernel();
        } else {
            mem::forget((mem::take(&mut self.data), self.reducer.take(), self.kernel.clone()));
        }
    }
}
