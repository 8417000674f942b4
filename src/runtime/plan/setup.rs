//! Matches the two ends of channels, and gives them slots where both have room.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{ChannelSpec, Lane};
use crate::runtime::call::Call;
use crate::runtime::context::{Address, Context, LibraryTag};
use crate::runtime::message::{Contents, SendMode};
use crate::shm::{Channel, Slot};
use crate::sys::life;
use crate::types::{Datatype, Element, ElementsMut, Owned, Result, bytes, error};

/// What each end tells the other.
#[derive(Clone, Copy, rankwise_derive::Datatype)]
#[repr(C)]
struct Offer {
    send: Lane,
    receive: Lane,
    /// Where the sender's slot is, or `NO_SLOT`.
    slot: usize,
}

const NO_SLOT: usize = usize::MAX;

impl ChannelSpec {
    pub(super) fn to(&self, context: &Context) -> Address {
        context.library(Some(self.peer), self.send.tag as u32)
    }

    pub(super) fn from(&self, context: &Context) -> Address {
        context.library(Some(self.peer), self.receive.tag as u32)
    }
}

impl Call<'_> {
    /// Compares each end with its peer's, and returns its slots if that is near and both have room.
    /// No other message may be under way with these tags.
    pub(super) fn match_channels<const WORDS: usize>(
        &self,
        context: &Context,
        ends: &[ChannelSpec],
    ) -> Result<Vec<Option<Channel<WORDS>>>> {
        let sends = FxHashSet::from_iter(ends.iter().map(|end| (end.peer, end.send.tag)));
        let receives = FxHashSet::from_iter(ends.iter().map(|end| (end.peer, end.receive.tag)));
        assert!(sends.len() == ends.len() && receives.len() == ends.len());
        let job = &self.comm.job;
        job.node.iter().for_each(|node| node.reclaim());
        let mut slots = Vec::new();
        for end @ &ChannelSpec { peer, send, receive, .. } in ends {
            let slot = self
                .comm
                .is_near(peer)
                .then(|| job.node().reserve(send.bytes.max(receive.bytes)))
                .flatten();
            self.post_value(
                end.to(context),
                Offer { send, receive, slot: slot.as_ref().map_or(NO_SLOT, Slot::offset) },
            );
            slots.push(slot);
        }
        let mut channels = Vec::new();
        let mut misfit = None;
        for (end, slot) in ends.iter().zip(slots) {
            let theirs: Offer = self.receive_value(end.from(context));
            let fits = theirs.send == end.receive && theirs.receive == end.send;
            if !fits {
                misfit = Some(self.comm.world_rank(end.peer));
            }
            channels.push(match slot {
                Some(slot) if fits && theirs.slot != NO_SLOT => {
                    // SAFETY: the peer is in this call, has found the same two offers, and does likewise.
                    Some(unsafe { job.node().connect(slot, theirs.slot) })
                }
                Some(slot) => {
                    job.node().release(slot);
                    None
                }
                None => None,
            });
        }
        let Some(peer) = misfit else { return Ok(channels) };
        channels.into_iter().flatten().for_each(|channel| job.node().close(channel));
        Err(error!(Mismatch, "the plan of rank {peer} does not fit this one"))
    }

    /// Sends a value, and waits for nobody.
    pub(super) fn post_value<T: Datatype>(&self, to: Address, value: T) {
        let contents = &Contents::of(Element::of::<T>(), 1).unnamed();
        let started = self.start_send(to, contents, Owned::new(vec![value]), SendMode::Standard);
        drop(started.unwrap_or_else(|why| life::fail(why)));
    }

    /// Receives a value that the peer is known to send.
    pub(super) fn receive_value<T: Datatype>(&self, from: Address) -> T {
        let mut values = [bytes::blank()];
        self.receive_into(from, &mut ElementsMut::of(&mut values))
            .expect("the two ends keep in step");
        values[0]
    }

    /// Gives the communicator a channel for each step of its exchange that stays on a host, unless it
    /// has them. Nonblocking collectives, which cannot use the mailboxes that all communicators share,
    /// then need no packets. All ranks must have agreed on the call.
    pub(crate) fn open_mailboxes(&self) {
        let comm = self.comm;
        let peers = FxHashMap::from_iter(
            comm.steps.iter().filter_map(|step| Some((step.peer, step.on_host?))),
        );
        if peers.is_empty() || comm.mailboxes.get().is_some() {
            return;
        }
        let lane = Lane {
            tag: LibraryTag::Mailbox as usize,
            bytes: comm.short.max(comm.short_message).max(64),
        };
        let end = |&peer| ChannelSpec { peer, send: lane, receive: lane, ..ChannelSpec::default() };
        let ends = Vec::from_iter(peers.keys().map(end));
        let channels =
            self.match_channels(&comm.context, &ends).expect("all ranks have these lanes");
        let mut all = Vec::from_iter((0..comm.job.node().geometry.ranks).map(|_| None));
        for (&on_host, channel) in peers.values().zip(channels) {
            all[on_host] = channel;
        }
        comm.mailboxes.get_or_init(|| all.into());
    }
}
