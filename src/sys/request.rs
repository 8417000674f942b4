//! MPI requests, and polling those that borrow their buffers.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::{self, null_mut};

use super::ffi::{MPI_Request, MPI_Status};
use super::probe::message_size;
use super::types::{BEFORE_GAP, Gapped};
use super::{Comm, MpiCall, ffi, library, life};
use crate::data::{Byte, Datatype, bytes};

thread_local! {
    static ACTIVE: Cell<usize> = const { Cell::new(0) };
    static SPARE: RefCell<Vec<Vec<Request>>> = const { RefCell::new(Vec::new()) };
    /// Never dropped, as a host program may finalize after the thread's destructors.
    static STAND_INS: ManuallyDrop<RefCell<Vec<*mut Gapped>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// The number of requests that have not been seen to complete.
#[inline]
pub(crate) fn active_requests() -> usize {
    ACTIVE.get()
}

/// How a request ended.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Completion {
    /// For a receive, the message was as long as the buffer.
    #[default]
    Done,
    /// The message had so many bytes, which are fewer than the buffer holds.
    Shorter(usize),
    Longer,
    Cancelled,
}

/// A request that has not been seen to complete.
pub(crate) struct Request {
    handle: MPI_Request,
    /// The bytes in the buffer of a receive.
    room: Option<usize>,
    /// The buffer of a receive that needs a guard, or null.
    guarded: *mut Byte,
    /// Takes the message in its place if it is short, since that is the cheaper guard. Or null.
    stand_in: *mut Gapped,
    cancelled: bool,
}

impl Request {
    /// Ends the job if MPI refuses, since peers and earlier calls cannot be called back.
    ///
    /// # Safety
    ///
    /// As for [`Comm::post`], until `test` gives a completion.
    #[inline(always)]
    pub(crate) unsafe fn start(comm: &Comm, mut call: MpiCall<'_>) -> Self {
        let (mut room, mut guarded, mut stand_in) = (None, null_mut(), null_mut());
        if let MpiCall::Receive { data, .. } | MpiCall::ReceiveGuarded { data, .. } = &call {
            room = Some(data.len());
        }
        // SAFETY: the caller keeps the buffers, and the stand-in is this request's until it is over.
        unsafe {
            if let MpiCall::ReceiveGuarded { source, tag, ref mut data } = call
                && library::loaded().overruns_short_receives()
            {
                let whole = ptr::from_mut(std::mem::take(data));
                (guarded, *data) = (whole.cast(), &mut *whole);
                if whole.len() <= BEFORE_GAP {
                    let spare = STAND_INS.with(|spare| spare.borrow_mut().pop());
                    stand_in = spare
                        .unwrap_or_else(|| Box::into_raw(Box::new([Byte::ZERO; 3 * BEFORE_GAP])));
                    call = MpiCall::ReceiveGapped { source, tag, data: &mut *stand_in };
                }
            }
            let mut handle = ffi::RSMPI_REQUEST_NULL;
            comm.post(call, Some(&mut handle)).unwrap_or_else(|error| life::fail(error));
            ACTIVE.set(ACTIVE.get() + 1);
            Self { handle, room, guarded, stand_in, cancelled: false }
        }
    }

    /// The completion, once MPI has let go of the buffers. It must not be asked for again.
    #[inline(always)]
    pub(crate) fn test(&mut self) -> Option<Completion> {
        let (mut done, mut status) = (0, MaybeUninit::zeroed());
        // SAFETY: the request is live, and a status is plain integers.
        let (code, status) = unsafe {
            let code = ffi::rankwise_test(&mut self.handle, &mut done, status.as_mut_ptr());
            (code, status.assume_init_ref())
        };
        if code == 0 && done == 0 {
            return None;
        }
        ACTIVE.set(ACTIVE.get() - 1);
        let completion = match self.room {
            _ if code != 0 => self.truncated(code),
            None => return Some(Completion::Done),
            Some(_) if self.cancelled && was_cancelled(status) => Completion::Cancelled,
            Some(room) => match message_size(status) {
                got if got == room => Completion::Done,
                got if got < room => Completion::Shorter(got),
                _ => Completion::Longer,
            },
        };
        // SAFETY: MPI is done with the buffer, which has `room` bytes, and with the stand-in.
        unsafe {
            match self.room.filter(|_| !self.guarded.is_null() && completion == Completion::Done) {
                Some(room @ ..=BEFORE_GAP) => {
                    self.guarded.copy_from_nonoverlapping(self.stand_in.cast(), room)
                }
                Some(room) => self.guarded.add(room - 2).swap(self.guarded.add(room - 1)),
                None => {}
            }
        }
        if !self.stand_in.is_null() {
            STAND_INS.with(|spare| spare.borrow_mut().push(self.stand_in));
        }
        Some(completion)
    }

    /// Any other error ends the job: it is not certain that MPI has let go of the buffers.
    #[cold]
    fn truncated(&self, code: c_int) -> Completion {
        let mut class = 0;
        // SAFETY: it only writes `class`.
        unsafe { ffi::MPI_Error_class(code, &mut class) };
        if self.room.is_none() || class != ffi::MPI_ERR_TRUNCATE as c_int {
            life::fail(ffi::check("MPI_Test", code).expect_err("the code is not zero"));
        }
        Completion::Longer
    }

    /// Withdraws a receive, unless a message has matched it. It still has to be tested.
    pub(super) fn cancel(&mut self) {
        if self.room.is_some() && !std::mem::replace(&mut self.cancelled, true) {
            // SAFETY: the request is live.
            unsafe { ffi::MPI_Cancel(&mut self.handle) };
        }
    }

    #[inline(always)]
    fn wait(&mut self, idle: &mut impl FnMut()) -> Completion {
        loop {
            match self.test() {
                Some(completion) => return completion,
                None => idle(),
            }
        }
    }
}

fn was_cancelled(status: &MPI_Status) -> bool {
    let mut flag = 0;
    // SAFETY: it only reads the status.
    unsafe { ffi::MPI_Test_cancelled(status, &mut flag) };
    flag != 0
}

/// Starts one call, runs `meanwhile`, and polls the call to its end, with `idle` between polls.
///
/// # Safety
///
/// The other ranks must do what [`MpiCall`] says of this call.
#[inline(always)]
pub(crate) unsafe fn run_one<R>(
    comm: &Comm,
    call: MpiCall<'_>,
    meanwhile: impl FnOnce() -> R,
    mut idle: impl FnMut(),
) -> (Completion, R) {
    life::shield(|| {
        // SAFETY: the call is complete before this returns, and a panic ends the process.
        let mut request = unsafe { Request::start(comm, call) };
        let result = meanwhile();
        (request.wait(&mut idle), result)
    })
}

/// As [`run_one`] for several calls, which start in order. Each receive must get all its bytes.
///
/// # Safety
///
/// As for [`run_one`].
pub(crate) unsafe fn run_all<'a>(
    comm: &Comm,
    calls: impl IntoIterator<Item = MpiCall<'a>>,
    meanwhile: impl FnOnce(),
    mut idle: impl FnMut(),
) {
    life::shield(|| {
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop());
        let mut list = spare.ok().flatten().unwrap_or_default();
        // SAFETY: all calls are complete before `'a` ends, and a panic ends the process.
        list.extend(calls.into_iter().map(|call| unsafe { Request::start(comm, call) }));
        meanwhile();
        for mut request in list.drain(..) {
            assert!(request.wait(&mut idle) == Completion::Done, "ranks disagree on a length");
        }
        // This fails only while the thread ends.
        let _ = SPARE.try_with(|spare| spare.borrow_mut().push(list));
    });
}

impl Comm {
    /// Sends `data` while `meanwhile` runs, and then polls with `idle` between.
    #[inline(always)]
    pub(crate) fn send<R>(
        &self,
        dest: usize,
        tag: usize,
        data: &[Byte],
        meanwhile: impl FnOnce() -> R,
        idle: impl FnMut(),
    ) -> R {
        let call = MpiCall::Send { dest, tag, data, synchronous: false };
        // SAFETY: a send asks nothing of other ranks.
        unsafe { run_one(self, call, meanwhile, idle).1 }
    }

    /// Receives a message of any length, and says how it fits `data`.
    pub(crate) fn receive(&self, source: usize, tag: usize, data: &mut [Byte]) -> Completion {
        let call = MpiCall::ReceiveGuarded { source, tag, data };
        // SAFETY: it is guarded.
        unsafe { run_one(self, call, || (), std::thread::yield_now).0 }
    }

    /// Receives one value. A message that is none gives a value of zeros.
    pub(crate) fn receive_one<T: Datatype>(&self, source: usize, tag: usize) -> T {
        let mut values = [bytes::blank()];
        let got = bytes::overwrite(&mut values, |data| Ok(self.receive(source, tag, data)));
        if got == Ok(Completion::Done) { values[0] } else { bytes::blank() }
    }
}
