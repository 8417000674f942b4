//! Matches the two ends of channels, and gives them slots where both have room.

use std::collections::BTreeSet;

use crate::base::{Result, error};
use crate::data::{Datatype, Owned};
use crate::runtime::request::Message;
use crate::runtime::{Call, Operation};
use crate::shm::{Channel, Slot};
use crate::sys::Action;
use crate::transport::{SLOT, Tag};

/// One end of a channel.
#[derive(Clone, Copy)]
pub(super) struct Neighbour {
    pub(super) peer: usize,
    /// The tags of what this rank sends and receives. The peer has them the other way round.
    pub(super) tags: [usize; 2],
    /// The bytes that this rank sends and receives in each turn.
    pub(super) bytes: [usize; 2],
}

/// What each end tells the other.
#[derive(Clone, Copy, rankwise_derive::Datatype)]
#[repr(C)]
struct Offer {
    /// As the receiver of the offer must have them.
    tags: [usize; 2],
    bytes: [usize; 2],
    /// Where the sender's slot is, or `usize::MAX`.
    slot: usize,
}

impl Call<'_> {
    /// Compares each end with its peer's, and returns its slots if it is `near` and both have room.
    /// No other message may be under way with these tags.
    pub(super) fn match_channels<const WORDS: usize>(
        &self,
        ends: &[Neighbour],
        near: impl Fn(usize) -> bool,
    ) -> Result<Vec<Option<Channel<WORDS>>>> {
        let distinct =
            |at: usize| BTreeSet::from_iter(ends.iter().map(|it| (it.peer, it.tags[at])));
        assert!(distinct(0).len() == ends.len() && distinct(1).len() == ends.len());
        let node = self.comm.job.node.as_ref();
        node.inspect(|node| node.reclaim());

        let mut offers = Vec::new();
        for &Neighbour { peer, tags: [out, back], bytes: [sent, received] } in ends {
            let slot = node.filter(|_| near(peer)).and_then(|it| it.reserve(sent.max(received)));
            let at = slot.as_ref().map_or(usize::MAX, Slot::offset);
            let own = Offer { tags: [back, out], bytes: [received, sent], slot: at };
            let actions = [
                Action::Receive { source: peer, tag: back },
                Action::Send { dest: peer, tag: out },
            ];
            offers.push((slot, actions.map(|action| self.start_value(action, own))));
        }
        let (mut channels, mut verdict) = (Vec::new(), Ok(()));
        for (end, (slot, indices)) in ends.iter().zip(offers) {
            let [theirs, _] = indices.map(|index| self.complete_value::<Offer>(index));
            let theirs = theirs.filter(|it| (it.tags, it.bytes) == (end.tags, end.bytes));
            if theirs.is_none() {
                let peer = self.comm.world_rank(end.peer);
                verdict = Err(error!(Mismatch, "the plan of rank {peer} does not fit this one"));
            }
            let theirs = theirs.map(|offer| offer.slot).filter(|&at| at != usize::MAX);
            channels.push(node.zip(slot).and_then(|(node, slot)| match theirs {
                // SAFETY: the peer is in this call, has found the same two offers, and does likewise.
                Some(theirs) => Some(unsafe { node.connect(slot, theirs) }),
                None => (node.release(slot), None).1,
            }));
        }
        if verdict.is_err() {
            channels.drain(..).flatten().for_each(|channel| self.comm.job.close(channel));
        }
        verdict.map(|()| channels).map_err(|error| error.unshared())
    }

    pub(super) fn start_value<T: Datatype>(&self, action: Action, value: T) -> usize {
        let message = Message::new::<T>(self.comm, action, 1);
        self.start(Operation::Message(message), Owned::new(vec![value]))
    }

    pub(super) fn complete_value<T: Datatype>(&self, index: usize) -> Option<T> {
        self.runtime.wait_for_one(self.signature.site, 1, |_| index);
        let (mut data, outcome) = self.runtime.requests.borrow_mut().complete(index);
        outcome.ok().map(|()| data.take_vec().0[0])
    }

    /// Gives the communicator a channel for each step of its exchange that stays on a host, unless it
    /// has them. Nonblocking collectives, which cannot use the mailboxes that all communicators share,
    /// then go through shared memory too. All ranks must have agreed on the call.
    pub(crate) fn open_mailboxes(&self) -> Result<()> {
        let comm = self.comm;
        if comm.route.host().is_none_or(|host| host.members.len() == 1)
            || comm.mailboxes.get().is_some()
        {
            return Ok(());
        }
        let peers =
            BTreeSet::from_iter(comm.steps.iter().filter_map(|it| Some((it.peer, it.on_host?))));
        let (tags, room) = ([Tag::Data.on(&comm.raw); 2], comm.short.max(comm.short_message));
        let end = |&(peer, _): &_| Neighbour { peer, tags, bytes: [room.clamp(64, SLOT); 2] };
        let channels = self.match_channels(&Vec::from_iter(peers.iter().map(end)), |_| true)?;
        let mut all = Vec::from_iter((0..self.node().geometry.ranks).map(|_| None));
        peers.iter().zip(channels).for_each(|(&(_, on_host), channel)| all[on_host] = channel);
        comm.mailboxes.get_or_init(|| all.into());
        Ok(())
    }
}
