//! Point-to-point calls on a communicator.
#![allow(unsafe_code)]

use std::time::Instant;

use super::Call;
use crate::profile::Path;
use crate::runtime::message::{Contents, Found, SendMode};
use crate::runtime::{Address, Handle, Need};
use crate::types::{Byte, Datatype, Owned, Result, bytes, copy};

impl Call<'_> {
    /// Starts to send `data`.
    #[inline]
    pub(crate) fn start_send(
        &self,
        to: Address,
        contents: &Contents,
        data: Owned,
        mode: SendMode,
    ) -> Result<Handle> {
        self.took_message_path(to, data.span().1);
        let destination = &self.comm.destination(to);
        let index = self.endpoint().start_send(destination, contents, data, mode)?;
        Ok(self.handle(index, to.rank.expect("one destination"), Need::Receiver(to.tag)))
    }

    /// Sends `data` and returns true, if that is over at once. Otherwise it sends nothing.
    #[inline(always)]
    pub(crate) fn send_at_once(&self, to: Address, contents: &Contents, data: &[Byte]) -> bool {
        self.took_message_path(to, data.len());
        self.endpoint().send_at_once(&self.comm.destination(to), contents, data)
    }

    /// Starts to send `data`, and needs no handle if that is over at once.
    ///
    /// # Safety
    ///
    /// `data` must stay valid and unchanged until the handle is complete.
    #[inline(always)]
    pub(crate) unsafe fn start_send_borrowed(
        &self,
        to: Address,
        contents: &Contents,
        data: &[Byte],
    ) -> Result<Option<Handle>> {
        if self.send_at_once(to, contents, data) {
            return Ok(None);
        }
        // SAFETY: the caller vouches for the bytes, which are only sent.
        let data = unsafe { Owned::borrowed(data) };
        self.start_send(to, contents, data, SendMode::Standard).map(Some)
    }

    /// Starts to receive into `data`, from one rank and with one tag.
    #[inline]
    pub(crate) fn start_receive(&self, from: Address, room: &Contents, data: Owned) -> Handle {
        self.took_message_path(from, data.span().1);
        let index = self.endpoint().start_receive(&self.comm.source(from), room, data);
        self.handle(index, from.rank.expect("one source"), Need::Sender(from.tag))
    }

    /// Waits for an operation, and hands back its buffer and its outcome.
    #[inline]
    pub(in crate::runtime) fn finish(&self, mut handle: Handle) -> (Owned, Result<()>) {
        handle.wait(self.signature.site);
        handle.complete()
    }

    /// Sends while `meanwhile` runs, so that two ranks can send to each other with no copy.
    #[inline(always)]
    pub(crate) fn send<R>(
        &self,
        to: Address,
        contents: &Contents,
        data: &[Byte],
        meanwhile: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        // SAFETY: the send is complete before this returns, and a panic in a call ends the process.
        let handle = unsafe { self.start_send_borrowed(to, contents, data)? };
        let result = meanwhile();
        handle.map_or(Ok(()), |handle| self.finish(handle).1).and(result)
    }

    /// Sends, and returns once the receiver has begun to receive.
    pub(crate) fn send_synchronous(
        &self,
        to: Address,
        contents: &Contents,
        data: &[Byte],
    ) -> Result<()> {
        // SAFETY: the send is complete before this returns, and a panic in a call ends the process.
        let data = unsafe { Owned::borrowed(data) };
        self.finish(self.start_send(to, contents, data, SendMode::Synchronous)?).1
    }

    /// The next message, if one has arrived. It stays to be received.
    pub(crate) fn try_probe(&self, from: Address) -> Option<Found> {
        self.endpoint().probe(&self.comm.source(from), 1)
    }

    pub(crate) fn probe(&self, from: Address) -> Found {
        let source = &self.comm.source(from);
        self.await_message(from, |tries| self.endpoint().probe(source, tries))
    }

    /// Waits until `look`, which gets a number of tries, has found a message.
    #[inline(always)]
    fn await_message(&self, from: Address, mut look: impl FnMut(u32) -> Option<Found>) -> Found {
        let start = self.comm.settings.profile.then(Instant::now);
        let found = look(self.runtime.spins()).unwrap_or_else(|| {
            let mut wait = self.wait_for(from.rank, Need::Sender(from.tag));
            loop {
                wait.pause();
                if let Some(found) = look(self.runtime.spins_between_pauses()) {
                    break found;
                }
            }
        });
        if start.is_some() {
            self.has_waited(start, found.header.key.source as usize);
            self.took_message_path(from.of(&found), found.bytes);
        }
        found
    }

    /// Waits for the next message. If its data is here, it is used up and `take` gives the outcome.
    #[inline(always)]
    fn take_if_short(
        &self,
        from: Address,
        mut take: impl FnMut(&Found, &[Byte]) -> Result<()>,
    ) -> (Found, Option<Result<()>>) {
        let (source, mut outcome) = (&self.comm.source(from), None);
        let take = &mut |found: &Found, data: &[Byte]| outcome = Some(take(found, data));
        (self.await_message(from, |tries| self.endpoint().take(source, tries, take)), outcome)
    }

    /// Receives a message that is exactly what `data` has `room` for.
    #[inline]
    pub(crate) fn receive_exact(
        &self,
        from: Address,
        room: &Contents,
        data: &mut [Byte],
    ) -> Result<()> {
        let (found, outcome) = self.take_if_short(from, |found, sent| {
            found.fits(room, data.len()).map(|()| copy(data, sent))
        });
        outcome.unwrap_or_else(|| self.receive_long(from.of(&found), room, data))
    }

    /// Receives a message of any length into `values`.
    pub(crate) fn receive<T: Datatype>(&self, from: Address, values: &mut Vec<T>) -> Result<Found> {
        let make_room = |values: &mut Vec<T>, found: &Found| {
            let len = found.len_as::<T>()?;
            values.clear();
            values.try_reserve_exact(len).map(|()| len).map_err(|_| bytes::no_memory::<T>(len))
        };
        let (found, outcome) = self.take_if_short(from, |found, sent| {
            let len = make_room(values, found)?;
            // SAFETY: `copy` sets all bytes.
            unsafe {
                bytes::refill(values, len, |room| {
                    copy(room, sent);
                    Ok(())
                })
            }
        });
        if self.comm.settings.profile {
            self.comm.job.recorder.received.set(found.bytes);
        }
        let from = from.of(&found);
        let receive_long = || {
            // A receive that it does not fit uses the message up.
            let len = make_room(values, &found)
                .inspect_err(|_| _ = self.receive_long(from, &Contents::BYTES, &mut []))?;
            let room = &Contents::of::<T>(len);
            // SAFETY: a receive fails unless it gets all of its bytes.
            unsafe { bytes::refill(values, len, |data| self.receive_long(from, room, data)) }
        };
        outcome.unwrap_or_else(receive_long).map(|()| found)
    }

    fn receive_long(&self, from: Address, room: &Contents, data: &mut [Byte]) -> Result<()> {
        // SAFETY: the receive is complete before this returns, and a panic in a call ends the process.
        let data = unsafe { Owned::borrowed(std::ptr::from_mut(data)) };
        self.finish(self.start_receive(from, room, data)).1
    }

    /// Notes for the profile which way a message of `bytes` takes, as long as its ring has room.
    #[inline(always)]
    fn took_message_path(&self, address: Address, bytes: usize) {
        let comm = self.comm;
        if let (true, Some(peer)) = (comm.settings.profile, address.rank) {
            let hosts = &comm.hosts.of_rank;
            let is_near = comm.route.host().is_some() && hosts.at(peer) == hosts.at(comm.raw.rank);
            self.took(match comm.job.node {
                _ if peer == comm.raw.rank => Path::Local,
                Some(node) if is_near && node.geometry.fits_a_ring(bytes) => Path::Node,
                _ => Path::Mpi,
            });
        }
    }
}
