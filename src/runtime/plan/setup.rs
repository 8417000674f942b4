//! Matches the two ends of channels, and gives them slots where both have room.

use std::collections::BTreeSet;

use super::messages::{RECEIVE, SEND};
use crate::runtime::{Address, Call, Contents, Context, LibraryTag, SendMode};
use crate::shm::{Channel, Slot};
use crate::sys::life;
use crate::types::{Datatype, Owned, Result, bytes, error};

/// One end of a channel.
#[derive(Clone, Copy)]
pub(super) struct Neighbour {
    pub(super) peer: usize,
    /// The tags of what this rank sends and receives. The peer has them the other way round.
    pub(super) tags: [usize; 2],
    /// The bytes that this rank sends and receives in each turn.
    pub(super) bytes: [usize; 2],
}

impl Neighbour {
    pub(super) fn address(&self, context: &Context, side: usize) -> Address {
        context.library(Some(self.peer), self.tags[side] as u32)
    }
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
        context: &Context,
        ends: &[Neighbour],
        near: impl Fn(usize) -> bool,
    ) -> Result<Vec<Option<Channel<WORDS>>>> {
        let distinct =
            |at: usize| BTreeSet::from_iter(ends.iter().map(|it| (it.peer, it.tags[at])));
        assert!(distinct(0).len() == ends.len() && distinct(1).len() == ends.len());
        let node = self.comm.job.node;
        node.inspect(|node| node.reclaim());

        let mut slots = Vec::new();
        for end @ &Neighbour { peer, tags: [out, back], bytes: [sent, received] } in ends {
            let slot = node.filter(|_| near(peer)).and_then(|it| it.reserve(sent.max(received)));
            let at = slot.as_ref().map_or(usize::MAX, Slot::offset);
            let own = Offer { tags: [back, out], bytes: [received, sent], slot: at };
            self.post_value(end.address(context, SEND), own);
            slots.push(slot);
        }
        let (mut channels, mut verdict) = (Vec::new(), Ok(()));
        for (end, slot) in ends.iter().zip(slots) {
            let theirs: Offer = self.receive_value(end.address(context, RECEIVE));
            let theirs = Some(theirs).filter(|it| (it.tags, it.bytes) == (end.tags, end.bytes));
            if theirs.is_none() {
                let peer = self.comm.world_rank(end.peer);
                verdict = Err(error!(Mismatch, "the plan of rank {peer} does not fit this one"));
            }
            let theirs = theirs.map(|offer| offer.slot).filter(|&at| at != usize::MAX);
            channels.push(node.zip(slot).and_then(|(node, slot)| match theirs {
                // SAFETY: the peer is in this call, has found the same two offers, and does likewise.
                Some(theirs) => Some(unsafe { node.connect(slot, theirs) }),
                None => {
                    node.release(slot);
                    None
                }
            }));
        }
        if verdict.is_err() {
            channels.drain(..).flatten().for_each(|channel| self.comm.job.close(channel));
        }
        verdict.map(|()| channels).map_err(|error| error.unshared())
    }

    /// Sends, and waits for nobody.
    pub(super) fn post(&self, to: Address, contents: &Contents, data: Owned) {
        drop(
            self.start_send(to, contents, data, SendMode::Standard)
                .unwrap_or_else(|why| life::fail(why)),
        );
    }

    pub(super) fn post_value<T: Datatype>(&self, to: Address, value: T) {
        self.post(to, &Contents::of::<T>(1).unnamed(), Owned::new(vec![value]));
    }

    /// Receives a value that the peer is known to send.
    pub(super) fn receive_value<T: Datatype>(&self, from: Address) -> T {
        let (mut values, room) = ([bytes::blank()], &Contents::of::<T>(1));
        let outcome = bytes::overwrite(&mut values, |data| self.receive_exact(from, room, data));
        outcome.map(|()| values[0]).expect("the two ends keep in step")
    }

    /// Gives the communicator a channel for each step of its exchange that stays on a host, unless it
    /// has them. Nonblocking collectives, which cannot use the mailboxes that all communicators share,
    /// then need no packets. All ranks must have agreed on the call.
    pub(crate) fn open_mailboxes(&self) -> Result<()> {
        let comm = self.comm;
        if comm.route.host().is_none_or(|host| host.members.len() == 1)
            || comm.mailboxes.get().is_some()
        {
            return Ok(());
        }
        let peers =
            BTreeSet::from_iter(comm.steps.iter().filter_map(|it| Some((it.peer, it.on_host?))));
        let (tags, room) = ([LibraryTag::Mailbox as usize; 2], comm.short.max(comm.short_message));
        let end = |&(peer, _): &_| Neighbour { peer, tags, bytes: [room.max(64); 2] };
        let ends = Vec::from_iter(peers.iter().map(end));
        let channels = self.match_channels(&comm.context, &ends, |_| true)?;
        let mut all = Vec::from_iter((0..self.node().geometry.ranks).map(|_| None));
        peers.iter().zip(channels).for_each(|(&(_, on_host), channel)| all[on_host] = channel);
        comm.mailboxes.get_or_init(|| all.into());
        Ok(())
    }
}
