//! Point-to-point calls. A plain blocking message goes straight to MPI if no earlier one is held
//! back. All others are operations in the request table.
#![allow(unsafe_code)]

use std::time::Instant;

use super::Call;
use crate::base::{Result, require};
use crate::data::{Byte, Datatype, Owned, Scratch, bytes};
use crate::profile::Path;
use crate::runtime::request::{ANY_TAG, Arrival, Message, misfit};
use crate::runtime::{Awaited, Collective, Need, Operation, Wait};
use crate::sys::{self, Action, BoxedKernel, Completion, MpiCall, library};

/// Below this many bytes, a guarded receive costs less than a probe does.
const SHORT: usize = 4000;
/// A message of so many bytes is all here once a probe finds it, so its receive need not be polled.
const ARRIVES_WHOLE: usize = 128;
/// The requests in MPI's hands from which a send is refused, and to which they must then fall.
const TOO_MANY_REQUESTS: [usize; 2] = [220_000, 200_000];

impl Call<'_> {
    /// Runs an operation on `data` to its end.
    pub(super) fn run_operation(&self, operation: Operation, data: Owned) -> Result<()> {
        let index = self.start(operation, data);
        self.complete(index)
    }

    pub(in crate::runtime) fn start(&self, operation: Operation, data: Owned) -> usize {
        let mut table = self.runtime.requests.borrow_mut();
        table.start(self.comm, self.signature.site, operation, data, None)
    }

    /// Starts a collective on `data`, and returns its index in the request table.
    #[inline(always)]
    pub(crate) fn start_collective(
        &self,
        mut collective: Collective,
        mut data: Owned,
        kernel: Option<BoxedKernel>,
    ) -> usize {
        self.took(Path::Mpi);
        let mut table = self.runtime.requests.borrow_mut();
        if !table.holds_back() && !table.eager {
            collective.begin(self.comm, data.bytes(), kernel.as_deref());
        }
        table.start(self.comm, self.signature.site, Operation::Collective(collective), data, kernel)
    }

    fn complete(&self, index: usize) -> Result<()> {
        self.runtime.wait_for_one(self.signature.site, 1, |_| index);
        self.runtime.requests.borrow_mut().complete(index).1
    }

    /// Starts to send or to receive `data`, which holds `len` values of `T`. Returns the index in the
    /// request table.
    pub(crate) fn start_message<T: Datatype>(
        &self,
        action: Action,
        len: usize,
        data: Owned,
    ) -> Result<usize> {
        self.took(Path::Mpi);
        let mut message = Message::new::<T>(self.comm, action, len);
        if let Action::Send { dest, .. } = action {
            if library::loaded().has_few_requests() && sys::active_requests() > TOO_MANY_REQUESTS[0]
            {
                self.runtime.requests.borrow_mut().under_way().for_each(drop);
                let count = sys::active_requests();
                require!(
                    count < TOO_MANY_REQUESTS[1],
                    "{count} requests are under way, and this MPI has no more: wait for some"
                )?;
            }
            if dest == self.comm.raw.rank {
                self.send_copy::<T>(action, len, data.read())?;
                message = message.copied();
            }
        }
        Ok(self.start(Operation::Message(message), data))
    }

    /// Sends a copy of `values`. Libraries differ in whether a send to this rank waits for its
    /// receive, and with this none does.
    #[cold]
    fn send_copy<T: Datatype>(&self, action: Action, len: usize, values: &[Byte]) -> Result<()> {
        Scratch::reserve::<T>(len)?;
        let mut copy = Scratch::new(values.len());
        copy.copy_from_slice(values);
        // SAFETY: the table keeps the copy, and drops the buffer first.
        let data = unsafe { Owned::borrowed(&raw const *copy) };
        let message = Message::new::<T>(self.comm, action, len);
        let index = self.start(Operation::Message(message), data);
        self.runtime.requests.borrow_mut().release_with(index, copy);
        Ok(())
    }

    fn is_plain<T>(&self) -> bool {
        !self.comm.frames::<T>() && !self.runtime.requests.borrow().holds_back()
    }

    /// Sends while `meanwhile` runs, so that two ranks can send to each other.
    #[inline(always)]
    pub(crate) fn send<T: Datatype, R>(
        &self,
        dest: usize,
        tag: usize,
        values: &[T],
        meanwhile: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        self.took(Path::Mpi);
        let (data, action) = (bytes::of(values), Action::Send { dest, tag });
        if dest == self.comm.raw.rank {
            return self.send_copy::<T>(action, values.len(), data).and_then(|()| meanwhile());
        }
        if self.is_plain::<T>() {
            let mut wait = self.wait_for(dest, Need::Receiver(tag));
            let count = || (self.comm.count_message(dest, tag, [1, 0]), meanwhile()).1;
            return self.comm.raw.send(dest, tag, data, count, || wait.idle());
        }
        let message = Operation::Message(Message::new::<T>(self.comm, action, values.len()));
        // SAFETY: the send is complete before this returns, and a panic in a call ends the process.
        let index = self.start(message, unsafe { Owned::borrowed(data) });
        let result = meanwhile();
        self.complete(index).and(result)
    }

    /// Sends, and returns once `dest` has begun to receive.
    pub(crate) fn send_synchronous<T: Datatype>(
        &self,
        dest: usize,
        tag: usize,
        values: &[T],
    ) -> Result<()> {
        self.took(Path::Mpi);
        let message = Message::new::<T>(self.comm, Action::Send { dest, tag }, values.len());
        // SAFETY: the send is complete before this returns, and a panic in a call ends the process.
        let data = unsafe { Owned::borrowed(bytes::of(values)) };
        self.run_operation(Operation::Message(message.synchronous()), data)
    }

    /// The next message from `source`, or from any rank, if one has arrived. It stays to be received.
    pub(crate) fn try_probe<T>(&self, source: Option<usize>, tag: usize) -> Option<Arrival> {
        self.took(Path::Mpi);
        self.runtime.requests.borrow_mut().probe(self.comm, source, tag, self.comm.frames::<T>())
    }

    pub(crate) fn probe<T>(&self, source: Option<usize>, tag: usize) -> Arrival {
        let (comm, start) = (self.comm, self.comm.settings.profile.then(Instant::now));
        let senders = source.map_or(comm.raw.size, |_| 1);
        let mut wait = Wait::new(self.runtime, self.signature.site, senders, |at| {
            let peer = source.unwrap_or((comm.raw.rank + 1 + at) % senders);
            Some(Awaited { comm: comm.clone(), peer, need: Need::Sender(tag) })
        });
        loop {
            if let Some(arrival) = self.try_probe::<T>(source, tag) {
                if let Some(start) = start {
                    self.waited.set((start.elapsed(), Some(arrival.source)));
                }
                return arrival;
            }
            wait.idle();
        }
    }

    /// Receives a message of any length into `values`. Returns its sender and its tag.
    pub(crate) fn receive<T: Datatype>(
        &self,
        source: Option<usize>,
        tag: usize,
        values: &mut Vec<T>,
    ) -> Result<(usize, usize)> {
        let arrival = self.probe::<T>(source, tag);
        let Arrival { source, tag, .. } = arrival;
        if self.comm.settings.profile {
            self.comm.job.recorder.received.set(arrival.bytes);
        }
        let room = arrival.len::<T>().and_then(|len| {
            values.clear();
            values.try_reserve_exact(len).map(|()| len).map_err(|_| bytes::no_memory::<T>(len))
        });
        match room {
            // SAFETY: a receive fails unless it gets all of its bytes.
            Ok(len) => unsafe {
                bytes::refill(values, len, |data| self.take::<T>(&arrival, len, data))
            },
            Err(error) => {
                let message = Message::new::<T>(self.comm, Action::Receive { source, tag }, 0);
                self.run_operation(Operation::Message(message.refused(error)), Owned::default())
            }
        }
        .map(|()| (source, tag))
    }

    /// Receives a message of exactly `len` elements of `T` into `data`.
    #[inline(always)]
    pub(crate) fn receive_exact<T: Datatype>(
        &self,
        source: usize,
        tag: usize,
        len: usize,
        data: &mut [Byte],
    ) -> Result<()> {
        let comm = self.comm;
        let probes = library::loaded().should_probe(data.len(), SHORT) || comm.settings.profile;
        if probes || tag == ANY_TAG || !self.is_plain::<T>() || !comm.probed.borrow().is_empty() {
            return self.take::<T>(&self.probe::<T>(Some(source), tag), len, data);
        }
        self.took(Path::Mpi);
        let (room, call) = (data.len(), MpiCall::ReceiveGuarded { source, tag, data });
        // SAFETY: it is guarded.
        unsafe { self.receive_plain(source, tag, room, call) }
    }

    /// Receives the message that a probe has just found.
    fn take<T: Datatype>(&self, arrival: &Arrival, len: usize, data: &mut [Byte]) -> Result<()> {
        let Arrival { source, tag, .. } = *arrival;
        if arrival.header.is_none()
            && arrival.bytes == data.len()
            && len * size_of::<T>().max(1) == data.len()
        {
            let (room, call) = (data.len(), MpiCall::Receive { source, tag, data });
            // SAFETY: the probe has given its length, and no receive has been posted since.
            return unsafe {
                if room <= ARRIVES_WHOLE {
                    self.comm.raw.run(call).map(|()| self.comm.count_message(source, tag, [0, 1]))
                } else {
                    self.receive_plain(source, tag, room, call)
                }
            };
        }
        let message = Message::new::<T>(self.comm, Action::Receive { source, tag }, len);
        // SAFETY: the receive is complete before this returns, and a panic in a call ends the process.
        self.run_operation(Operation::Message(message), unsafe {
            Owned::borrowed(std::ptr::from_mut(data))
        })
    }

    /// # Safety
    ///
    /// As for [`sys::run_one`].
    #[inline(always)]
    unsafe fn receive_plain(
        &self,
        source: usize,
        tag: usize,
        room: usize,
        call: MpiCall<'_>,
    ) -> Result<()> {
        let mut wait = self.wait_for(source, Need::Sender(tag));
        // SAFETY: the caller vouches for the call.
        let (completion, ()) = unsafe { sys::run_one(&self.comm.raw, call, || (), || wait.idle()) };
        self.comm.count_message(source, tag, [0, 1]);
        if completion == Completion::Done { Ok(()) } else { Err(misfit(source, completion, room)) }
    }
}
