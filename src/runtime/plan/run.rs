//! One turn of a plan: every channel carries its values once in each direction.

use std::ops::Range;
use std::time::Instant;
use std::{mem, ptr};

use super::Neighbour;
use super::channels::{Channels, End, Pack, State, Unpack, Way};
use crate::base::{Result, claim_start, copy, drain, error};
use crate::data::{Byte, Datatype, Owned, bytes, in_bytes};
use crate::profile::Path;
use crate::runtime::request::Message;
use crate::runtime::{Awaited, Call, Need, Operation, Wait};
use crate::shm::Channel;
use crate::sys::Action;

/// From so many bytes on, a message gains by going straight from and into the array.
const DIRECT: usize = 1024;
/// The order in which the sides of a message start. Were the receive first, the peer could begin a long
/// message before it has heard of ours, and its go-ahead would queue behind that on a TCP connection.
const SEND_FIRST: [usize; 2] = [0, 1];

impl<T: Datatype, P> Channels<T, P> {
    /// Whether the plan can be started, or else `finished`.
    #[inline(always)]
    pub(crate) fn is_ready(&self, finished: bool) -> Result<()> {
        let why = match (self.state, finished) {
            (State::Idle, false) | (State::Started, true) => return Ok(()),
            (State::Idle, true) => "no exchange is under way: call start first",
            (State::Started, false) => "an exchange is under way already: call finish first",
            (State::Failed, _) => "an earlier exchange failed: make a new plan",
        };
        Err(error!(State, "{why}"))
    }

    /// Sends copies of the values, and waits for nobody.
    #[inline(always)]
    pub(crate) fn start<A: ?Sized>(&mut self, call: &Call<'_>, array: &A)
    where
        P: Pack<T, A>,
    {
        self.post(call, array, false);
    }

    /// [`Self::start`] and [`Self::finish`] in one, for which long messages need no copies.
    #[cfg_attr(not(feature = "ndarray"), allow(dead_code, reason = "only halos use it"))]
    #[inline(always)]
    pub(crate) fn exchange<A: ?Sized>(&mut self, call: &Call<'_>, array: &mut A) -> Result<()>
    where
        P: Pack<T, A> + Unpack<T, A>,
    {
        let sent = match self.post(call, array, true) {
            true => self.transfer(call, P::elements_mut(array).expect("it has spans")),
            false => Ok(()),
        };
        self.finish(call, array).and(sent).inspect_err(|_| self.state = State::Failed)
    }

    /// If the array is `lent` until the turn ends, this leaves out the channels that can use it
    /// directly, and returns whether there are any.
    #[inline(always)]
    fn post<A: ?Sized>(&mut self, call: &Call<'_>, array: &A, lent: bool) -> bool
    where
        P: Pack<T, A>,
    {
        assert!(self.state == State::Idle && ptr::eq(&**call.comm, &*self.comm));
        (self.state, self.turns) = (State::Started, self.turns + 1);
        let (elements, mut left_out) = (P::elements(array), false);
        for end in &mut self.ends {
            let is_direct = lent && elements.is_some() && end.can_be_direct();
            let End { neighbour, lengths, packer, spans, way } = end;
            match way {
                Way::Slots(channel) => {
                    call.took(Path::Node);
                    let fill = |room: &mut [Byte]| match elements.zip(spans.as_ref()) {
                        Some((all, [sent, _])) => copy(room, bytes::of(&all[sent.clone()])),
                        None => packer.pack(array, bytes::as_values(room, lengths[0])),
                    };
                    call.node().post_with(channel, (0, []), neighbour.bytes[0], fill);
                }
                Way::Local { packed, .. } => packer.pack(array, packed),
                Way::Messages { .. } if is_direct => left_out = true,
                Way::Messages { buffers, under_way } => {
                    let mut start = |side: usize, values: &mut Vec<T>| {
                        let data = Owned::new(mem::take(values));
                        under_way[side] =
                            Some(call.start_planned::<T>(neighbour, side, lengths, data));
                    };
                    packer.pack(array, &mut buffers[0]);
                    SEND_FIRST.into_iter().for_each(|side| start(side, &mut buffers[side]));
                }
            }
        }
        left_out
    }

    /// Sends and receives the spans of `elements` that [`Self::post`] has left out.
    fn transfer(&mut self, call: &Call<'_>, elements: &mut [T]) -> Result<()> {
        let direct = self.ends.iter().filter(|end| end.can_be_direct());
        let spans = direct.flat_map(|end| end.spans.iter().flatten().zip([false, true]));
        for (span, _) in spans.clone().filter(|(_, is_filled)| *is_filled) {
            let meets = |other: &Range<usize>| other.start < span.end && span.start < other.end;
            assert!(spans.clone().all(|(other, _)| ptr::eq(other, span) || !meets(other)));
        }
        bytes::overwrite(elements, |all| {
            let (start, len) = (all.as_mut_ptr(), all.len());
            for side in SEND_FIRST {
                for end in self.ends.iter_mut().filter(|end| end.can_be_direct()) {
                    let End { neighbour, lengths, spans: Some(spans), way, .. } = end else {
                        continue;
                    };
                    let Way::Messages { under_way, .. } = way else { continue };
                    let span = in_bytes::<T>(spans[side].clone());
                    assert!(span.end <= len);
                    let span =
                        ptr::slice_from_raw_parts(start.wrapping_add(span.start), span.len());
                    // SAFETY: the span lies in `all`, and meets no other if it is written. All
                    // messages are complete before this returns, and a panic in a call ends the process.
                    let data = unsafe { Owned::borrowed(span) };
                    under_way[side] = Some(call.start_planned::<T>(neighbour, side, lengths, data));
                }
            }
            let mut outcome = Ok(());
            for side in [1, 0] {
                for end in self.ends.iter_mut().filter(|end| end.can_be_direct()) {
                    let Way::Messages { under_way, .. } = &mut end.way else { continue };
                    let index = under_way[side].take().expect("it was started");
                    outcome =
                        outcome.and(call.complete_planned(index, &end.neighbour, self.turns).1);
                }
            }
            outcome
        })
    }

    /// Waits for the neighbours' values, and puts them in their places, in the order of the channels.
    #[inline(always)]
    pub(crate) fn finish<A: ?Sized>(&mut self, call: &Call<'_>, array: &mut A) -> Result<()>
    where
        P: Unpack<T, A>,
    {
        assert!(self.state == State::Started && ptr::eq(&**call.comm, &*self.comm));
        let (mut outcome, mut has_messages) = (Ok(()), false);
        for at in 0..self.ends.len() {
            let End { neighbour, lengths, packer, spans, way } = &self.ends[at];
            match way {
                Way::Slots(channel) => {
                    call.took(Path::Node);
                    if call.comm.settings.profile
                        || call.node().peek(channel, call.runtime.spins()).is_none()
                    {
                        call.wait_for_post(channel, neighbour, self.turns);
                    }
                    let empty =
                        |_, sent: &mut [Byte]| match P::elements_mut(array).zip(spans.as_ref()) {
                            Some((all, [_, filled])) => {
                                let fill = |room: &mut _| {
                                    drain(room, sent, Byte::ZERO);
                                    Ok(())
                                };
                                bytes::overwrite(&mut all[filled.clone()], fill)
                                    .unwrap_or_else(|error| outcome = Err(error));
                            }
                            None => {
                                claim_start(sent);
                                packer.unpack(array, bytes::as_values(sent, lengths[1]));
                            }
                        };
                    assert!(call.node().take_with(channel, 1, |_| true, empty));
                }
                Way::Local { from, .. } => {
                    if let Way::Local { packed, .. } = &self.ends[*from].way {
                        packer.unpack(array, packed);
                    }
                }
                Way::Messages { .. } => {
                    has_messages = true;
                    outcome = outcome.and(self.complete_message(call, at, Some(array)));
                }
            }
        }
        for at in 0..if has_messages { self.ends.len() } else { 0 } {
            outcome = outcome.and(self.complete_message::<A>(call, at, None));
        }
        self.state = if outcome.is_ok() { State::Idle } else { State::Failed };
        outcome
    }

    /// Waits for a channel's receive if that has an `array` to go to, and otherwise for its send.
    fn complete_message<A: ?Sized>(
        &mut self,
        call: &Call<'_>,
        at: usize,
        array: Option<&mut A>,
    ) -> Result<()>
    where
        P: Unpack<T, A>,
    {
        let (End { neighbour, packer, way, .. }, side) =
            (&mut self.ends[at], usize::from(array.is_some()));
        let Way::Messages { buffers, under_way } = way else { return Ok(()) };
        let Some(index) = under_way[side].take() else { return Ok(()) };
        let (mut data, ended) = call.complete_planned(index, neighbour, self.turns);
        let valid;
        (buffers[side], valid) = data.take_vec();
        ended
            .and(valid)
            .map(|()| array.into_iter().for_each(|array| packer.unpack(array, &buffers[1])))
    }
}

impl<T: Datatype, P> End<T, P> {
    /// Types with tags are checked where they arrive, so they need a buffer.
    fn can_be_direct(&self) -> bool {
        matches!(self.way, Way::Messages { .. })
            && self.spans.is_some()
            && !T::LAYOUT.restricted
            && self.neighbour.bytes.iter().any(|&bytes| bytes >= DIRECT)
    }
}

impl Call<'_> {
    /// Starts the send of a channel if `side` is 0, and otherwise its receive.
    fn start_planned<T: Datatype>(
        &self,
        &Neighbour { peer, tags, bytes }: &Neighbour,
        side: usize,
        lengths: &[usize; 2],
        data: Owned,
    ) -> usize {
        self.took(Path::Mpi);
        assert_eq!(data.span().1, bytes[side]);
        let action = match side {
            0 => Action::Send { dest: peer, tag: tags[0] },
            _ => Action::Receive { source: peer, tag: tags[1] },
        };
        // SAFETY: the two ends have compared their lengths, and no other message ever has this tag.
        let message = unsafe { Message::new::<T>(self.comm, action, lengths[side]).planned() };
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
        requests.borrow_mut().complete(index)
    }

    #[inline(never)]
    fn wait_for_post(&self, channel: &Channel<0>, end: &Neighbour, turn: u64) {
        let (peer, need) = (end.peer, Need::Plan { tag: end.tags[1], turn });
        let is_missing = |tries| self.node().peek(channel, tries).is_none();
        let awaited = |_| is_missing(1).then(|| Awaited { comm: self.comm.clone(), peer, need });
        let mut wait = Wait::new(self.runtime, self.signature.site, 1, awaited);
        let start = self.comm.settings.profile.then(Instant::now);
        while is_missing(self.runtime.spins().div_ceil(16)) {
            wait.pause(true);
        }
        self.has_waited(start, peer);
    }
}
