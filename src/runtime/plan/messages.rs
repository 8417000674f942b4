//! The channels that are messages: through buffers, or straight from and into the arrays.

use std::ops::Range;
use std::time::Instant;
use std::{mem, ptr};

use super::channels::{Channels, End, Way};
use crate::runtime::{Call, Contents, Handle, Need, SendMode};
use crate::sys::life;
use crate::types::{Byte, Datatype, ErrorKind, Owned, Result, bytes, in_bytes};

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
}

impl<T: Datatype, P> Channels<T, P> {
    /// Starts one side of the channel `at` on `data`, which must have that side's bytes.
    fn start_message(&mut self, call: &Call<'_>, at: usize, side: usize, data: Owned) {
        let End { neighbour, lengths, way, .. } = &mut self.ends[at];
        let Way::Messages { under_way, .. } = way else { unreachable!("it has no messages") };
        let address = neighbour.address(&self.context, side);
        let contents = &Contents::of::<T>(lengths[side]).unnamed();
        let handle = match side {
            // The neighbours are half way through the turn, so an error cannot be returned.
            SEND => call
                .start_send(address, contents, data, SendMode::Standard)
                .unwrap_or_else(|why| life::fail(why.at(call.signature.site))),
            _ => call.start_receive(address, contents, data),
        };
        under_way[side] = Some(handle.needing(Need::Plan(self.made_at)));
    }

    pub(super) fn start_buffered(&mut self, call: &Call<'_>, at: usize, side: usize) {
        if let Way::Messages { buffers, .. } = &mut self.ends[at].way {
            let data = Owned::new(mem::take(&mut buffers[side]));
            self.start_message(call, at, side, data);
        }
    }

    /// Waits for a side of the channel `at`, and hands back its buffer if it was under way.
    fn complete_message(
        &mut self,
        call: &Call<'_>,
        at: usize,
        side: usize,
    ) -> Option<(Owned, Result<()>)> {
        let Way::Messages { under_way, .. } = &mut self.ends[at].way else { return None };
        let handle: Handle = under_way[side].take()?;
        let (start, peer) = (call.comm.settings.profile.then(Instant::now), handle.awaited().peer);
        let (data, ended) = call.finish(handle);
        call.has_waited(start, peer);
        // Only the mark of a refusal does not fit.
        let is_refused = ended.as_ref().is_err_and(|why| why.kind() == ErrorKind::Data);
        Some((data, if is_refused { Err(self.refusal_of(call, at)) } else { ended }))
    }

    /// Waits for a side that uses its buffer, if that is under way.
    pub(super) fn complete_buffered(
        &mut self,
        call: &Call<'_>,
        at: usize,
        side: usize,
    ) -> Result<()> {
        let Some((mut data, ended)) = self.complete_message(call, at, side) else { return Ok(()) };
        let Way::Messages { buffers, has_received, .. } = &mut self.ends[at].way else {
            unreachable!("it had a message")
        };
        let valid;
        (buffers[side], valid) = data.take_vec();
        *has_received |= side == RECEIVE;
        ended.and(valid)
    }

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
                for at in 0..self.ends.len() {
                    let Some(span) = self.ends[at].direct_span(side) else { continue };
                    assert!(span.len() == self.ends[at].lengths[side]);
                    let span = in_bytes::<T>(span);
                    assert!(span.end <= array.len());
                    let start = array.cast::<Byte>().wrapping_add(span.start);
                    // SAFETY: the span lies in its array, and meets no other if it is written. All
                    // messages are complete before this returns, and a panic in a call ends the process.
                    let data =
                        unsafe { Owned::borrowed(ptr::slice_from_raw_parts(start, span.len())) };
                    self.start_message(call, at, side, data);
                }
            }
            let mut outcome = Ok(());
            for side in [RECEIVE, SEND] {
                for at in 0..self.ends.len() {
                    if self.ends[at].direct_span(side).is_some() {
                        let ended =
                            self.complete_message(call, at, side).expect("it was started").1;
                        outcome = outcome.and(ended);
                    }
                }
            }
            outcome
        })
    }
}
