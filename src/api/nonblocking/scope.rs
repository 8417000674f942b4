//! Nonblocking messages on borrowed buffers.
//!
//! MPI keeps their addresses. That is sound because `Comm::scope` alone owns the list of messages,
//! and neither returns nor unwinds before all are over. The buffers outlive that call.
#![allow(unsafe_code)]

use std::cell::RefCell;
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
use crate::sys::{Action, life};

/// Starts messages on buffers that are borrowed until [`Comm::scope`] returns.
pub struct Scope<'env> {
    comm: Comm,
    started: RefCell<Vec<Started<'env>>>,
    /// Invariant, so that no shorter borrow passes for `'env`.
    buffers: PhantomData<&'env mut &'env ()>,
}

/// Gets the bytes that MPI has written to, and whether they are the whole message.
type Delivery<'env> = SmallBox<dyn FnMut(&mut [Byte], bool) -> Result<()> + 'env, S4>;

struct Started<'env> {
    handle: Handle,
    /// The packed elements of a view.
    _packed: Option<Scratch>,
    delivery: Option<Delivery<'env>>,
}

impl Comm {
    /// Runs `work`, which starts messages on borrowed buffers and may compute meanwhile. All messages
    /// are over when this returns. The error is that of `work`, or of the first message that has one.
    /// Not collective.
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
    #[track_caller]
    pub fn scope<'env, X>(&self, work: impl FnOnce(&Scope<'env>) -> Result<X>) -> Result<X> {
        let site = Signature::new(name!("scope")).site;
        let scope = Scope { comm: self.clone(), started: RefCell::default(), buffers: PhantomData };
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(&scope)));
        let ended = life::shield(|| match &outcome {
            Ok(Ok(_)) => scope.end(site, None),
            Ok(Err(error)) => scope.end(site, Some(&error.to_string())),
            Err(_) => scope.end(site, Some("it has panicked")),
        });
        outcome.unwrap_or_else(|panic| panic::resume_unwind(panic)).and_then(|x| ended.map(|()| x))
    }
}

impl<'env> Scope<'env> {
    /// Starts to send `buf` to `dest`. A view that is not contiguous is packed first. Not collective.
    #[inline]
    #[track_caller]
    pub fn send<B: Buffer + ?Sized>(&self, dest: usize, tag: impl Tag, buf: &'env B) -> Result<()> {
        let (signature, len) = (Signature::new(name!("send")), buffer::len(buf));
        let (tag, valid) = self.comm.address("destination", dest, tag);
        let mut packed = None;
        let data: *const [Byte] = match buf.lend() {
            Elements::Slice(values) => bytes::of(values),
            Elements::NonContiguous(elements) => {
                let packed = packed.insert(scratch::<B::Element>(len, signature.site)?);
                elements.pack(0, bytes::as_values(packed, len));
                &raw const **packed
            }
        };
        // SAFETY: the bytes are only sent. They are borrowed for `'env`, or kept in the list.
        let (data, action) = (unsafe { Owned::borrowed(data) }, Action::Send { dest, tag });
        let handle = self.comm.start_message::<B::Element>(signature, valid, action, len, data)?;
        self.started.borrow_mut().push(Started { handle, _packed: packed, delivery: None });
        Ok(())
    }

    /// Starts to receive a message that is exactly as long as `out`. Any other message makes the scope
    /// an error, and `out` may then hold a part of it. Not collective.
    #[inline]
    #[track_caller]
    pub fn receive_into<B>(&self, source: usize, tag: impl Tag, out: &'env mut B) -> Result<()>
    where
        B: BufferMut + ?Sized,
    {
        let (signature, len) = (Signature::new(name!("receive_into")), buffer::len(out));
        let (tag, valid) = self.comm.address("source", source, tag);
        let (mut packed, mut delivery) = (None, None::<Delivery<'env>>);
        let data: *mut [Byte] = match out.lend_mut() {
            Elements::Slice(values) => {
                if B::Element::LAYOUT.restricted {
                    delivery = Some(smallbox!(|data: &mut [Byte], _| {
                        bytes::make_valid::<B::Element>(data)
                    }));
                }
                let size = size_of_val(values);
                ptr::slice_from_raw_parts_mut(values.as_mut_ptr().cast(), size)
            }
            Elements::NonContiguous(mut elements) => {
                delivery = Some(smallbox!(move |data: &mut [Byte], is_whole| {
                    if is_whole {
                        bytes::make_valid::<B::Element>(data)?;
                        elements.unpack(0, bytes::as_values(data, len));
                    }
                    Ok(())
                }));
                &raw mut **packed.insert(scratch::<B::Element>(len, signature.site)?)
            }
        };
        // SAFETY: the bytes are borrowed uniquely for `'env`, or kept in the list. The delivery makes
        // them values again before that borrow ends.
        let (data, action) = (unsafe { Owned::borrowed(data) }, Action::Receive { source, tag });
        let handle = self.comm.start_message::<B::Element>(signature, valid, action, len, data)?;
        self.started.borrow_mut().push(Started { handle, _packed: packed, delivery });
        Ok(())
    }

    /// Sees all messages to their ends, after the closure has returned or failed with a `cause`.
    fn end(self, site: Site, cause: Option<&str>) -> Result<()> {
        let (runtime, started) = (self.comm.runtime, self.started.into_inner());
        if started.is_empty() {
            return Ok(());
        }
        let _busy = runtime
            .enter()
            .unwrap_or_else(|why| life::fail(format_args!("{site} cannot end: {why}")));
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

fn scratch<T: Datatype>(len: usize, site: Site) -> Result<Scratch> {
    Scratch::reserve::<T>(len).map(|()| Scratch::of::<T>(len)).map_err(|error| error.at(site))
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
