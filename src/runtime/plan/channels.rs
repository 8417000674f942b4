//! The channels of one plan, from their opening to their closing.

use std::ops::Range;
use std::rc::Rc;

use super::Neighbour;
use super::messages::{RECEIVE, SEND};
use crate::exchange::{Payload, Site};
use crate::runtime::{Call, CommState, Context, Handle};
use crate::shm::{Channel, LINE};
use crate::types::{Datatype, Result, bytes};

/// Knows the places of one channel's values.
pub(crate) trait Packer {
    /// The elements to send and those to fill, where they lie side by side.
    fn spans(&self) -> [Option<Range<usize>>; 2] {
        [None, None]
    }
}

/// Copies a channel's values from an array `A` to a packed buffer.
pub(crate) trait Pack<T, A: ?Sized> {
    /// All elements, if they lie in memory as [`Packer::spans`] counts them.
    fn elements(_: &A) -> Option<&[T]> {
        None
    }

    fn pack(&self, array: &A, packed: &mut [T]);
}

pub(crate) trait Unpack<T, A: ?Sized> {
    /// As [`Pack::elements`], if values may simply be copied there.
    fn elements_mut(_: &mut A) -> Option<&mut [T]> {
        None
    }

    fn unpack(&self, array: &mut A, packed: &[T]);
}

/// A channel's peer, its tags, the numbers of elements that it sends and receives, and its packer.
pub(crate) type Wanted<P> = (usize, [usize; 2], [usize; 2], P);

pub(crate) struct Channels<T, P> {
    pub(super) comm: Rc<CommState>,
    pub(super) context: Context,
    /// The call that has made the plan, by which reports name it.
    pub(super) made_at: Site,
    pub(super) ends: Vec<End<T, P>>,
    /// The bytes that this rank sends in a turn.
    pub(crate) bytes: usize,
    /// How often the plan has been started.
    pub(crate) turns: u64,
    /// Whether no span that a message can fill in place meets another, and none meets one that is sent.
    pub(super) fills_apart: bool,
    pub(super) fills_apart_from_sent: bool,
    pub(crate) state: State,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    Idle,
    Started,
    /// Started with no values. The next start ends that turn.
    Refused,
    Failed,
}

pub(super) struct End<T, P> {
    pub(super) neighbour: Neighbour,
    pub(super) lengths: [usize; 2],
    pub(super) packer: P,
    pub(super) spans: [Option<Range<usize>>; 2],
    pub(super) way: Way<T>,
}

pub(super) enum Way<T> {
    /// To this rank itself. What it receives is what the end with the index `from` has packed.
    Local {
        packed: Vec<T>,
        from: usize,
    },
    Slots(Channel<0>),
    /// The outgoing and the incoming buffer, which are with the endpoint while they are `under_way`.
    Messages {
        buffers: [Vec<T>; 2],
        under_way: [Option<Handle>; 2],
        /// Whether the incoming buffer has been filled in this turn.
        has_received: bool,
    },
}

impl<T: Datatype, P> Channels<T, P> {
    /// The same on all ranks, and another for each plan of a communicator.
    pub(crate) fn id(&self) -> u64 {
        self.context.id
    }

    /// Opens the `wanted` channels. Any error is the same on all ranks.
    pub(crate) fn open(call: &Call<'_>, wanted: Vec<Wanted<P>>) -> Result<Self>
    where
        P: Packer,
    {
        let (context, comm, rank) = (call.open_context()?, call.comm, call.comm.raw.rank);
        let neighbour = |&(peer, tags, lengths, _): &Wanted<P>| Neighbour {
            peer,
            tags,
            bytes: lengths.map(|len| len.saturating_mul(size_of::<T>())),
        };
        let all = Vec::from_iter(wanted.iter().map(neighbour));
        let remote = Vec::from_iter(all.iter().copied().filter(|end| end.peer != rank));
        let (hosts, shares) = (&comm.hosts.of_rank, comm.route.host().is_some());
        let near =
            |peer: usize| shares && hosts.at(peer) == hosts.at(rank) && align_of::<T>() <= LINE;
        let mut slots = call.match_channels(&context, &remote, near)?.into_iter();

        let mut this = Self {
            comm: comm.clone(),
            context,
            made_at: call.signature.site,
            ends: Vec::new(),
            bytes: all.iter().map(|end| end.bytes[0]).fold(0, usize::saturating_add),
            turns: 0,
            fills_apart: false,
            fills_apart_from_sent: false,
            state: State::Idle,
        };
        for (neighbour, (_, _, lengths, packer)) in all.iter().copied().zip(wanted) {
            let way = if neighbour.peer == rank {
                let sends_it = |it: &Neighbour| it.peer == rank && it.tags[0] == neighbour.tags[1];
                let from = all.iter().position(sends_it).expect("both ends are this rank's");
                Way::Local { packed: Vec::new(), from }
            } else {
                let messages = Way::Messages {
                    buffers: Default::default(),
                    under_way: [None, None],
                    has_received: false,
                };
                slots.next().flatten().map_or(messages, Way::Slots)
            };
            this.ends.push(End { neighbour, lengths, spans: packer.spans(), packer, way });
        }
        // Only now that dropping the plan closes all slots.
        for End { lengths: [sent, received], way, .. } in &mut this.ends {
            match way {
                Way::Local { packed, .. } => *packed = bytes::zeroed(*sent)?,
                Way::Slots(_) => {}
                Way::Messages { buffers, .. } => {
                    *buffers = [bytes::zeroed(*sent)?, bytes::zeroed(*received)?];
                }
            }
        }
        let [sent, filled] = [SEND, RECEIVE]
            .map(|side| Vec::from_iter(this.ends.iter().filter_map(|end| end.direct_span(side))));
        let meeting = |all: &[Range<usize>], own: &Range<usize>| {
            all.iter().filter(|it| it.start < own.end && own.start < it.end).count()
        };
        this.fills_apart = filled.iter().all(|own| meeting(&filled, own) == 1);
        this.fills_apart_from_sent = filled.iter().all(|own| meeting(&sent, own) == 0);
        call.agree_with(0, Payload::NONE).map(|_| this)
    }
}

impl<T, P> Drop for Channels<T, P> {
    fn drop(&mut self) {
        for end in self.ends.drain(..) {
            if let Way::Slots(channel) = end.way {
                self.comm.job.close(channel);
            }
        }
    }
}
