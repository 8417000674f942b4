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

use smallbox::space::S4;
use smallbox::{SmallBox, smallbox};

use super::request::finish;
use crate::api::{Comm, Tag};
use crate::exchange::{Signature, Site};
use crate::runtime::{Contents, Handle, Kind};
use crate::sys::life;
use crate::types::buffer::{NonContiguous, NonContiguousMut};
use crate::types::{
    Buffer, BufferMut, Byte, Datatype, Elements, Owned, Result, Scratch, bytes, name,
};

/// Starts messages on buffers that are borrowed until [`Comm::scope`] returns.
pub struct Scope<'env> {
    comm: Comm,
    started: RefCell<Vec<Started<'env>>>,
    /// Invariant, so that no shorter borrow passes for `'env`.
    buffers: PhantomData<&'env mut &'env ()>,
}

/// The scopes of this thread: how many are open, and a list for the next.
struct Scopes {
    open: Cell<usize>,
    spare: Cell<Vec<Started<'static>>>,
}

/// `process::exit` runs a thread's destructors, which may free the buffers.
impl Drop for Scopes {
    fn drop(&mut self) {
        if self.open.get() > 0 && !life::is_aborting() {
            life::fail("the process exits inside a scope: return from it first");
        }
    }
}

thread_local!(static SCOPES: Scopes = const { Scopes { open: Cell::new(0), spare: Cell::new(Vec::new()) } });

/// Gets the bytes that have been received, and whether they are the whole message.
type Delivery<'env> = SmallBox<dyn FnMut(&mut [Byte], bool) -> Result<()> + 'env, S4>;

struct Started<'env> {
    handle: Handle,
    /// The packed elements of a view.
    _packed: Option<Scratch>,
    delivery: Option<Delivery<'env>>,
}

/// An empty list in the memory of `old`, so that a repeated scope allocates nothing.
#[inline]
fn recycle<'new>(mut old: Vec<Started<'_>>) -> Vec<Started<'new>> {
    old.clear();
    old.into_iter().map(|_| unreachable!()).collect()
}

impl Comm {
    /// Runs `work`, which starts messages on borrowed buffers and may compute meanwhile. All messages
    /// are over when this returns. The error is that of `work`, or else of a message.
    /// Not collective.
    ///
    /// In C: `MPI_Waitall`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| { let compute = || ();
    /// let (peer, edge, mut ghosts) = (world.rank() ^ 1, vec![1.0; 100], vec![0.0; 100]);
    /// world.scope(|s| {
    ///     s.receive_into(peer, 0, &mut ghosts)?;
    ///     s.send(peer, 0, &edge)?;
    ///     compute();
    ///     Ok(())
    /// })?;
    /// # Ok(()) });
    /// ```
    ///
    /// If `work` fails or panics, its messages still get their chance, also with a peer that is busy.
    /// A receive is withdrawn once its sender is found to wait for something else. A send is not
    /// withdrawn, and can still be received afterwards.
    #[doc(alias = "MPI_Waitall")]
    #[inline]
    #[track_caller]
    pub fn scope<'env, X>(&self, work: impl FnOnce(&Scope<'env>) -> Result<X>) -> Result<X> {
        let site = Signature::new(name!("scope")).site;
        // This fails only while the thread ends.
        let spare = SCOPES.try_with(|scopes| {
            scopes.open.update(|open| open + 1);
            scopes.spare.take()
        });
        let started = RefCell::new(spare.unwrap_or_default());
        let mut scope = Scope { comm: self.clone(), started, buffers: PhantomData };
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(&scope)));
        let cause: Option<&dyn fmt::Display> = match &outcome {
            Ok(outcome) => outcome.as_ref().err().map(|error| error as _),
            Err(_) => Some(&"it has panicked"),
        };
        let ended = life::shield(|| scope.end(site, cause));
        outcome.unwrap_or_else(|panic| panic::resume_unwind(panic)).and_then(|x| ended.map(|()| x))
    }
}

impl<'env> Scope<'env> {
    /// Starts to send `buf` to `dest`. A view that is not contiguous is packed first. Not collective.
    ///
    /// In C: `MPI_Isend`.
    #[doc(alias = "MPI_Isend")]
    #[inline(always)]
    #[track_caller]
    pub fn send<B: Buffer + ?Sized>(&self, dest: usize, tag: impl Tag, buf: &'env B) -> Result<()> {
        let (signature, contents) =
            (Signature::new(name!("send")).buffer(buf), Contents::of_buffer(buf));
        let (to, valid) = self.comm.address("destination", dest, tag);
        self.comm.call(Kind::Message, signature, valid, |call| {
            let mut packed = None;
            let data = match buf.lend() {
                Elements::Slice(values) => bytes::of(values),
                Elements::NonContiguous(elements) => {
                    let packed = packed.insert(Scratch::try_of::<B::Element>(contents.len)?);
                    elements.pack(0, bytes::as_values(packed, contents.len));
                    packed
                }
            };
            // SAFETY: the bytes are borrowed for `'env`, or packed in memory that stays with the handle.
            if let Some(handle) = unsafe { call.start_send_borrowed(to, &contents, data)? } {
                self.started.borrow_mut().push(Started { handle, _packed: packed, delivery: None });
            }
            Ok(())
        })
    }

    /// Starts to receive a message that fits `out`, as [`Comm::receive_into`] does. Any other message
    /// makes the scope an error, and leaves `out` as it is. Not collective.
    ///
    /// In C: `MPI_Irecv`.
    #[doc(alias = "MPI_Irecv")]
    #[inline(always)]
    #[track_caller]
    pub fn receive_into<B>(&self, source: usize, tag: impl Tag, out: &'env mut B) -> Result<()>
    where
        B: BufferMut + ?Sized,
    {
        let (signature, room) =
            (Signature::new(name!("receive_into")).buffer(out), Contents::of_buffer(out));
        let (from, valid) = self.comm.address("source", source, tag);
        self.comm.call(Kind::Message, signature, valid, |call| {
            let (mut packed, mut delivery) = (None, None::<Delivery<'env>>);
            let data = match out.lend_mut() {
                Elements::Slice(values) => {
                    if B::Element::LAYOUT.restricted {
                        let check = |data: &mut [Byte], _| bytes::make_valid::<B::Element>(data);
                        delivery = Some(smallbox!(check));
                    }
                    let size = size_of_val(values);
                    ptr::slice_from_raw_parts_mut(values.as_mut_ptr().cast(), size)
                }
                Elements::NonContiguous(mut elements) => {
                    delivery = Some(smallbox!(move |data: &mut [Byte], is_whole| {
                        if is_whole {
                            bytes::make_valid::<B::Element>(data)?;
                            elements.unpack(0, bytes::as_values(data, elements.count()));
                        }
                        Ok(())
                    }));
                    &raw mut **packed.insert(Scratch::try_of::<B::Element>(room.len)?)
                }
            };
            // SAFETY: the bytes are borrowed uniquely for `'env`, or lie in memory that stays with the
            // handle. The delivery repairs any value that the message makes invalid.
            let handle = call.start_receive(from, &room, unsafe { Owned::borrowed(data) });
            self.started.borrow_mut().push(Started { handle, _packed: packed, delivery });
            Ok(())
        })
    }

    /// Sees all messages to their ends, after the closure has returned or failed with a `cause`.
    fn end(&mut self, site: Site, cause: Option<&dyn fmt::Display>) -> Result<()> {
        let (mut started, mut first) = (self.started.take(), Ok(()));
        let _busy = self.comm.runtime.enter().inspect_err(|why| {
            if !started.is_empty() {
                life::fail(format_args!("{site} cannot end: {why}"));
            }
        });
        let failure = cause.map(|cause| (cause, Instant::now()));
        for Started { handle, delivery, .. } in &mut started {
            if let Some((cause, since)) = failure {
                handle.wait_after_a_failure(site, cause, since);
            }
            let (mut data, outcome) = finish(handle, site);
            let is_whole = outcome.is_ok() && cause.is_none();
            let valid = delivery.as_mut().map_or(Ok(()), |deliver| deliver(data.bytes(), is_whole));
            first = first.and(outcome).and(valid.map_err(|error| error.at(site)));
        }
        let _ = SCOPES.try_with(|scopes| {
            scopes.open.update(|open| open - 1);
            scopes.spare.set(recycle(started));
        });
        first
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
