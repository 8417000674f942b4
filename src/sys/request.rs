//! MPI requests, and polling those that borrow their buffers.

use std::cell::Cell;

use super::abi::RawStatus;
use super::ffi::{MPI_Request, constants, int, mpi};
use super::types::byte;
use super::{Comm, MpiCall, ffi, life};
use crate::types::Spare;

thread_local! {
    static ACTIVE: Cell<usize> = const { Cell::new(0) };
}

/// The number of this thread's requests that have not been seen to complete.
#[inline]
pub(crate) fn active_requests() -> usize {
    ACTIVE.get()
}

/// The sender and the length of an MPI message.
#[derive(Clone, Copy)]
pub(crate) struct Status {
    pub(crate) source: usize,
    pub(crate) bytes: usize,
}

impl Status {
    fn of(status: &RawStatus) -> Self {
        let mut bytes = 0;
        // SAFETY: it only reads the status.
        unsafe { ffi::MPI_Get_count(status, byte(), &mut bytes) };
        Self { source: status.source(ffi::abi()) as usize, bytes: bytes as usize }
    }
}

/// A request that has not been seen to complete. Any error of MPI's ends the job, since peers cannot
/// be called back, and it is not certain that MPI has let go of the buffers.
pub(crate) struct Request(MPI_Request);

impl Request {
    /// # Safety
    ///
    /// As for [`Comm::post`], until a test has seen the request complete.
    #[inline]
    pub(crate) unsafe fn start(comm: &Comm, call: MpiCall<'_>) -> Self {
        // SAFETY: the caller keeps the buffers, and vouches for the other ranks.
        unsafe {
            let mut handle = constants().MPI_REQUEST_NULL;
            comm.post(call, Some(&mut handle)).unwrap_or_else(|error| life::fail(error));
            ACTIVE.set(ACTIVE.get() + 1);
            Self(handle)
        }
    }

    /// Whether MPI has let go of the buffers. Once that is so, drop the request.
    #[inline]
    pub(crate) fn test(&mut self) -> bool {
        self.test_into(&mut RawStatus::default())
    }

    /// As [`Self::test`] for a receive, and describes its message.
    #[inline]
    pub(crate) fn test_receive(&mut self) -> Option<Status> {
        let mut status = RawStatus::default();
        self.test_into(&mut status).then(|| Status::of(&status))
    }

    #[inline]
    fn test_into(&mut self, status: &mut RawStatus) -> bool {
        let mut done = 0;
        // SAFETY: the handle is live, or null after an earlier test, which MPI allows.
        unsafe { mpi!(MPI_Test(&mut self.0, &mut done, status)) }
            .unwrap_or_else(|error| life::fail(error));
        if done != 0 {
            ACTIVE.set(ACTIVE.get() - 1);
        }
        done != 0
    }

    /// Withdraws a receive, and returns once MPI has let go of its buffer.
    pub(crate) fn cancel(mut self) {
        // SAFETY: the request is live.
        unsafe { ffi::MPI_Cancel(&mut self.0) };
        while !self.test() {}
    }
}

/// Starts `calls` in order, runs `meanwhile`, and polls the calls to their ends with `idle` between.
///
/// # Safety
///
/// The other ranks must do what [`MpiCall`] says of these calls.
pub(crate) unsafe fn run_all<'a>(
    comm: &Comm,
    calls: impl IntoIterator<Item = MpiCall<'a>>,
    meanwhile: impl FnOnce(),
    mut idle: impl FnMut(),
) {
    life::shield(|| {
        // SAFETY: all calls are complete before `'a` ends, and a panic ends the process.
        let mut requests =
            Spare::from_iter(calls.into_iter().map(|call| unsafe { Request::start(comm, call) }));
        meanwhile();
        for request in requests.iter_mut() {
            while !request.test() {
                idle();
            }
        }
    });
}

impl Comm {
    /// The first MPI message with `tag` that waits to be received.
    pub(crate) fn probe(&self, tag: usize) -> Option<Status> {
        let (mut status, mut found) = (RawStatus::default(), 0);
        let source = constants().MPI_ANY_SOURCE;
        // SAFETY: the handle is live.
        unsafe { mpi!(MPI_Iprobe(source, int(tag), self.handle, &mut found, &mut status)) }
            .unwrap_or_else(|error| life::fail(error));
        (found != 0).then(|| Status::of(&status))
    }
}
