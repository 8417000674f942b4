//! Nonblocking messages on borrowed buffers.
//!
//! The endpoint keeps their addresses. That is sound because `Comm::scope` alone owns the list of messages,
//! and neither returns nor unwinds before all are over. The buffers outlive that call.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::time::Instant;
use std::{fmt, ptr};

use super::request::finish;
use crate::api::{Comm, Tag};
use crate::exchange::{Signature, Site, site};
use crate::runtime::{Contents, Handle, SendMode};
use crate::sys::life;
use crate::types::{
    Buffer, BufferMut, Edit, Elements, ElementsMut, Owned, Packed, Result, Scratch, Spare,
};

/// Starts messages on buffers that are borrowed until [`Comm::scope`] returns.
pub struct Scope<'env> {
    comm: Comm,
    started: RefCell<Spare<Started<'env>>>,
    /// Invariant, so that no shorter borrow passes for `'env`.
    buffers: PhantomData<&'env mut &'env ()>,
}

/// Counts the scopes that are open on this thread.
struct OpenScopes(Cell<usize>);

/// `process::exit` runs a thread's destructors, which may free the buffers.
impl Drop for OpenScopes {
    fn drop(&mut self) {
        if self.0.get() > 0 && !life::is_aborting() {
            life::fail("the process exits inside a scope: return from it first");
        }
    }
}

thread_local!(static OPEN: OpenScopes = const { OpenScopes(Cell::new(0)) });

struct Started<'env> {
    handle: Handle,
    /// The packed elements of a view that is sent.
    _copy: Option<Scratch>,
    /// Where a message arrives.
    room: Option<Edit<'env>>,
}

/// # Scopes
///
/// Nonblocking messages on buffers that are only borrowed.
impl Comm {
    /// Runs `work`, which starts messages on borrowed buffers and may compute meanwhile. All messages
    /// are over when this returns. Not collective.
    ///
    /// In C: `MPI_Waitall`.
    ///
    /// If `work` fails or panics, its messages still get their chance, also with a peer that is busy.
    /// A receive is withdrawn once its sender is found to wait for something else. A send is not
    /// withdrawn, and can still be received afterwards.
    ///
    /// # Errors
    ///
    /// The error of `work`, or else that of the first message that failed:
    /// [`Data`](crate::ErrorKind::Data) if it does not fit its buffer. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let (edge, mut ghosts) = ([rank; 100], [0_usize; 100]);
    /// world.scope(|s| {
    ///     s.receive_into(previous, 0, &mut ghosts)?;
    ///     s.send(next, 0, &edge)
    /// })?;
    /// assert_eq!(ghosts, [previous; 100]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Waitall")]
    #[track_caller]
    pub fn scope<'env, X>(&self, work: impl FnOnce(&Scope<'env>) -> Result<X>) -> Result<X> {
        let site = site!("scope");
        // This fails only while the thread ends.
        let _ = OPEN.try_with(|open| open.0.update(|count| count + 1));
        let mut scope =
            Scope { comm: self.clone(), started: RefCell::default(), buffers: PhantomData };
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(&scope)));
        let cause: Option<&dyn fmt::Display> = match &outcome {
            Ok(outcome) => outcome.as_ref().err().map(|error| error as _),
            Err(_) => Some(&"it has panicked"),
        };
        let ended = scope.end(site, cause);
        outcome.unwrap_or_else(|panic| panic::resume_unwind(panic)).and_then(|x| ended.map(|()| x))
    }
}

impl<'env> Scope<'env> {
    /// Starts to send `buf` to `dest`. A view that is not contiguous is packed first. Not collective.
    ///
    /// In C: `MPI_Isend`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let edge = [rank; 100];
    /// let received = world.scope(|s| {
    ///     s.send(next, 0, &edge)?;
    ///     world.receive::<usize>(previous, 0)
    /// })?;
    /// assert_eq!(received, [previous; 100]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Isend")]
    #[track_caller]
    pub fn send<B: Buffer + ?Sized>(&self, dest: usize, tag: impl Tag, buf: &'env B) -> Result<()> {
        self.start_send(site!("send"), dest, tag.widen(), buf.lend())
    }

    /// Starts to receive a message that fits `out`, as [`Comm::receive_into`] does. Not collective.
    ///
    /// In C: `MPI_Irecv`.
    ///
    /// # Errors
    ///
    /// Any other message makes the scope return [`Data`](crate::ErrorKind::Data), and leaves `out` as
    /// it is. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let mut ghosts = [0_usize; 100];
    /// world.scope(|s| {
    ///     s.receive_into(previous, 0, &mut ghosts)?;
    ///     world.send(next, 0, &[rank; 100])
    /// })?;
    /// assert_eq!(ghosts, [previous; 100]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Irecv")]
    #[track_caller]
    pub fn receive_into<B>(&self, source: usize, tag: impl Tag, out: &'env mut B) -> Result<()>
    where
        B: BufferMut + ?Sized,
    {
        self.start_receive(site!("receive_into"), source, tag.widen(), out.lend_mut())
    }

    fn start_send(
        &self,
        site: Site,
        dest: usize,
        tag: Option<i128>,
        buf: Elements<'env>,
    ) -> Result<()> {
        self.comm.message(Signature::new(site).part(&buf), |call| {
            let to = call.address("destination", dest, tag)?;
            let data = buf.read_all()?;
            // SAFETY: the bytes are borrowed for `'env`, or packed in memory that stays with the handle.
            let started = unsafe {
                call.start_send_borrowed(to, &Contents::of_buffer(&buf), &data, SendMode::Standard)?
            };
            if let Some(handle) = started {
                let _copy = if let Packed::Copied(copy) = data { Some(copy) } else { None };
                self.started.borrow_mut().push(Started { handle, _copy, room: None });
            }
            Ok(())
        })
    }

    fn start_receive(
        &self,
        site: Site,
        source: usize,
        tag: Option<i128>,
        out: ElementsMut<'env>,
    ) -> Result<()> {
        self.comm.message(Signature::new(site).part(&out), |call| {
            let from = call.address("source", source, tag)?;
            let contents = Contents::of_buffer(&out);
            let mut room = out.into_room(0..contents.len)?;
            // SAFETY: the bytes are borrowed uniquely for `'env`, or lie in memory that stays with the
            // handle. `room` is not used again until the message is over.
            let handle = call.start_receive(from, &contents, unsafe {
                Owned::borrowed(ptr::from_mut(&mut *room))
            });
            self.started.borrow_mut().push(Started { handle, _copy: None, room: Some(room) });
            Ok(())
        })
    }

    /// Sees all messages to their ends, after the closure has returned or failed with a `cause`.
    fn end(&mut self, site: Site, cause: Option<&dyn fmt::Display>) -> Result<()> {
        let started = self.started.get_mut();
        let _busy = self.comm.runtime.enter().inspect_err(|why| {
            if !started.is_empty() {
                life::fail(format_args!("{site} cannot end: {why}"));
            }
        });
        let failure = cause.map(|cause| (cause, Instant::now()));
        let mut first = Ok(());
        life::shield(|| {
            for Started { handle, room, .. } in started.iter_mut() {
                if let Some((cause, since)) = failure {
                    handle.wait_after_a_failure(site, cause, since);
                }
                let mut outcome = finish(handle, site).1;
                if let Some(room) = room.take().filter(|_| outcome.is_ok() && cause.is_none()) {
                    outcome = room.store().map_err(|error| error.at(site));
                }
                if first.is_ok() {
                    first = outcome;
                }
            }
        });
        let _ = OPEN.try_with(|open| open.0.update(|count| count - 1));
        first
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
