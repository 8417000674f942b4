//! The channels that are MPI messages: through buffers, or straight from and into the arrays.

use std::ops::Range;
use std::time::Instant;
use std::{mem, ptr};

use super::Neighbour;
use super::channels::{Channels, End, Unpack, Way};
use crate::base::{ErrorKind, Result};
use crate::data::{Byte, Datatype, Owned, bytes, in_bytes};
use crate::profile::Path;
use crate::runtime::request::Message;
use crate::runtime::{Awaited, Call, Need, Operation, Wait};
use crate::sys::Action;

/// From so many bytes on, a message gains by going straight from or into the array.
const DIRECT: usize = 1024;

/// The sides of a channel, in the order in which they start. Were the receive first, the peer could begin
/// a long message before it has heard of ours, and its go-ahead would queue behind that on a TCP connection.
pub(super) const SEND: usize = 0;
pub(super) const RECEIVE: usize = 1;

impl<T: Datatype, P> End<T, P> {
    /// The elements that a side's message can use in place. Types with tags are checked where they
    /// arrive, so they need a buffer.
    #[inline(always)]
    pub(super) fn direct_span(&self, side: usize) -> Option<Range<usize>> {
        let gains = !T::LAYOUT.restricted && self.neighbour.bytes[side] >= DIRECT;
        self.spans[side].clone().filter(|_| matches!(self.way, Way::Messages { .. }) && gains)
    }

    pub(super) fn start_buffered(&mut self, call: &Call<'_>, side: usize) {
        self.start_buffered_as::<T>(call, side);
    }

    /// A framed message claims to hold elements of `U`, which are as large.
    pub(super) fn start_buffered_as<U: Datatype>(&mut self, call: &Call<'_>, side: usize) {
        let Way::Messages { buffers, under_way } = &mut self.way else { return };
        let (len, data) = (buffers[side].len(), Owned::new(mem::take(&mut buffers[side])));
        under_way[side] = Some(call.start_planned::<U>(&self.neighbour, side, len, data));
    }

    /// Waits for a side, and returns whether it was under way.
    pub(super) fn complete_buffered(
        &mut self,
        call: &Call<'_>,
        side: usize,
        turn: u64,
    ) -> Result<bool> {
        let Way::Messages { buffers, under_way } = &mut self.way else { return Ok(false) };
        let Some(index) = under_way[side].take() else { return Ok(false) };
        let (mut data, ended) = call.complete_planned(index, &self.neighbour, turn);
        let valid;
        (buffers[side], valid) = data.take_vec();
        ended.and(valid).map(|()| true)
    }

    pub(super) fn receive_buffered<A: ?Sized>(
        &mut self,
        call: &Call<'_>,
        turn: u64,
        array: &mut A,
    ) -> Result<()>
    where
        P: Unpack<T, A>,
    {
        if self.complete_buffered(call, RECEIVE, turn)?
            && let Way::Messages { buffers, .. } = &self.way
        {
            self.packer.unpack(array, &buffers[RECEIVE][..self.lengths[RECEIVE]]);
        }
        Ok(())
    }
}

impl<T: Datatype, P> Channels<T, P> {
    /// Sends and receives all direct spans. Without `from`, those that are sent lie in `to` as well.
    pub(super) fn transfer(
        &mut self,
        call: &Call<'_>,
        from: Option<&[T]>,
        to: &mut [T],
    ) -> Result<()> {
        assert!(self.fills_apart && (from.is_some() || self.fills_apart_from_sent));
        bytes::overwrite(to, |to| {
            let to: *const [Byte] = ptr::from_mut(to);
            let arrays = [from.map_or(to, |from| ptr::from_ref(bytes::of(from))), to];
            for (side, array) in [SEND, RECEIVE].into_iter().zip(arrays) {
                for end in &mut self.ends {
                    let Some(span) = end.direct_span(side) else { continue };
                    let Way::Messages { under_way, .. } = &mut end.way else { continue };
                    let (len, span) = (span.len(), in_bytes::<T>(span));
                    assert!(span.end <= array.len() && len == end.lengths[side]);
                    let start = array.cast::<Byte>().wrapping_add(span.start);
                    // SAFETY: the span lies in its array, and meets no other if it is written. All
                    // messages are complete before this returns, and a panic in a call ends the process.
                    let data =
                        unsafe { Owned::borrowed(ptr::slice_from_raw_parts(start, span.len())) };
                    under_way[side] =
                        Some(call.start_planned::<T>(&end.neighbour, side, len, data));
                }
            }
            let mut outcome = Ok(());
            for side in [RECEIVE, SEND] {
                for end in self.ends.iter_mut().filter(|end| end.direct_span(side).is_some()) {
                    let Way::Messages { under_way, .. } = &mut end.way else { continue };
                    let index = under_way[side].take().expect("it was started");
                    outcome =
                        outcome.and(call.complete_planned(index, &end.neighbour, self.turns).1);
                }
            }
            outcome
        })
    }
}

impl Call<'_> {
    /// Starts one side of a channel. `data` must have that side's bytes, but at least an element, or
    /// none to refuse a turn.
    pub(super) fn start_planned<T: Datatype>(
        &self,
        &Neighbour { peer, tags, bytes }: &Neighbour,
        side: usize,
        len: usize,
        data: Owned,
    ) -> usize {
        self.took(Path::Mpi);
        assert!(
            data.span().1 == len * size_of::<T>() && (side == SEND || data.span().1 >= bytes[side])
        );
        let action = match side {
            SEND => Action::Send { dest: peer, tag: tags[SEND] },
            _ => Action::Receive { source: peer, tag: tags[RECEIVE] },
        };
        // SAFETY: the two ends have compared their lengths. The only other message with this tag follows
        // the mark of a refusal, and is received before the next turn.
        let message = unsafe { Message::new::<T>(self.comm, action, len).planned() };
        self.start(Operation::Message(message), data)
    }

    fn complete_planned(&self, index: usize, end: &Neighbour, turn: u64) -> (Owned, Result<()>) {
        self.took(Path::Mpi);
        let requests = &self.runtime.requests;
        let awaited = |_| {
            let awaited = requests.borrow().awaited(index)?;
            let Need::Sender(tag) = awaited.need else { return Some(awaited) };
            Some(Awaited { need: Need::Plan { tag, turn }, ..awaited })
        };
        let mut wait = Wait::new(self.runtime, self.signature.site, 1, awaited);
        let start = self.comm.settings.profile.then(Instant::now);
        while !requests.borrow_mut().poll(index) {
            wait.idle();
        }
        self.has_waited(start, end.peer);
        let (data, ended) = requests.borrow_mut().complete(index);
        // Only the mark of a refusal does not fit.
        (
            data,
            ended.map_err(
                |why| if why.kind() == ErrorKind::Data { self.refusal_of(end) } else { why },
            ),
        )
    }
}
