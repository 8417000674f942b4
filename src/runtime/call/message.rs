//! Point-to-point calls on a communicator.

#![allow(unsafe_code)]

use std::cell::RefMut;
use std::ptr;

use super::Call;
use crate::profile::Path;
use crate::runtime::context::Address;
use crate::runtime::handle::{Handle, Operation};
use crate::runtime::message::{Contents, Endpoint, Found, SendMode};
use crate::runtime::wait::Need;
use crate::types::{Byte, Destination, Element, Elements, ElementsMut, Owned, Result, copy};

impl Call<'_> {
    /// Starts to send `data`.
    pub(crate) fn start_send(
        &self,
        to: Address,
        contents: &Contents,
        data: Owned,
        mode: SendMode,
    ) -> Result<Handle> {
        self.took_message_path(to, data.span().1);
        let index = self.endpoint().start_send(&self.comm.destination(to), contents, data, mode)?;
        let peer = to.rank.expect("one destination");
        Ok(self.handle(Operation::Message { index, peer, need: Need::Receiver(to.tag) }))
    }

    /// Sends `data` and returns true, if that is over at once. Otherwise it sends nothing.
    #[inline]
    pub(crate) fn send_at_once(&self, to: Address, contents: &Contents, data: &[Byte]) -> bool {
        self.took_message_path(to, data.len());
        self.endpoint().send_at_once(&self.comm.destination(to), contents, data)
    }

    /// Starts to send `data`, and needs no handle if that is over at once.
    ///
    /// # Safety
    ///
    /// `data` must stay valid and unchanged until the handle is complete.
    #[inline]
    pub(crate) unsafe fn start_send_borrowed(
        &self,
        to: Address,
        contents: &Contents,
        data: &[Byte],
        mode: SendMode,
    ) -> Result<Option<Handle>> {
        if mode == SendMode::Standard && self.send_at_once(to, contents, data) {
            return Ok(None);
        }
        // SAFETY: the caller vouches for the bytes, which are only sent.
        self.start_send(to, contents, unsafe { Owned::borrowed(data) }, mode).map(Some)
    }

    /// Sends while `meanwhile` runs, so that two ranks can send to each other with no copy.
    #[inline]
    pub(crate) fn send(
        &self,
        to: Address,
        buf: &Elements<'_>,
        mode: SendMode,
        meanwhile: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let data = buf.read_all()?;
        // SAFETY: the send is complete before this returns, and a panic in a call ends the process.
        let handle =
            unsafe { self.start_send_borrowed(to, &Contents::of_buffer(buf), &data, mode)? };
        let outcome = meanwhile();
        handle.map_or(Ok(()), |handle| self.finish(handle).1).and(outcome)
    }

    /// Starts to receive into `data`, from one rank and with one tag.
    #[inline]
    pub(crate) fn start_receive(&self, from: Address, room: &Contents, data: Owned) -> Handle {
        self.took_message_path(from, data.span().1);
        let index = self.endpoint().start_receive(&self.comm.source(from), room, data);
        let peer = from.rank.expect("one source");
        self.handle(Operation::Message { index, peer, need: Need::Sender(from.tag) })
    }

    /// Waits for an operation, and hands back its buffer and its outcome.
    pub(in crate::runtime) fn finish(&self, mut handle: Handle) -> (Owned, Result<()>) {
        handle.wait(self.signature.site);
        handle.complete()
    }

    /// The next message, if one has arrived. It stays to be received.
    pub(crate) fn try_probe(&self, from: Address) -> Option<Found> {
        self.endpoint().probe(&self.comm.source(from), 1)
    }

    pub(crate) fn probe(&self, from: Address) -> Found {
        let source = &self.comm.source(from);
        self.await_message(from, |tries| self.endpoint().probe(source, tries))
    }

    /// Receives a message with the type, the length and the shape of `out`.
    pub(crate) fn receive_into(&self, from: Address, out: &mut ElementsMut<'_>) -> Result<()> {
        let room = &Contents::of_buffer(out);
        out.fill(0..out.len(), |data| {
            self.receive_with(from, |found, sent| match sent {
                Some(sent) => found.fits(room, data.len()).map(|()| copy(data, sent)),
                None => self.receive_long(from.of(found), room, data),
            })
        })?;
        Ok(())
    }

    /// Receives any number of such elements into `out`.
    pub(crate) fn receive(
        &self,
        from: Address,
        element: Element,
        out: &mut dyn Destination,
    ) -> Result<Found> {
        self.receive_with(from, |found, sent| {
            let mut is_used_up = sent.is_some();
            let outcome = found.len_as(element).and_then(|len| {
                out.fill(&[len], &mut |data| {
                    is_used_up = true;
                    match sent {
                        Some(sent) => copy(data, sent),
                        None => {
                            self.receive_long(from.of(found), &Contents::of(element, len), data)?
                        }
                    }
                    Ok(())
                })
            });
            if !is_used_up {
                // A receive that it does not fit uses the message up.
                let _ = self.receive_long(from.of(found), &Contents::BYTES, &mut []);
            }
            if self.comm.settings.profile {
                self.comm.job.recorder.received.set(found.bytes);
            }
            outcome
        })
    }

    /// Waits for the next message, and gives it to `take`. If its data is here, `take` gets that too,
    /// and must then make no call. Otherwise the message stays to be received.
    #[inline]
    fn receive_with(
        &self,
        from: Address,
        mut take: impl FnMut(&Found, Option<&[Byte]>) -> Result<()>,
    ) -> Result<Found> {
        let source = &self.comm.source(from);
        let mut outcome = None;
        let take_short =
            &mut |found: &Found, data: &[Byte]| outcome = Some(take(found, Some(data)));
        let found =
            self.await_message(from, |tries| self.endpoint().take(source, tries, take_short));
        outcome.unwrap_or_else(|| take(&found, None)).map(|()| found)
    }

    #[inline]
    fn await_message(&self, from: Address, look: impl FnMut(u32) -> Option<Found>) -> Found {
        let found = self.wait_until(from.rank, Need::Sender(from.tag), look);
        self.blamed.set(Some(found.source()));
        self.took_message_path(from.of(&found), found.bytes);
        found
    }

    fn receive_long(&self, from: Address, room: &Contents, data: &mut [Byte]) -> Result<()> {
        // SAFETY: the receive is complete before this returns, and a panic in a call ends the process.
        let data = unsafe { Owned::borrowed(ptr::from_mut(data)) };
        self.finish(self.start_receive(from, room, data)).1
    }

    #[inline]
    fn endpoint(&self) -> RefMut<'_, Endpoint> {
        self.comm.job.endpoint.borrow_mut()
    }

    /// Notes for the profile which way a message of `bytes` takes, as long as its ring has room.
    #[inline]
    fn took_message_path(&self, address: Address, bytes: usize) {
        if self.comm.settings.profile
            && let Some(peer) = address.rank
            && peer != self.rank()
        {
            let has_a_ring =
                self.comm.is_near(peer) && self.comm.job.node().geometry.fits_a_ring(bytes);
            self.took(if has_a_ring { Path::Node } else { Path::Mpi });
        }
    }
}
