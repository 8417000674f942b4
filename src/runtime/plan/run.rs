//! One turn of a plan.
//!
//! A rank whose arguments are wrong *refuses* its turn: it takes it all the same, so that no neighbour
//! waits for it, or gets a later turn's values. Each channel then carries a mark, which is a status in a
//! slot or a message that does not fit. The cause follows as a message.

use std::ops::Range;
use std::rc::Rc;
use std::{mem, ptr};

use super::{Channels, End, Message, State, Way};
use crate::profile::Path;
use crate::runtime::call::Call;
use crate::runtime::handle::{Handle, Operation};
use crate::runtime::message::{Contents, SendMode};
use crate::runtime::wait::Need;
use crate::sys::life;
use crate::types::{Byte, Error, ErrorKind, Owned, Result, Text, claim_start, error};

type Cause = Text<256>;

/// The status of a post in a slot.
const VALUES: u8 = 0;
const REFUSAL: u8 = 1;

impl Channels {
    /// Sends copies of the values, and waits for nobody. `pack` copies those of the channel with the given index.
    #[inline]
    pub(crate) fn start(&mut self, call: &Call<'_>, pack: impl Fn(usize, &mut [Byte])) {
        self.begin_turn(call);
        self.post(call, pack);
    }

    /// As [`Self::start`], but long messages go straight from and into their spans, and are over when
    /// this returns. Without `from`, those that are sent lie in `to` as well. `pack` gets that array too.
    #[inline]
    pub(crate) fn start_in_place(
        &mut self,
        call: &Call<'_>,
        from: Option<&[Byte]>,
        to: &mut [Byte],
        pack: impl Fn(usize, &[Byte], &mut [Byte]),
    ) {
        assert!(from.is_some() || self.spans_lie_apart);
        self.begin_turn(call);
        self.is_in_place = true;
        self.post(call, |channel, packed| pack(channel, from.unwrap_or(to), packed));

        if self.has_spans {
            self.move_spans(call, from, to);
        }
    }

    fn move_spans(&mut self, call: &Call<'_>, from: Option<&[Byte]>, to: &mut [Byte]) {
        let to: *const [Byte] = ptr::from_mut(to);
        let lend = |array: *const [Byte], span: Range<usize>| {
            assert!(span.end <= array.len());
            let start = array.cast::<Byte>().wrapping_add(span.start);
            // SAFETY: the span lies in its array, and meets no other if it is written. All messages on
            // spans are complete before this returns, and a panic in a call ends the process.
            unsafe { Owned::borrowed(ptr::slice_from_raw_parts(start, span.len())) }
        };
        for at in 0..self.ends.len() {
            if let Some(span) = self.ends[at].spec.sent_span.clone() {
                self.send(call, at, lend(from.map_or(to, ptr::from_ref), span));
            }
        }
        for at in 0..self.ends.len() {
            if let Some(span) = self.ends[at].spec.filled_span.clone() {
                self.receive(call, at, lend(to, span));
            }
        }
        for at in 0..self.ends.len() {
            if self.ends[at].spec.filled_span.is_some() {
                self.complete(call, at, |end| &mut end.incoming);
            }
            if self.ends[at].spec.sent_span.is_some() {
                self.complete(call, at, |end| &mut end.outgoing);
            }
        }
    }

    /// Waits for the neighbours' values, and has `unpack` put them in their places, in the order of the
    /// channels. It may change the buffer that it gets. Nothing is
    /// unpacked until all neighbours are known to have sent values, so that a turn which fails can be repeated.
    #[inline]
    pub(crate) fn finish(
        &mut self,
        call: &Call<'_>,
        mut unpack: impl FnMut(usize, &mut [Byte]) -> Result<()>,
    ) -> Result<()> {
        assert!(self.state == State::Started && Rc::ptr_eq(call.comm, &self.comm));
        for at in 0..self.ends.len() {
            if let End { way: Way::Slots(channel), spec, .. } = &self.ends[at] {
                let look = |tries| call.comm.job.node().peek_status(channel, tries);
                if call.wait_until(Some(spec.peer), Need::Plan(self.made_at), look) == REFUSAL {
                    self.hear_refusal(call, at);
                }
            } else if let Some(buffer) = self.complete(call, at, |end| &mut end.incoming) {
                self.ends[at].incoming.buffer = buffer;
            }
        }
        let mut outcome = mem::replace(&mut self.outcome, Ok(()));
        for at in 0..self.ends.len() {
            let mut empty = |packed: &mut [Byte]| {
                if outcome.is_ok() {
                    claim_start(packed);
                    outcome = unpack(at, packed);
                }
            };
            let end = &mut self.ends[at];
            match end.way {
                Way::Slots(ref channel) => {
                    assert!(call.comm.job.node().take_with(channel, 1, |_, sent| empty(sent)))
                }
                Way::Local { from } => empty(self.ends[from].outgoing.buffer.bytes()),
                Way::Messages if self.is_in_place && end.spec.filled_span.is_some() => {}
                Way::Messages => empty(end.incoming.buffer.bytes()),
            }
        }
        for at in 0..self.ends.len() {
            if let Some(buffer) = self.complete(call, at, |end| &mut end.outgoing) {
                self.ends[at].outgoing.buffer = buffer;
            }
        }
        let is_in_step = outcome.as_ref().err().is_none_or(|why| why.kind() == ErrorKind::Argument);
        self.state = if is_in_step { State::Idle } else { State::Failed };
        outcome
    }

    /// Starts a turn that is the error `why` for the neighbours too, and waits for nobody.
    #[cold]
    pub(super) fn refuse(&mut self, call: &Call<'_>, why: &Error) {
        self.begin_turn(call);
        self.state = State::Refused;
        for at in 0..self.ends.len() {
            let end = &mut self.ends[at];
            let to = end.spec.to(&self.context);
            match &end.way {
                Way::Local { .. } => continue,
                Way::Slots(channel) => {
                    call.comm.job.node().post_with(channel, REFUSAL, [], 0, |_| {})
                }
                Way::Messages => {
                    call.post_value(to, false);
                    let buffer = mem::take(&mut end.incoming.buffer);
                    self.receive(call, at, buffer);
                }
            }
            call.post_value(to, Cause::new(why));
        }
    }

    /// Waits for what the neighbours have sent in a turn that this rank has refused, if it has.
    #[cold]
    pub(super) fn end_refused_turn(&mut self, call: &Call<'_>) {
        if self.state == State::Refused {
            self.state = State::Started;
            // The turn has been an error here already.
            let _ = self.finish(call, |_, _| Ok(()));
        }
    }

    #[inline]
    fn begin_turn(&mut self, call: &Call<'_>) {
        if self.state == State::Refused {
            self.end_refused_turn(call);
        }
        assert!(self.state == State::Idle && Rc::ptr_eq(call.comm, &self.comm));
        self.state = State::Started;
        self.turns += 1;
        self.is_in_place = false;
    }

    /// Packs and starts all that does not use a span.
    ///
    /// A send goes before its receive. Otherwise the peer could begin a long message before it has heard
    /// of ours, and its go-ahead would queue behind that on a TCP connection.
    #[inline]
    fn post(&mut self, call: &Call<'_>, pack: impl Fn(usize, &mut [Byte])) {
        for at in 0..self.ends.len() {
            let End { spec, way, outgoing, incoming } = &mut self.ends[at];
            match way {
                Way::Slots(channel) => {
                    call.took(Path::Node);
                    call.comm
                        .job
                        .node()
                        .post_with(channel, VALUES, [], spec.send.bytes, |room| pack(at, room));
                }
                Way::Local { .. } => pack(at, outgoing.buffer.bytes()),
                Way::Messages => {
                    let room = (!self.is_in_place || spec.filled_span.is_none())
                        .then(|| mem::take(&mut incoming.buffer));
                    if !self.is_in_place || spec.sent_span.is_none() {
                        let mut packed = mem::take(&mut outgoing.buffer);
                        pack(at, packed.bytes());
                        self.send(call, at, packed);
                    }
                    if let Some(room) = room {
                        self.receive(call, at, room);
                    }
                }
            }
        }
    }

    fn send(&mut self, call: &Call<'_>, at: usize, data: Owned) {
        let End { spec, outgoing, .. } = &mut self.ends[at];
        // The neighbours are half way through the turn, so an error cannot be returned.
        let started =
            call.start_send(spec.to(&self.context), &Contents::BYTES, data, SendMode::Standard);
        outgoing.under_way =
            Some(started.unwrap_or_else(|why| life::fail(why.at(call.signature.site))));
    }

    fn receive(&mut self, call: &Call<'_>, at: usize, data: Owned) {
        let End { spec, incoming, .. } = &mut self.ends[at];
        incoming.under_way =
            Some(call.start_receive(spec.from(&self.context), &Contents::BYTES, data));
    }

    /// Waits for one `message` of the channel `at` and hands back its memory, if it is under way.
    #[inline]
    fn complete(
        &mut self,
        call: &Call<'_>,
        at: usize,
        message: fn(&mut End) -> &mut Message,
    ) -> Option<Owned> {
        let handle = message(&mut self.ends[at]).under_way.take()?;
        Some(self.wait_for(call, at, handle))
    }

    fn wait_for(&mut self, call: &Call<'_>, at: usize, mut handle: Handle) -> Owned {
        if let Some(Operation::Message { need, .. }) = &mut handle.operation {
            *need = Need::Plan(self.made_at);
        }
        let start = call.clock();
        let (memory, outcome) = call.finish(handle);
        call.has_waited(start, Some(self.ends[at].spec.peer));
        // Only the mark of a refusal does not fit.
        if outcome.is_err() {
            self.hear_refusal(call, at);
        }
        memory
    }

    /// Takes the cause from the neighbour on the channel `at`, whose mark has come.
    #[cold]
    fn hear_refusal(&mut self, call: &Call<'_>, at: usize) {
        let spec = &self.ends[at].spec;
        let cause: Cause = call.receive_value(spec.from(&self.context));
        if self.outcome.is_ok() {
            self.outcome =
                Err(error!(Argument, "rank {}: {cause}", call.comm.world_rank(spec.peer)));
        }
    }
}
