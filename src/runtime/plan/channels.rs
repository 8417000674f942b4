//! The channels of one plan, from their opening to their closing.

use std::ops::Range;
use std::rc::Rc;

use super::Neighbour;
use super::messages::{RECEIVE, SEND};
use crate::base::{Result, mix};
use crate::data::{Datatype, bytes};
use crate::op::Max;
use crate::runtime::{Call, CommState};
use crate::settings::CommSettings;
use crate::shm::{Channel, LINE};
use crate::sys::life;
use crate::transport::Payload;

/// The tags that plans take from one communicator, which every MPI has. None is used twice, so a
/// message of a dropped plan can never reach a later one.
const TAGS: usize = 32_000;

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
    /// One that plans share, and that has no other messages.
    pub(crate) comm: Rc<CommState>,
    tags: Range<usize>,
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
    /// The outgoing and the incoming buffer, which are in the request table while they are `under_way`.
    /// Each has at least one element, since an empty message is a refusal.
    Messages {
        buffers: [Vec<T>; 2],
        under_way: [Option<usize>; 2],
    },
}

impl<T: Datatype, P> Channels<T, P> {
    /// The same on all ranks, and another for each plan of a communicator.
    pub(crate) fn id(&self) -> u64 {
        mix(self.comm.id, self.tags.start as u64)
    }

    /// Opens the `wanted` channels, whose tags are below `tags`. Any error is the same on all ranks.
    pub(crate) fn open(call: &Call<'_>, tags: usize, wanted: Vec<Wanted<P>>) -> Result<Self>
    where
        P: Packer,
    {
        let (comm, tags) = call.take_tags(tags)?;
        let (rank, parent) = (comm.raw.rank, call.comm);
        let neighbour = |&(peer, own, lengths, _): &Wanted<P>| {
            assert!(own.iter().all(|&tag| tag < tags.len()));
            let bytes = lengths.map(|len| len.saturating_mul(size_of::<T>()));
            Neighbour { peer, tags: own.map(|tag| tags.start + tag), bytes }
        };
        let all = Vec::from_iter(wanted.iter().map(neighbour));
        let remote = Vec::from_iter(all.iter().copied().filter(|end| end.peer != rank));
        let (hosts, shares) = (&parent.hosts.of_rank, parent.route.host().is_some());
        let near =
            |peer: usize| shares && hosts.at(peer) == hosts.at(rank) && align_of::<T>() <= LINE;
        let mut slots = call.on(&comm).match_channels(&remote, near)?.into_iter();

        let bytes = all.iter().map(|end| end.bytes[0]).fold(0, usize::saturating_add);
        let (ends, turns, fills_apart, fills_apart_from_sent) = Default::default();
        let state = State::Idle;
        let mut this =
            Self { comm, tags, ends, bytes, turns, fills_apart, fills_apart_from_sent, state };
        for (neighbour, (_, _, lengths, packer)) in all.iter().copied().zip(wanted) {
            let way = if neighbour.peer == rank {
                let sends_it = |it: &Neighbour| it.peer == rank && it.tags[0] == neighbour.tags[1];
                let from = all.iter().position(sends_it).expect("both ends are this rank's");
                Way::Local { packed: Vec::new(), from }
            } else {
                let messages = Way::Messages { buffers: Default::default(), under_way: [None; 2] };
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
                    *buffers = [bytes::zeroed(1.max(*sent))?, bytes::zeroed(1.max(*received))?];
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

impl Call<'_> {
    /// Unused tags on the communicator for plans, which is made when there is none that has enough.
    pub(in crate::runtime) fn take_tags(
        &self,
        count: usize,
    ) -> Result<(Rc<CommState>, Range<usize>)> {
        let parent = self.comm;
        let [serial, count] =
            self.all_reduce_few([self.runtime.next_serial(), count as u64], Max)?;
        let (known, count) = (parent.plans.take(), count as usize);
        let (comm, first) = match known.filter(|(_, first)| first + count <= TAGS) {
            Some(known) => known,
            None => {
                let (raw, members) = (parent.raw.duplicate()?, parent.members.clone());
                let settings =
                    CommSettings { node: false, skip_comparison: false, ..parent.settings };
                (CommState::new(parent.job, raw, serial, members, settings)?, 0)
            }
        };
        comm.is_for_plans.set(true);
        parent.plans.replace(Some((comm.clone(), first + count)));
        Ok((comm, first..first + count))
    }
}

impl<T, P> Drop for Channels<T, P> {
    fn drop(&mut self) {
        let runtime = self.comm.job.runtime;
        runtime.unregister_plan(self.comm.id, self.tags.clone(), self.turns);
        for end in self.ends.drain(..) {
            match end.way {
                Way::Slots(channel) => self.comm.job.close(channel),
                // After MPI has ended, or inside an op, the messages just stay in the table.
                Way::Messages { under_way, .. } => {
                    if let Ok(_busy) = runtime.enter() {
                        let release = |index| runtime.requests.borrow_mut().release(index);
                        life::shield(|| under_way.into_iter().flatten().for_each(release));
                    }
                }
                Way::Local { .. } => {}
            }
        }
    }
}
