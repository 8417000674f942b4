//! Nonblocking messages on borrowed buffers.
//!
//! MPI keeps their addresses. That is sound because `Comm::scope` alone owns the list of messages,
//! and neither returns nor unwinds before all are over. The buffers outlive that call.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::{fmt, ptr};

use smallbox::{SmallBox, smallbox, space::S4};

use super::request::Handle;
use crate::api::{Comm, Tag};
use crate::base::{Result, name};
use crate::check::{Signature, Site};
use crate::data::buffer::{NonContiguous, NonContiguousMut};
use crate::data::{Buffer, BufferMut, Byte, Datatype, Elements, Owned, Scratch, buffer, bytes};
use crate::runtime::ShortMessage;
use crate::sys::{Action, life};

/// Starts messages on buffers that are borrowed until [`Comm::scope`] returns.
pub struct Scope<'env> {
    comm: Comm,
    short: RefCell<Vec<ShortMessage>>,
    started: RefCell<Vec<Started<'env>>>,
    /// Invariant, so that no shorter borrow passes for `'env`.
    buffers: PhantomData<&'env mut &'env ()>,
}

/// The scopes of this thread: how many are open, and a list for the next.
struct Scopes {
    open: Cell<usize>,
    spare: Cell<Vec<ShortMessage>>,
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

/// Gets the bytes that MPI has written to, and whether they are the whole message.
type Delivery<'env> = SmallBox<dyn FnMut(&mut [Byte], bool) -> Result<()> + 'env, S4>;

/// A message of `len` elements that is about to be started.
struct Start {
    site: Site,
    valid: Result<()>,
    action: Action,
    len: usize,
}

struct Started<'env> {
    handle: Handle,
    /// The packed elements of a view.
    _packed: Option<Scratch>,
    delivery: Option<Delivery<'env>>,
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
    /// A receive is withdrawn once its sender is found to wait for something else. A send cannot be
    /// withdrawn, so if its receiver waits for this rank instead, the job ends with the error.
    #[doc(alias = "MPI_Waitall")]
    #[inline]
    #[track_caller]
    pub fn scope<'env, X>(&self, work: impl FnOnce(&Scope<'env>) -> Result<X>) -> Result<X> {
        let site = Signature::new(name!("scope")).site;
        // This fails only while the thread ends.
        let open = |scopes: &Scopes| (scopes.open.update(|open| open + 1), scopes.spare.take()).1;
        let short = RefCell::new(SCOPES.try_with(open).unwrap_or_default());
        let mut scope =
            Scope { comm: self.clone(), short, started: RefCell::default(), buffers: PhantomData };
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
        let (site, len) = (Signature::new(name!("send")).site, buffer::len(buf));
        let (tag, valid) = self.comm.address("destination", dest, tag);
        let start = Start { site, valid, action: Action::Send { dest, tag }, len };
        match buf.lend() {
            // SAFETY: the bytes are borrowed for `'env`.
            Elements::Slice(values) => unsafe {
                self.start::<B::Element>(start, bytes::of(values))
            },
            Elements::NonContiguous(elements) => {
                let mut packed = start.scratch::<B::Element>()?;
                elements.pack(0, bytes::as_values(&mut packed, len));
                let data = &raw const *packed;
                // SAFETY: the bytes are the packed ones.
                unsafe { self.start_in_table::<B::Element>(start, data, Some(packed), None) }
            }
        }
    }

    /// Starts to receive a message that is exactly as long as `out`. Any other message makes the scope
    /// an error, and `out` may then hold a part of it. Not collective.
    ///
    /// In C: `MPI_Irecv`.
    #[doc(alias = "MPI_Irecv")]
    #[inline(always)]
    #[track_caller]
    pub fn receive_into<B>(&self, source: usize, tag: impl Tag, out: &'env mut B) -> Result<()>
    where
        B: BufferMut + ?Sized,
    {
        let (site, len) = (Signature::new(name!("receive_into")).site, buffer::len(out));
        let (tag, valid) = self.comm.address("source", source, tag);
        let start = Start { site, valid, action: Action::Receive { source, tag }, len };
        match out.lend_mut() {
            Elements::Slice(values) => {
                let size = size_of_val(values);
                let data = ptr::slice_from_raw_parts_mut(values.as_mut_ptr().cast(), size);
                let check = |data: &mut [Byte], _| bytes::make_valid::<B::Element>(data);
                // SAFETY: the bytes are borrowed uniquely for `'env`, and checked if they need it.
                unsafe {
                    match B::Element::LAYOUT.restricted {
                        true => self.start_in_table::<B::Element>(
                            start,
                            data,
                            None,
                            Some(smallbox!(check)),
                        ),
                        false => self.start::<B::Element>(start, data),
                    }
                }
            }
            Elements::NonContiguous(mut elements) => {
                let unpack: Delivery<'env> = smallbox!(move |data: &mut [Byte], is_whole| {
                    if is_whole {
                        bytes::make_valid::<B::Element>(data)?;
                        elements.unpack(0, bytes::as_values(data, len));
                    }
                    Ok(())
                });
                let mut packed = start.scratch::<B::Element>()?;
                let data = &raw mut *packed;
                // SAFETY: the bytes are the packed ones.
                unsafe {
                    self.start_in_table::<B::Element>(start, data, Some(packed), Some(unpack))
                }
            }
        }
    }

    /// # Safety
    ///
    /// `data` must hold the values, and be lent to the action for `'env`. For a receive, any bytes
    /// must be a `T`.
    #[inline(always)]
    unsafe fn start<T: Datatype>(&self, start: Start, data: *const [Byte]) -> Result<()> {
        let Comm { runtime, state } = &self.comm;
        let busy = runtime.enter()?;
        if start.valid.is_ok()
            && runtime.requests.borrow().is_short::<T>(state, start.action, start.len)
        {
            let open = &mut self.short.borrow_mut();
            // SAFETY: the scope sees the message to its end.
            unsafe { ShortMessage::start(state, start.site, start.action, data, open) };
            return Ok(());
        }
        drop(busy);
        // SAFETY: the caller vouches for the bytes.
        unsafe { self.start_in_table::<T>(start, data, None, None) }
    }

    /// # Safety
    ///
    /// `data` must hold the values, and be lent to the action for `'env` or lie in `packed`. If a
    /// receive can make the user's values invalid, `delivery` must repair them.
    #[inline(never)]
    unsafe fn start_in_table<T: Datatype>(
        &self,
        Start { site, valid, action, len }: Start,
        data: *const [Byte],
        packed: Option<Scratch>,
        delivery: Option<Delivery<'env>>,
    ) -> Result<()> {
        // SAFETY: the scope sees the message to its end, and keeps `packed` until then.
        let data = unsafe { Owned::borrowed(data) };
        let signature = Signature::new(site.name).at(site);
        let handle = self.comm.start_message::<T>(signature, valid, action, len, data)?;
        self.started.borrow_mut().push(Started { handle, _packed: packed, delivery });
        Ok(())
    }

    /// Sees all messages to their ends, after the closure has returned or failed with a `cause`.
    #[inline(always)]
    fn end(&mut self, site: Site, cause: Option<&dyn fmt::Display>) -> Result<()> {
        let Comm { runtime, state } = &self.comm;
        let (mut short, mut first) = (self.short.take(), Ok(()));
        let is_empty = short.is_empty() && self.started.get_mut().is_empty();
        let busy = runtime.enter().inspect_err(|why| {
            if !is_empty {
                life::fail(format_args!("{site} cannot end: {why}"));
            }
        });
        let is_alone = busy.is_ok() && cause.is_none() && runtime.requests.borrow().is_idle();
        while let Some(message) = short.last_mut() {
            if let Some(outcome) =
                message.poll(state, if is_alone { runtime.eager_polls() } else { 1 })
            {
                first = outcome.and(first);
                short.truncate(short.len() - 1);
                continue;
            }
            for message in short.drain(..) {
                let handle =
                    Handle { runtime, index: runtime.requests.borrow_mut().adopt(state, message) };
                self.started.get_mut().push(Started { handle, _packed: None, delivery: None });
            }
        }
        let _ = SCOPES
            .try_with(|scopes| (scopes.open.update(|open| open - 1), scopes.spare.set(short)));
        if self.started.get_mut().is_empty() {
            first
        } else {
            first.and(self.end_started(site, cause))
        }
    }

    fn end_started(&mut self, site: Site, cause: Option<&dyn fmt::Display>) -> Result<()> {
        let (runtime, started) = (self.comm.runtime, self.started.take());
        if let Some(cause) = cause {
            runtime.end_failed_scope(site, cause, started.iter().map(|it| it.handle.index));
        }
        let mut first = Ok(());
        for Started { handle, _packed, mut delivery } in started {
            let outcome = handle.finish(site, |data, outcome| {
                let is_whole = outcome.is_ok() && cause.is_none();
                let valid = delivery.as_mut().map_or(Ok(()), |it| it(data.bytes(), is_whole));
                outcome.and(valid.map_err(|error| error.at(site)))
            });
            first = first.and(outcome);
        }
        first
    }
}

impl Start {
    fn scratch<T: Datatype>(&self) -> Result<Scratch> {
        Scratch::try_of::<T>(self.len).map_err(|error| error.at(self.site))
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
