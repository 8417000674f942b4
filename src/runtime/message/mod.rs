//! The one protocol under every message. docs/architecture.md describes it, under "Messages".
//!
//! A message starts with a *packet*: a header, and the data if that is short. The [`wire`] carries
//! packets, in order, through rings in shared memory or into MPI receives that are always posted. Long
//! data follows as a [`transfer`], whose receive is posted only after its header has been read.
//! This module matches messages with receives itself, so MPI never sees a length that is not known.

mod arrivals;
mod header;
mod pool;
mod queues;
mod requests;
mod transfer;
mod wire;

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;

use self::arrivals::{Arrivals, Claim};
use self::header::{Notice, type_names};
use self::pool::Pool;
use self::queues::Queues;
use self::requests::Request;
use self::transfer::Transfers;
use self::wire::Wire;
use crate::shm::{Node, SharedSegment};
use crate::sys;
use crate::types::{Byte, Result, bytes};

pub(crate) use self::header::{
    ANY, CONTROL, Contents, Found, Header, Key, LARGEST_TAG, WAVES, library_context, user_context,
};
pub(crate) use self::requests::SendMode;
pub(crate) use self::wire::{LARGEST_PAYLOAD, PACKET_OVERHEAD};

/// MPI libraries send up to so many bytes without waiting for the receiver, also within a host.
pub(crate) const EAGER: usize = 4000;
/// After so long, a rank that waits takes in the long messages that no receive has asked for.
const TAKE_IN_AFTER: Duration = Duration::from_micros(500);
/// After so long one more message may exceed the allowance, taken in or left as a copy.
const EXCEED_AFTER: Duration = Duration::from_millis(250);
/// The most packets that are read at a time, so that a stream of them leaves time for other work.
const AT_A_TIME: usize = 256;

/// Where a message goes.
#[derive(Clone, Copy)]
pub(crate) struct Destination {
    /// A rank of the job.
    pub(crate) peer: usize,
    pub(crate) key: Key,
    /// The most bytes in one MPI message.
    pub(crate) cap: usize,
    pub(crate) may_use_a_ring: bool,
}

/// What a receive looks for.
#[derive(Clone, Copy)]
pub(crate) struct Source {
    /// A rank of the job, unless the key has [`ANY`] source.
    pub(crate) peer: Option<usize>,
    pub(crate) key: Key,
}

/// What the search for deadlocks adds up over all ranks. Each count only grows.
#[derive(Clone, Copy, Default, PartialEq, rankwise_derive::Datatype)]
#[repr(C)]
pub(crate) struct Counts {
    /// A packet is begun by its sender and ended by its reader. A transfer is begun twice by its
    /// receiver, and ended once by each of its two ranks.
    pub(crate) begun: u64,
    pub(crate) ended: u64,
    /// Whatever else a rank has done that may let it or another rank go on.
    pub(crate) steps: u64,
}

/// This rank's end of all messages of a job.
#[derive(Default)]
pub(crate) struct Endpoint {
    wire: Wire,
    state: State,
    /// The peers that have been told the name of a type, each with its fingerprint.
    named: FxHashSet<(usize, u64)>,
    /// The one of those that was looked up last.
    last_named: Option<(usize, u64)>,
    /// The bytes that this rank has sent with their headers since it last looked for packets.
    sent_unheard: usize,
    /// When a long send last looked into all inboxes for a notice.
    last_thorough_look: Option<Instant>,
    /// Whether a send may end although its copy is still under way.
    pub(super) leaves_copies: bool,
    /// Whether, in this wait, there has been no memory for a message that a stall needs taken in.
    pub(crate) lacks_memory: bool,
}

/// All that reading a packet can change.
#[derive(Default)]
struct State {
    rank: usize,
    requests: Slab<Request>,
    /// The started receives that no message has matched.
    posted: Queues<Key>,
    arrivals: Arrivals,
    transfers: Transfers,
    /// For outgoing packets too.
    pool: Pool,
    /// What reading has left to be sent.
    notices: VecDeque<(usize, Notice)>,
    /// The peers that have asked for long messages only, since they hold many of ours.
    throttled_by: FxHashSet<usize>,
    /// The peers that may block in other code while they have a receive from this rank.
    blocking_peers: FxHashSet<usize>,
    /// The peers that have been told so of this rank, and those that have confirmed it.
    warned_peers: FxHashSet<usize>,
    confirmed_by: FxHashSet<usize>,
    /// The bytes of the copies that are still under way after their sends have ended.
    left_bytes: usize,
    counts: Counts,
}

impl Endpoint {
    /// Collective over `comm`. `near` gives the number on this host of each rank that shares `node`.
    pub(crate) fn new(
        comm: &sys::Comm,
        node: Option<Rc<Node<SharedSegment>>>,
        near: FxHashMap<usize, usize>,
    ) -> Result<Self> {
        let transfers = Transfers::new(comm.duplicate()?);
        let state = State { rank: comm.rank, transfers, ..State::default() };
        Ok(Self { wire: Wire::new(comm.duplicate()?, node, near), state, ..Self::default() })
    }

    /// Gives up MPI's requests and the memory. No message may be under way anywhere in the job.
    pub(crate) fn close(&mut self) {
        self.wire.close();
        self.state = State { counts: self.state.counts, ..State::default() };
    }

    /// The communicator of the job, for collectives that all its ranks are known to make.
    pub(crate) fn comm(&self) -> &sys::Comm {
        self.wire.comm()
    }

    pub(crate) fn counts(&self) -> Counts {
        self.state.counts
    }

    /// Sends a packet with two parts, which must fit [`LARGEST_PAYLOAD`]. It never waits.
    #[inline]
    pub(crate) fn send_packet(&mut self, to: &Destination, payload: [&[Byte]; 2]) {
        self.post(to, Header::new(to.key, &Contents::BYTES), payload);
    }

    #[inline]
    fn post(&mut self, to: &Destination, header: Header, payload: [&[Byte]; 2]) {
        self.state.counts.begun += u64::from(to.key.context != WAVES);
        if !self.wire.write_to_the_ring(to, header, payload) {
            self.wire.send_through_mpi(to.peer, header, payload, &mut self.state);
        }
    }

    /// Whether MPI is done with all packets to `peer`. Until then it may need this rank's calls.
    #[inline]
    pub(crate) fn has_sent_all_to(&mut self, peer: usize) -> bool {
        self.wire.flush(peer, &mut self.state)
    }

    pub(crate) fn has_sent_all(&self) -> bool {
        self.wire.is_flushed()
    }

    /// Reads what has come, and moves sends and transfers on.
    pub(crate) fn progress(&mut self) {
        self.read_up_to(AT_A_TIME);
        self.state.advance_transfers();
    }

    fn read_up_to(&mut self, packets: usize) {
        for _ in 0..packets {
            if !self.read(&mut Claim::default()) {
                break;
            }
        }
    }

    /// Looks once for packets on all ways. Returns whether there were any.
    fn read(&mut self, claim: &mut Claim<'_>) -> bool {
        let has_read = self.wire.poll(&mut self.state, claim);
        self.sent_unheard = 0;
        self.send_notices();
        has_read
    }

    /// Reads packets until `is_done`, and gives up after about `tries` looks that find nothing. It looks
    /// mostly into the ring from `peer`, which costs far less than asking MPI.
    #[inline]
    fn listen(
        &mut self,
        peer: Option<usize>,
        tries: u32,
        claim: &mut Claim<'_>,
        is_done: impl Fn(&mut Self, &Claim<'_>) -> bool,
    ) -> bool {
        const LOOKS_FOR_A_POLL: u32 = 32;
        let (mut tries_left, mut packets_left) = (tries, AT_A_TIME);
        while tries_left > 0 && packets_left > 0 {
            let Self { wire, state, .. } = self;
            let is_quiet = state.transfers.is_idle() && wire.is_flushed();
            let watched = peer.filter(|&peer| is_quiet && wire.has_a_ring_from(peer));
            let looks = tries_left.min(if watched.is_some() { LOOKS_FOR_A_POLL } else { 2 });
            if watched.is_some_and(|peer| wire.watch_ring(peer, looks, state, claim))
                || self.read(claim)
            {
                packets_left -= 1;
                self.sent_unheard = 0;
                self.send_notices();
            } else {
                tries_left -= looks;
            }
            self.state.advance_transfers();
            if is_done(self, claim) {
                return true;
            }
        }
        false
    }

    #[inline]
    fn send_notices(&mut self) {
        while let Some((peer, notice)) = self.state.notices.pop_front() {
            self.notify(peer, &notice, false);
        }
    }

    #[cold]
    fn notify(&mut self, peer: usize, notice: &Notice, may_use_a_ring: bool) {
        if peer == self.state.rank {
            return self.state.heed(peer, *notice);
        }
        let key = Key { context: CONTROL, source: self.state.rank as u32, tag: Notice::TAG };
        let to = Destination { peer, key, cap: EAGER, may_use_a_ring };
        self.send_packet(&to, [bytes::of_one(notice), &[]]);
    }

    /// Does what helps other ranks on, for a rank that has `waited` so long without success. It may
    /// know that it waits for one `sender` alone.
    pub(crate) fn relieve(&mut self, waited: Duration, sender: Option<usize>) {
        if waited < TAKE_IN_AFTER {
            self.lacks_memory = false;
            return;
        }
        let is_late = waited >= EXCEED_AFTER;
        self.state.take_in_what_fits(|peer| is_late && sender.is_none_or(|sender| sender == peer));
        self.leaves_copies = is_late || self.state.left_bytes <= arrivals::ALLOWANCE;
        self.wire.thorough_calls = wire::THOROUGH_LOOK;
    }

    /// Whether a sender waits that could go on if this rank took in more.
    pub(crate) fn holds_up_a_sender(&self) -> bool {
        self.state.arrivals.oldest_at_a_sender().is_some() && !self.lacks_memory
    }

    /// Takes in more than the allowance, since no rank can go on otherwise.
    pub(crate) fn break_a_stall(&mut self) {
        self.lacks_memory = self.state.raise_the_allowance().is_err();
        self.send_notices();
    }
}

impl State {
    /// Handles the next packet from `peer`.
    #[inline]
    fn read(&mut self, peer: usize, header: &Header, payload: &[Byte], claim: &mut Claim<'_>) {
        self.counts.ended += u64::from(header.key.context != WAVES);
        if header.key.context == CONTROL && header.key.tag == Notice::TAG {
            return self.heed(peer, bytes::read(payload).expect("only notices have this tag"));
        }
        self.arrive(peer, header, payload, claim).unwrap_or_else(|why| {
            sys::life::fail(format_args!("a message has come that no receive asks for: {why}"))
        });
    }

    #[cold]
    fn heed(&mut self, peer: usize, notice: Notice) {
        match notice {
            Notice::TypeName { fingerprint, name } => {
                type_names().insert(fingerprint, name);
            }
            Notice::ClearToSend { tag } => self.transfers.clear_to_send(tag),
            Notice::Throttle => {
                self.throttled_by.insert(peer);
            }
            Notice::Resume => {
                self.throttled_by.remove(&peer);
            }
            Notice::MayBlock => {
                self.blocking_peers.insert(peer);
                self.notices.push_back((peer, Notice::Understood));
            }
            Notice::Understood => {
                self.confirmed_by.insert(peer);
            }
        }
    }
}
