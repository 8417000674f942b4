//! Plans: channels between pairs of ranks that are matched once, and then used many times.
//!
//! To a rank of the same host a channel is two slots in the segment. To any other rank, or when the
//! segment is full, it is a message in each direction. In a *turn* every channel carries its values once
//! each way.

#![allow(unsafe_code)]

mod run;
mod setup;

use std::ops::Range;
use std::rc::Rc;

use crate::exchange::{Signature, Site};
use crate::runtime::call::{Call, Kind};
use crate::runtime::comm_state::CommState;
use crate::runtime::context::Context;
use crate::runtime::handle::Handle;
use crate::runtime::thread::Runtime;
use crate::shm::Channel;
use crate::types::{Element, Owned, Result, error};

/// From so many bytes on, a message gains by going straight from or into the array.
const DIRECT: usize = 1024;

/// One direction of a channel.
#[derive(Clone, Copy, Default, PartialEq, rankwise_derive::Datatype)]
#[repr(C)]
pub(crate) struct Lane {
    /// Tells apart the channels between two ranks.
    pub(crate) tag: usize,
    pub(crate) bytes: usize,
}

/// This rank's end of a channel. The peer has the two lanes the other way round.
#[derive(Clone, Default)]
pub(crate) struct ChannelSpec {
    pub(crate) peer: usize,
    pub(crate) send: Lane,
    pub(crate) receive: Lane,
    /// The bytes that are sent and those that are filled, where they lie side by side in their arrays.
    /// Those that are filled must be no other channel's.
    pub(crate) sent_span: Option<Range<usize>>,
    pub(crate) filled_span: Option<Range<usize>>,
}

/// How much of a turn a call makes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Start,
    Finish,
    Both,
}

pub(crate) struct Channels {
    runtime: Rc<Runtime>,
    comm: Rc<CommState>,
    context: Context,
    /// The call that has made the plan, by which reports name it.
    made_at: Site,
    ends: Vec<End>,
    /// The bytes that this rank sends in a turn.
    bytes: usize,
    has_spans: bool,
    /// Whether no span that is sent meets one that is filled, so that both may lie in one array.
    spans_lie_apart: bool,
    state: State,
    /// How often the plan has been started.
    turns: u64,
    /// Whether the messages of this turn use their spans, and what has gone wrong in it so far.
    is_in_place: bool,
    outcome: Result<()>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    Started,
    /// Started with no values. The next start ends that turn.
    Refused,
    Failed,
}

struct End {
    /// It has only the spans that a message can use.
    spec: ChannelSpec,
    way: Way,
    outgoing: Message,
    incoming: Message,
}

enum Way {
    /// To this rank itself. What it receives is what the end with the index `from` has packed.
    Local {
        from: usize,
    },
    Slots(Channel<0>),
    Messages,
}

#[derive(Default)]
struct Message {
    /// The endpoint has it while the message is under way.
    buffer: Owned,
    under_way: Option<Handle>,
}

impl Channels {
    /// Opens channels for such elements. Any error is the same on all ranks.
    pub(crate) fn open(call: &Call<'_>, element: Element, specs: Vec<ChannelSpec>) -> Result<Self> {
        let context = call.open_context()?;
        let remote = Vec::from_iter(specs.iter().filter(|spec| spec.peer != call.rank()).cloned());
        let mut slots = call.match_channels(&context, &remote)?.into_iter();
        let mut ends = Vec::new();
        for mut spec in specs.iter().cloned() {
            let way = if spec.peer == call.rank() {
                let from =
                    specs.iter().position(|it| it.peer == spec.peer && it.send == spec.receive);
                Way::Local { from: from.expect("both ends are this rank's") }
            } else {
                slots.next().flatten().map_or(Way::Messages, Way::Slots)
            };
            // Types with tags are checked where they arrive, so they need a buffer.
            let gains = |span: &Range<usize>| {
                matches!(way, Way::Messages) && !element.layout.restricted && span.len() >= DIRECT
            };
            spec.sent_span = spec.sent_span.filter(gains);
            spec.filled_span = spec.filled_span.filter(gains);
            ends.push(End {
                spec,
                way,
                outgoing: Message::default(),
                incoming: Message::default(),
            });
        }

        let sent = Vec::from_iter(ends.iter().filter_map(|end| end.spec.sent_span.clone()));
        let filled = Vec::from_iter(ends.iter().filter_map(|end| end.spec.filled_span.clone()));
        let mut this = Self {
            runtime: call.runtime.clone(),
            comm: call.comm.clone(),
            context,
            made_at: call.signature.site,
            ends,
            bytes: specs.iter().map(|spec| spec.send.bytes).fold(0, usize::saturating_add),
            has_spans: !sent.is_empty() || !filled.is_empty(),
            spans_lie_apart: lie_apart(&sent, filled),
            state: State::Idle,
            turns: 0,
            is_in_place: false,
            outcome: Ok(()),
        };
        // Only now that dropping the plan closes all slots.
        for End { spec, way, outgoing, incoming } in &mut this.ends {
            if !matches!(way, Way::Slots(_)) {
                outgoing.buffer = Owned::zeroed::<u8>(spec.send.bytes)?;
            }
            if matches!(way, Way::Messages) {
                incoming.buffer = Owned::zeroed::<u8>(spec.receive.bytes)?;
            }
        }
        call.share_outcome(Ok(this))
    }

    /// The same on all ranks, and another for each plan of a communicator.
    pub(crate) fn id(&self) -> u64 {
        self.context.id
    }

    /// Runs `work`, which makes a `phase` of a turn, as the public call at `site`. If it fails before it
    /// has started the turn, that is the turn's error on the neighbours too.
    #[inline]
    pub(crate) fn step(
        &mut self,
        site: Site,
        phase: Phase,
        work: impl FnOnce(&mut Self, &Call<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut signature = Signature::new(site);
        signature.bytes = self.bytes;
        let (runtime, comm) = (self.runtime.clone(), self.comm.clone());
        let _busy = runtime.enter()?;
        Call::run(&runtime, &comm, Kind::Message, &signature, |call| {
            self.check_ready(phase)?;
            let turns_before = self.turns;
            work(self, call).inspect_err(|why| {
                if phase != Phase::Finish && self.turns == turns_before {
                    self.refuse(call, why);
                }
                if phase == Phase::Both {
                    self.end_refused_turn(call);
                }
            })
        })
    }

    #[inline]
    fn check_ready(&self, phase: Phase) -> Result<()> {
        let why = match (self.state, phase) {
            (State::Failed, _) => "an earlier exchange failed: make a new plan",
            (State::Started, Phase::Finish) => return Ok(()),
            (State::Started, _) => "an exchange is under way already: call finish first",
            (_, Phase::Finish) => "no exchange is under way: call start first",
            _ => return Ok(()),
        };
        Err(error!(State, "{why}"))
    }
}

impl Drop for Channels {
    fn drop(&mut self) {
        for end in self.ends.drain(..) {
            if let Way::Slots(channel) = end.way {
                self.comm.job.node().close(channel);
            }
        }
    }
}

/// Whether no span that is `sent` meets one that is `filled`. Those must not meet each other.
fn lie_apart(sent: &[Range<usize>], mut filled: Vec<Range<usize>>) -> bool {
    filled.sort_unstable_by_key(|span| span.start);
    assert!(filled.is_sorted_by(|first, second| first.end <= second.start));
    sent.iter().all(|span| {
        let next = filled.get(filled.partition_point(|it| it.end <= span.start));
        next.is_none_or(|next| span.end <= next.start)
    })
}

#[cfg(test)]
mod tests {
    /// A comparison of all pairs would not end.
    #[test]
    fn one_overlap_is_found_among_very_many_spans() {
        let spans =
            |first: usize| (0..500_000).map(move |at| 20 * at + first..20 * at + first + 10);
        let filled = Vec::from_iter(spans(10).rev());
        let mut sent = Vec::from_iter(spans(0));
        assert!(super::lie_apart(&sent, filled.clone()));
        sent[400_000].end += 1;
        assert!(!super::lie_apart(&sent, filled));
    }
}
