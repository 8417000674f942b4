//! Carries packets between the ranks of a job, in order for each pair.
//!
//! Within a host a packet goes into a ring, if the pair has one and it has room. Any other is an MPI
//! message into an *inbox*: a receive from any rank that is always posted, and that no packet exceeds.
//! Where MPI loses such receives, an inbox is posted only for a packet that a probe has found.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Claim, Destination, EAGER, Header, State};
use crate::shm::{Node, RingReader, RingWriter, SharedSegment};
use crate::sys::{self, MpiCall, life};
use crate::types::{Byte, bytes, copy};

/// The bytes in an inbox. Over TCP, two copies of so many cost about what a header of its own does.
const INBOX: usize = 72 << 10;
const INBOXES: usize = 4;
const TAG: usize = 0;
/// The calls of MPI that test each standing inbox and then probe.
pub(super) const THOROUGH_LOOK: usize = INBOXES + 1;
pub(crate) const PACKET_OVERHEAD: usize = size_of::<Header>();
/// For collectives, whose packets stay under the eager limit of Open MPI's TCP transport.
pub(crate) const LARGEST_PAYLOAD: usize = (64 << 10) - 128 - PACKET_OVERHEAD;

/// The bytes of payload that share a cache line with the flag and the header in a ring.
const IN_THE_FIRST_LINE: usize = 16;
/// The most packets to one peer that are in MPI's hands at once. Long lists make MPI slow.
const WINDOW: usize = 64;
/// How often a sender looks for room in a ring that has just become full, which takes some tens of µs.
const LOOKS_FOR_ROOM: u32 = 1024;

#[derive(Default)]
pub(super) struct Wire {
    /// `None` once the wire is closed.
    comm: Option<sys::Comm>,
    node: Option<Rc<Node<SharedSegment>>>,
    /// The number on this host of each other rank that shares the node.
    near: FxHashMap<usize, usize>,
    /// By rank, from the first packet to or from it.
    peers: Vec<Option<Box<Peer>>>,
    /// The peers that have a ring to this rank.
    ring_writers: Vec<usize>,
    /// In the order in which MPI fills them.
    inboxes: VecDeque<Inbox>,
    /// How many inboxes are always posted.
    standing: usize,
    /// The calls of MPI that are still to be spent on a thorough look. That goes past the first inbox,
    /// whose packet may need a sender that is busy. One call may only fetch what a later one finds.
    pub(super) thorough_calls: usize,
    /// Posting an inbox again takes time, so that waits until this rank next looks for packets.
    used_inbox: Option<Vec<Byte>>,
    /// The peers that have outgoing packets.
    busy: Vec<usize>,
}

#[derive(Default)]
struct Peer {
    /// The sequence numbers of the next packet to it, and from it.
    next_out: u32,
    next_in: u32,
    /// Set once a ring has been asked for, to whether one was left.
    ring_to: Option<Option<RingWriter>>,
    /// Whether that ring had no room for the last packet.
    was_full: bool,
    ring_from: Option<RingReader>,
    /// The packets for MPI that it is not done with. `requests` are those of the first ones.
    outgoing: VecDeque<Vec<Byte>>,
    requests: VecDeque<sys::Request>,
}

struct Inbox {
    request: sys::Request,
    memory: Vec<Byte>,
    /// Set once its packet is whole.
    status: Option<sys::Status>,
}

#[inline]
fn peer_of(peers: &mut [Option<Box<Peer>>], rank: usize) -> &mut Peer {
    peers[rank].get_or_insert_default()
}

#[inline]
fn split(packet: &[Byte]) -> (Header, &[Byte]) {
    let (header, payload) = packet.split_at(PACKET_OVERHEAD);
    (bytes::read(header).expect("a header is plain numbers"), payload)
}

impl Wire {
    pub(super) fn new(
        comm: sys::Comm,
        node: Option<Rc<Node<SharedSegment>>>,
        near: FxHashMap<usize, usize>,
    ) -> Self {
        let mut this = Self {
            peers: Vec::from_iter((0..comm.size).map(|_| None)),
            comm: Some(comm),
            node,
            near,
            standing: if sys::loaded().loses_wildcard_receives() { 0 } else { INBOXES },
            ..Self::default()
        };
        for _ in 0..this.standing {
            this.post_inbox(None);
        }
        this
    }

    /// No packet may be under way, and none can be sent or read afterwards.
    pub(super) fn close(&mut self) {
        assert!(self.is_flushed());
        self.inboxes.drain(..).for_each(|inbox| inbox.request.cancel());
        *self = Self::default();
    }

    pub(super) fn comm(&self) -> &sys::Comm {
        self.comm.as_ref().expect("the job has not ended")
    }

    fn post_inbox(&mut self, source: Option<usize>) {
        let mut memory = self.used_inbox.take().unwrap_or_else(|| vec![Byte::ZERO; INBOX]);
        let call = MpiCall::Receive { source, tag: TAG, data: &mut memory };
        // SAFETY: only `send_through_mpi` makes messages with this tag, and none longer than an inbox. The
        // memory stays in `inboxes` until the request is over. Only `close` drops a wire, and cancels it first.
        let request = unsafe { sys::Request::start(self.comm(), call) };
        self.inboxes.push_back(Inbox { request, memory, status: None });
    }

    /// Whether a packet from `peer` would need no new connection, which can take many polls.
    pub(super) fn is_connected(&mut self, peer: usize) -> bool {
        peer_of(&mut self.peers, peer).next_in != 0 || self.near.contains_key(&peer)
    }

    /// Whether so many `bytes` of data are to travel with their header through MPI.
    pub(super) fn is_short(&self, to: &Destination, bytes: usize) -> bool {
        // Within a host MPI copies a longer message once, and a packet would add two copies.
        let most = if self.near.contains_key(&to.peer) { EAGER } else { INBOX };
        PACKET_OVERHEAD + bytes <= most.min(to.cap)
    }

    /// Sends a packet whose payload has two parts and returns true, if there is a ring with room for it.
    #[inline]
    pub(super) fn write_to_the_ring(
        &mut self,
        to: &Destination,
        header: Header,
        [first, second]: [&[Byte]; 2],
    ) -> bool {
        let len = first.len() + second.len();
        let fits = |node: &&Node<_>| to.may_use_a_ring && node.geometry.fits_a_ring(len);
        let Some(node) = self.node.as_deref().filter(fits) else { return false };
        let Peer { ring_to, was_full, next_out, .. } = peer_of(&mut self.peers, to.peer);
        let claim = || node.claim_ring(*self.near.get(&to.peer)?, self.comm.as_ref()?.rank);
        let Some(writer) = ring_to.get_or_insert_with(claim) else { return false };
        let fill = |record: &mut [Byte]| {
            let (start, rest) = record.split_at_mut(PACKET_OVERHEAD);
            let (for_first, for_second) = rest.split_at_mut(first.len());
            // The reader watches the first line, so all stores to it come last and close together.
            if let Some((head, tail)) = second.split_first_chunk::<IN_THE_FIRST_LINE>() {
                copy(&mut for_second[IN_THE_FIRST_LINE..], tail);
                for_second[..IN_THE_FIRST_LINE].copy_from_slice(head);
            } else {
                copy(for_second, second);
            }
            for_first.copy_from_slice(first);
            start.copy_from_slice(bytes::of_one(&Header { sequence: *next_out, ..header }));
        };
        let looks = if *was_full { 1 } else { LOOKS_FOR_ROOM };
        let is_sent = (0..looks).any(|_| node.write_record(writer, PACKET_OVERHEAD + len, fill));
        *was_full = !is_sent;
        *next_out = next_out.wrapping_add(is_sent.into());
        is_sent
    }

    /// Sends a packet whose payload has two parts. It waits for nobody.
    pub(super) fn send_through_mpi(
        &mut self,
        dest: usize,
        mut header: Header,
        [first, second]: [&[Byte]; 2],
        state: &mut State,
    ) {
        let len = PACKET_OVERHEAD + first.len() + second.len();
        assert!(len <= INBOX);
        let Peer { outgoing, next_out, .. } = peer_of(&mut self.peers, dest);
        header.sequence = std::mem::replace(next_out, next_out.wrapping_add(1));
        let mut packet = state.pool.take(len).unwrap_or_else(|why| life::fail(why));
        for part in [bytes::of_one(&header), first, second] {
            bytes::append(&mut packet, part);
        }
        outgoing.push_back(packet);
        if outgoing.len() == 1 {
            self.busy.push(dest);
        }
        self.flush_backlog(dest, state);
    }

    #[inline]
    pub(super) fn is_flushed(&self) -> bool {
        self.busy.is_empty()
    }

    /// Moves the packets to `dest` on. Returns whether MPI is done with all of them.
    #[inline]
    pub(super) fn flush(&mut self, dest: usize, state: &mut State) -> bool {
        self.peers[dest].as_ref().is_none_or(|peer| peer.outgoing.is_empty())
            || self.flush_backlog(dest, state)
    }

    fn flush_backlog(&mut self, dest: usize, state: &mut State) -> bool {
        let comm = self.comm.as_ref().expect("the job has not ended");
        let Peer { outgoing, requests, .. } = peer_of(&mut self.peers, dest);
        while !outgoing.is_empty() {
            while let Some(data) = outgoing.get(requests.len())
                && state.transfers.may_post(requests.len(), WINDOW)
            {
                let call = MpiCall::Send { dest, tag: TAG, data, synchronous: false };
                // SAFETY: the packet stays in `outgoing` until its request is over.
                requests.push_back(unsafe { sys::Request::start(comm, call) });
            }
            if !requests.front_mut().is_some_and(sys::Request::test) {
                return false;
            }
            requests.pop_front();
            state.pool.keep(outgoing.pop_front().expect("the request's packet"));
        }
        let at = self.busy.iter().rposition(|&peer| peer == dest).expect("it had packets");
        self.busy.swap_remove(at);
        true
    }

    #[inline]
    pub(super) fn has_a_ring_from(&self, peer: usize) -> bool {
        self.peers[peer].as_ref().is_some_and(|peer| peer.ring_from.is_some())
    }

    /// Looks up to `looks` times into the ring from `source`, and returns whether `state` has read a packet.
    #[inline]
    pub(super) fn watch_ring(
        &mut self,
        source: usize,
        looks: u32,
        state: &mut State,
        claim: &mut Claim<'_>,
    ) -> bool {
        let Peer { ring_from, next_in, .. } = peer_of(&mut self.peers, source);
        let (Some(node), Some(reader)) = (&self.node, ring_from) else { return false };
        let mut take = |packet: &[Byte]| {
            let (header, payload) = split(packet);
            // Otherwise an earlier packet is still on its way through MPI.
            let is_next = header.sequence == *next_in;
            if is_next {
                *next_in = next_in.wrapping_add(1);
                state.read(source, &header, payload, claim);
            }
            is_next
        };
        for look in 0..looks {
            if look > 0 {
                std::hint::spin_loop();
            }
            if node.read_record(reader, &mut take) {
                return true;
            }
        }
        false
    }

    fn open_rings(&mut self) {
        while let Some((reader, source)) = self.node.as_deref().and_then(Node::open_ring) {
            peer_of(&mut self.peers, source).ring_from = Some(reader);
            self.ring_writers.push(source);
        }
    }

    /// Moves outgoing packets on, and looks once for a packet in each ring and in the inboxes. Returns
    /// whether there was any.
    pub(super) fn poll(&mut self, state: &mut State, claim: &mut Claim<'_>) -> bool {
        for at in (0..self.busy.len()).rev() {
            self.flush_backlog(self.busy[at], state);
        }
        self.open_rings();
        let mut has_read = false;
        for at in 0..self.ring_writers.len() {
            has_read |= self.watch_ring(self.ring_writers[at], 1, state, claim);
        }
        if self.inboxes.len() < self.standing {
            self.post_inbox(None);
        }
        loop {
            let is_thorough = self.thorough_calls > 0;
            let inboxes = if is_thorough { self.inboxes.len() } else { self.inboxes.len().min(1) };
            if (0..inboxes).any(|at| self.poll_inbox(at, state, claim)) {
                return true;
            }
            // A packet that has found no inbox shows that there is none, or that all wait for busy senders.
            if (is_thorough || self.inboxes.is_empty())
                && let Some(waiting) = self.comm().probe(TAG)
            {
                self.post_inbox(Some(waiting.source));
                if self.poll_inbox(self.inboxes.len() - 1, state, claim) {
                    return true;
                }
            }
            self.thorough_calls = self.thorough_calls.saturating_sub(self.standing + 1);
            if self.thorough_calls == 0 {
                return has_read;
            }
        }
    }

    fn poll_inbox(&mut self, at: usize, state: &mut State, claim: &mut Claim<'_>) -> bool {
        let Inbox { request, memory, status } = &mut self.inboxes[at];
        *status = status.or_else(|| request.test_receive());
        let Some(sys::Status { source, bytes }) = *status else { return false };
        let header = split(memory).0;
        // The packets before it lie in the ring, or in earlier inboxes.
        while peer_of(&mut self.peers, source).next_in != header.sequence {
            self.open_rings();
            if !self.watch_ring(source, 1, state, claim) {
                return false;
            }
        }
        peer_of(&mut self.peers, source).next_in = header.sequence.wrapping_add(1);
        let memory = self.inboxes.remove(at).expect("it was tested").memory;
        state.read(source, &header, &memory[PACKET_OVERHEAD..bytes], claim);
        self.used_inbox = Some(memory);
        true
    }
}
