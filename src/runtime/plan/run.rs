//! One turn of a plan: every channel carries its values once in each direction.

use std::ptr;
use std::time::Instant;

use super::channels::{Channels, End, Pack, Packer, State, Unpack, Way};
use super::messages::{RECEIVE, SEND};
use crate::exchange::Site;
use crate::profile::Path;
use crate::runtime::{Call, Need};
use crate::shm::Channel;
use crate::types::{Byte, Datatype, ErrorKind, Result, bytes, claim_start, copy, drain, error};

impl<T: Datatype, P: Packer> Channels<T, P> {
    /// Whether the plan can be started, or else `finished`.
    #[inline(always)]
    pub(crate) fn is_ready(&self, finished: bool) -> Result<()> {
        let why = match (self.state, finished) {
            (State::Idle | State::Refused, false) | (State::Started, true) => return Ok(()),
            (State::Idle | State::Refused, true) => "no exchange is under way: call start first",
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
    #[cfg(feature = "ndarray")]
    #[inline(always)]
    pub(crate) fn exchange<A: ?Sized>(&mut self, call: &Call<'_>, array: &mut A) -> Result<()>
    where
        P: Pack<T, A> + Unpack<T, A>,
    {
        let direct = match self.post(call, array, P::elements(array).is_some()) {
            true => self.transfer(call, None, P::elements_mut(array).expect("it has spans")),
            false => Ok(()),
        };
        self.complete(call, array, direct)
    }

    /// As that, from one array into another.
    #[inline(always)]
    pub(crate) fn exchange_into(&mut self, call: &Call<'_>, from: &[T], to: &mut [T]) -> Result<()>
    where
        P: Pack<T, [T]> + Unpack<T, [T]>,
    {
        let direct = match self.post(call, from, true) {
            true => self.transfer(call, Some(from), to),
            false => Ok(()),
        };
        self.complete(call, to, direct)
    }

    #[inline(always)]
    pub(super) fn begin_turn(&mut self, call: &Call<'_>) {
        if self.state == State::Refused {
            self.end_refused_turn(call);
        }
        assert!(self.state == State::Idle && ptr::eq(&**call.comm, &*self.comm));
        (self.state, self.turns) = (State::Started, self.turns + 1);
    }

    /// If the arrays are `lent` until the turn ends, this leaves out the messages that can use them
    /// directly, and returns whether there are any.
    #[inline(always)]
    fn post<A: ?Sized>(&mut self, call: &Call<'_>, array: &A, lent: bool) -> bool
    where
        P: Pack<T, A>,
    {
        self.begin_turn(call);
        let (elements, mut left_out) = (P::elements(array), false);
        for at in 0..self.ends.len() {
            let end = &mut self.ends[at];
            let is_direct = [SEND, RECEIVE].map(|side| lent && end.direct_span(side).is_some());
            let End { neighbour, lengths, packer, spans, way } = end;
            match way {
                Way::Slots(channel) => {
                    call.took(Path::Node);
                    let fill = |room: &mut [Byte]| match elements.zip(spans[SEND].as_ref()) {
                        Some((all, sent)) => copy(room, bytes::of(&all[sent.clone()])),
                        None => packer.pack(array, bytes::as_values(room, lengths[SEND])),
                    };
                    call.node().post_with(channel, 0, [], neighbour.bytes[SEND], fill);
                }
                Way::Local { packed, .. } => packer.pack(array, packed),
                Way::Messages { buffers, .. } => {
                    if !is_direct[SEND] {
                        packer.pack(array, &mut buffers[SEND]);
                    }
                    left_out |= is_direct != [false; 2];
                    for side in [SEND, RECEIVE].into_iter().filter(|&side| !is_direct[side]) {
                        self.start_buffered(call, at, side);
                    }
                }
            }
        }
        left_out
    }

    /// Waits for the neighbours' values, and puts them in their places, in the order of the channels.
    #[inline(always)]
    pub(crate) fn finish<A: ?Sized>(&mut self, call: &Call<'_>, array: &mut A) -> Result<()>
    where
        P: Unpack<T, A>,
    {
        self.complete(call, array, Ok(()))
    }

    /// As [`Self::finish`], for a turn that has had this `outcome` so far. Nothing is unpacked until all
    /// neighbours are known to have sent values, so that a turn which fails can be repeated.
    #[inline(always)]
    fn complete<A: ?Sized>(
        &mut self,
        call: &Call<'_>,
        array: &mut A,
        mut outcome: Result<()>,
    ) -> Result<()>
    where
        P: Unpack<T, A>,
    {
        assert!(self.state == State::Started && ptr::eq(&**call.comm, &*self.comm));
        let mut has_messages = false;
        for at in 0..self.ends.len() {
            match &self.ends[at].way {
                Way::Slots(channel) if self.await_post(call, at, channel) != 0 => {
                    outcome = outcome.and(Err(self.refusal_of(call, at)));
                }
                Way::Messages { .. } => {
                    has_messages = true;
                    outcome = outcome.and(self.complete_buffered(call, at, RECEIVE));
                }
                Way::Slots(_) | Way::Local { .. } => {}
            }
        }
        let is_whole = outcome.is_ok();
        for at in 0..self.ends.len() {
            outcome = outcome.and(self.empty(call, at, is_whole.then_some(array)));
        }
        for at in (0..self.ends.len()).filter(|_| has_messages) {
            outcome = outcome.and(self.complete_buffered(call, at, SEND));
        }
        let is_in_step = outcome.as_ref().err().is_none_or(|why| why.kind() == ErrorKind::Argument);
        self.state = if is_in_step { State::Idle } else { State::Failed };
        outcome
    }

    /// Puts what has come on the channel `at` in its places, or drops it if there is no `array`.
    #[inline(always)]
    fn empty<A: ?Sized>(&mut self, call: &Call<'_>, at: usize, array: Option<&mut A>) -> Result<()>
    where
        P: Unpack<T, A>,
    {
        let End { lengths, packer, spans, way, .. } = &self.ends[at];
        let mut outcome = Ok(());
        match (way, array) {
            (Way::Slots(channel), array) => {
                let empty = |_, sent: &mut [Byte]| {
                    let Some(array) = array else { return };
                    if let Some((all, filled)) = P::elements_mut(array).zip(spans[RECEIVE].as_ref())
                    {
                        outcome = bytes::overwrite(&mut all[filled.clone()], |room| {
                            drain(room, sent, Byte::ZERO);
                            Ok(())
                        });
                        return;
                    }
                    claim_start(sent);
                    packer.unpack(array, bytes::as_values(sent, lengths[RECEIVE]));
                };
                assert!(call.node().take_with(channel, 1, empty));
            }
            (Way::Local { from, .. }, Some(array)) => {
                if let Way::Local { packed, .. } = &self.ends[*from].way {
                    packer.unpack(array, packed);
                }
            }
            (Way::Messages { buffers, has_received: true, .. }, Some(array)) => {
                packer.unpack(array, &buffers[RECEIVE]);
            }
            _ => {}
        }
        if let Way::Messages { has_received, .. } = &mut self.ends[at].way {
            *has_received = false;
        }
        outcome
    }

    /// Waits for the peer's post in the slots of the channel `at`, and returns its status.
    #[inline(always)]
    fn await_post(&self, call: &Call<'_>, at: usize, channel: &Channel<0>) -> u8 {
        call.took(Path::Node);
        let tries = if call.comm.settings.profile { 0 } else { call.runtime.spins() };
        let status = call.node().peek_status(channel, tries);
        status.unwrap_or_else(|| {
            call.wait_for_post(channel, self.ends[at].neighbour.peer, self.made_at)
        })
    }
}

impl Call<'_> {
    #[inline(never)]
    fn wait_for_post(&self, channel: &Channel<0>, peer: usize, made_at: Site) -> u8 {
        let mut wait = self.wait_for(Some(peer), Need::Plan(made_at));
        let start = self.comm.settings.profile.then(Instant::now);
        loop {
            if let Some(status) =
                self.node().peek_status(channel, self.runtime.spins_between_pauses())
            {
                self.has_waited(start, peer);
                return status;
            }
            wait.pause_at_a_mailbox();
        }
    }
}
