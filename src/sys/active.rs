//! Steps under way, and polling those that borrow their buffers.

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::MaybeUninit;

use super::comm::{Comm, message_size};
use super::ffi::{self, MPI_Request};
use super::life;
use super::mpi_call::MpiCall;
use crate::base::error::{Error, Result, error};

/// Whom a step waits for.
#[derive(Clone, Copy)]
pub(crate) enum Peer {
    All,
    Dest(usize),
    Source(usize),
}

/// A request that has not been seen to complete.
pub(super) struct Active {
    pub(super) request: MPI_Request,
    pub(super) peer: Peer,
    /// The bytes that a receive must get.
    pub(super) expected: usize,
}

impl Active {
    /// Ends the job if MPI refuses, since peers and earlier steps cannot be called back.
    ///
    /// # Safety
    ///
    /// All that `step` borrows must stay alive and otherwise unused until `test` gives an outcome.
    #[inline(always)]
    pub(super) unsafe fn start(comm: &Comm, step: MpiCall<'_>) -> Self {
        let (peer, expected) = match &step {
            MpiCall::Send { dest, .. } => (Peer::Dest(*dest), 0),
            MpiCall::Receive { source, data, .. }
            | MpiCall::ReceiveGuarded { source, data, .. } => (Peer::Source(*source), data.len()),
            _ => (Peer::All, 0),
        };
        // SAFETY: the caller keeps the buffers.
        unsafe {
            let mut request = ffi::RSMPI_REQUEST_NULL;
            comm.post(step, Some(&mut request)).unwrap_or_else(|error| life::fail(error));
            Self { request, peer, expected }
        }
    }

    /// The outcome, once MPI has let go of the buffers.
    #[inline(always)]
    pub(super) fn test(&mut self) -> Option<Result<()>> {
        let (mut done, mut status) = (0, MaybeUninit::zeroed());
        // SAFETY: the request is live, and a status is plain integers.
        let (code, status) = unsafe {
            (
                ffi::rankwise_test(&mut self.request, &mut done, status.as_mut_ptr()),
                status.assume_init_ref(),
            )
        };
        match self.peer {
            _ if code != 0 => Some(Err(self.failure(code))),
            _ if done == 0 => None,
            Peer::Source(source) => Some(match message_size(status) {
                got if got == self.expected => Ok(()),
                got => Err(self.misfit(source, format_args!("{got} bytes"))),
            }),
            _ => Some(Ok(())),
        }
    }

    /// Only after truncation is it certain that MPI has let go of the buffers.
    #[cold]
    fn failure(&self, code: c_int) -> Error {
        let mut class = 0;
        // SAFETY: it only writes `class`.
        unsafe { ffi::MPI_Error_class(code, &mut class) };
        match self.peer {
            Peer::Source(source) if class == ffi::MPI_ERR_TRUNCATE as c_int => {
                self.misfit(source, format_args!("more than {} bytes", self.expected))
            }
            _ => life::fail(ffi::check("MPI_Test", code).expect_err("the code is not zero")),
        }
    }

    #[cold]
    fn misfit(&self, source: usize, got: std::fmt::Arguments<'_>) -> Error {
        error!(Data, "rank {source} sent {got}, but the buffer holds {} bytes", self.expected)
    }

    #[inline(always)]
    fn wait(&mut self, idle: &mut impl FnMut(Peer)) -> Result<()> {
        loop {
            match self.test() {
                Some(outcome) => return outcome,
                None => idle(self.peer),
            }
        }
    }
}

/// Runs one step to its end, and calls `idle` between polls.
#[inline(always)]
pub(crate) fn run_one(comm: &Comm, step: MpiCall<'_>, mut idle: impl FnMut(Peer)) -> Result<()> {
    // SAFETY: the step is complete before this returns, and a panic ends the process.
    life::shield(|| unsafe { Active::start(comm, step) }.wait(&mut idle))
}

thread_local! {
    static SPARE: RefCell<Vec<Vec<Active>>> = const { RefCell::new(Vec::new()) };
}

/// Starts all steps in order, runs `meanwhile`, and polls the steps to their ends.
#[inline]
pub(crate) fn run_all<'a, R>(
    steps: impl IntoIterator<Item = (&'a Comm, MpiCall<'a>)>,
    meanwhile: impl FnOnce() -> Result<R>,
    mut idle: impl FnMut(Peer),
) -> Result<R> {
    life::shield(|| {
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop());
        let mut list = spare.ok().flatten().unwrap_or_default();
        for (comm, step) in steps {
            // SAFETY: all steps are complete before `'a` ends, and a panic ends the process.
            list.push(unsafe { Active::start(comm, step) });
        }
        let mut outcome = meanwhile();
        for mut active in list.drain(..) {
            let result = active.wait(&mut idle);
            outcome = outcome.and_then(|value| result.map(|()| value));
        }
        // This fails only while the thread ends.
        let _ = SPARE.try_with(|spare| spare.borrow_mut().push(list));
        outcome
    })
}
