//! One turn of a plan: every channel carries its values once in each direction.

use std::ptr;
use std::time::Instant;

use super::Neighbour;
use super::channels::{Channels, End, Pack, Packer, State, Unpack, Way};
use super::messages::{RECEIVE, SEND};
use crate::base::{ErrorKind, Result, claim_start, copy, drain, error};
use crate::data::{Byte, Datatype, bytes};
use crate::profile::Path;
use crate::runtime::{Awaited, Call, Need, Wait};
use crate::shm::Channel;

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
        for end in &mut self.ends {
            let is_direct = [SEND, RECEIVE].map(|side| lent && end.direct_span(side).is_some());
            let End { neighbour, lengths, packer, spans, way } = end;
            match way {
                Way::Slots(channel) => {
                    call.took(Path::Node);
                    let fill = |room: &mut [Byte]| match elements.zip(spans[SEND].as_ref()) {
                        Some((all, sent)) => copy(room, bytes::of(&all[sent.clone()])),
                        None => packer.pack(array, bytes::as_values(room, lengths[SEND])),
                    };
                    call.node().post_with(channel, (0, []), neighbour.bytes[SEND], fill);
                }
                Way::Local { packed, .. } => packer.pack(array, packed),
                Way::Messages { buffers, .. } => {
                    if !is_direct[SEND] {
                        packer.pack(array, &mut buffers[SEND][..lengths[SEND]]);
                    }
                    left_out |= is_direct != [false; 2];
                    for side in [SEND, RECEIVE].into_iter().filter(|&side| !is_direct[side]) {
                        end.start_buffered(call, side);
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

    /// As [`Self::finish`], for a turn that has had this `outcome` so far.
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
            let End { neighbour, lengths, packer, spans, way } = &self.ends[at];
            match way {
                Way::Slots(channel) => {
                    call.took(Path::Node);
                    if call.comm.settings.profile
                        || call.node().peek(channel, call.runtime.spins()).is_none()
                    {
                        call.wait_for_post(channel, neighbour, self.turns);
                    }
                    let mut is_refused = false;
                    let empty = |(status, _), sent: &mut [Byte]| match P::elements_mut(array)
                        .zip(spans[RECEIVE].as_ref())
                    {
                        _ if status != 0 => is_refused = true,
                        Some((all, filled)) => {
                            let fill = |room: &mut _| {
                                drain(room, sent, Byte::ZERO);
                                Ok(())
                            };
                            bytes::overwrite(&mut all[filled.clone()], fill)
                                .unwrap_or_else(|error| outcome = Err(error));
                        }
                        None => {
                            claim_start(sent);
                            packer.unpack(array, bytes::as_values(sent, lengths[RECEIVE]));
                        }
                    };
                    assert!(call.node().take_with(channel, 1, |_| true, empty));
                    if is_refused {
                        outcome = outcome.and(Err(call.refusal_of(neighbour)));
                    }
                }
                Way::Local { from, .. } => {
                    if let Way::Local { packed, .. } = &self.ends[*from].way {
                        packer.unpack(array, packed);
                    }
                }
                Way::Messages { .. } => {
                    has_messages = true;
                    outcome = outcome.and(self.ends[at].receive_buffered(call, self.turns, array));
                }
            }
        }
        for end in self.ends.iter_mut().filter(|_| has_messages) {
            outcome = outcome.and(end.complete_buffered(call, SEND, self.turns).map(drop));
        }
        let is_in_step = outcome.as_ref().err().is_none_or(|why| why.kind() == ErrorKind::Argument);
        self.state = if is_in_step { State::Idle } else { State::Failed };
        outcome
    }
}

impl Call<'_> {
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
