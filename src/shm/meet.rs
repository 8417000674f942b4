//! The one way in which ranks synchronise: a walk through their meetings.
//!
//! In a meeting each of two ranks posts exactly once. Both count their meetings, across all
//! communicators. Their two mailboxes change hands each time: a rank posts in the one that it read
//! last, whose lines are then already in its cache.
//!
//! - A post writes the payload and the signature, then the flag with `Release`. The peer reads
//!   them only after it has seen that flag with `Acquire`.
//! - A rank posts in a mailbox only after it has finished reading it, and the peer does not look at
//!   that payload again before it has seen the new flag.
//! - When a walk ends, this rank has heard from every member, at first hand or not. So a walk is a
//!   barrier, and all members know whether any two signatures differed.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::geometry::Geometry;
use super::host_ranks::{Exchange, HostRanks, Role};
use super::memory::Memory;
use crate::base::simd::{claim_start, copy};
use crate::data::bytes::Byte;

/// A flag holds the meeting's number in its high half, then this bit, then the payload's length.
const DISCORD: u64 = 1 << 31;
/// The bits of a signature that stand for the communicator.
const COMMUNICATOR: u64 = !0 << 40;

/// One rank's view of the window.
pub(crate) struct Node<M> {
    pub(super) memory: M,
    pub(crate) geometry: Geometry,
    /// The meetings so far with each rank of the host.
    counts: Box<[Cell<u32>]>,
}

/// Why a walk failed. No buffer has been changed.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Mismatch {
    /// The members' calls differ. All of them know it, and can go on.
    Calls,
    /// This rank of the host is in a call on another communicator. Nothing can go on.
    Communicators(usize),
}

/// What a rank does while a peer keeps it waiting.
pub(crate) trait Idle {
    /// Polls `ready` until it gives a value. `peer` is a rank on the host.
    fn until(&self, peer: usize, ready: impl FnMut() -> Option<u64>) -> u64;
}

/// What travels along with a walk.
pub(super) trait Payload {
    /// What this rank has gathered so far.
    fn outgoing(&self) -> &[Byte];
    /// Takes in a peer's cargo. `complete` says that all signatures are now known to agree.
    fn merge(&mut self, theirs: &[Byte], theirs_first: bool, complete: bool);
    /// Takes the finished result.
    fn replace(&mut self, result: &[Byte]);
}

impl Payload for () {
    fn outgoing(&self) -> &[Byte] {
        &[]
    }
    fn merge(&mut self, _: &[Byte], _: bool, _: bool) {}
    fn replace(&mut self, _: &[Byte]) {}
}

impl<M: Memory> Node<M> {
    pub(crate) fn new(memory: M, geometry: Geometry) -> Self {
        Self { memory, geometry, counts: vec![Cell::new(0); geometry.ranks].into() }
    }

    /// This rank's part in one call of `group`, whose arguments have the fingerprint `call`.
    #[inline(always)]
    pub(crate) fn party<'a, I: Idle>(
        &'a self,
        group: &'a HostRanks,
        communicator: u64,
        call: u64,
        idle: &'a I,
    ) -> ShmCall<'a, M, I> {
        let signature = (communicator & COMMUNICATOR) | (call & !COMMUNICATOR);
        ShmCall { node: self, group, signature, idle }
    }
}

pub(crate) struct ShmCall<'a, M, I> {
    pub(super) node: &'a Node<M>,
    pub(crate) group: &'a HostRanks,
    signature: u64,
    idle: &'a I,
}

impl<M: Memory, I: Idle> ShmCall<'_, M, I> {
    /// Waits for all members, and compares their calls.
    #[inline]
    pub(crate) fn barrier(&self) -> Result<(), Mismatch> {
        self.walk(&mut ())
    }

    #[inline(always)]
    pub(super) fn walk(&self, cargo: &mut impl Payload) -> Result<(), Mismatch> {
        let Node { memory, counts, .. } = self.node;
        let mut agreed = true;
        for meeting @ &Exchange { peer, role, .. } in &self.group.meetings {
            let count = counts[peer].get().wrapping_add(u32::from(role != Role::Answer));
            counts[peer].set(count);
            let turn = count as usize % 2;
            if role != Role::Collect {
                let payload = if agreed { cargo.outgoing() } else { &[] };
                self.post(meeting.mailboxes[turn], count, agreed, payload);
            }
            if role == Role::Answer {
                continue;
            }
            let inbox = meeting.mailboxes[1 - turn];
            let flag = self.idle.until(peer, || {
                Some(memory.load(inbox, Acquire)).filter(|flag| (flag >> 32) as u32 == count)
            });
            let difference = memory.load(inbox + 8, Relaxed) ^ self.signature;
            if difference & COMMUNICATOR != 0 {
                return Err(Mismatch::Communicators(peer));
            }
            agreed &= difference == 0 && flag & DISCORD == 0;
            if agreed {
                let len = (flag & (DISCORD - 1)) as usize;
                memory.read(inbox + Geometry::payload_offset(len), len, |theirs| {
                    claim_start(theirs);
                    match role {
                        Role::Defer => cargo.replace(theirs),
                        _ => cargo.merge(theirs, meeting.peer_first, meeting.completes),
                    }
                });
            }
        }
        if agreed { Ok(()) } else { Err(Mismatch::Calls) }
    }

    #[inline(always)]
    fn post(&self, outbox: usize, count: u32, agreed: bool, payload: &[Byte]) {
        let (memory, len) = (&self.node.memory, payload.len());
        assert!(len <= self.node.geometry.payload);
        if len > 0 {
            memory.write(outbox + Geometry::payload_offset(len), len, |room| {
                copy(room, payload);
            });
        }
        memory.store(outbox + 8, self.signature, Relaxed);
        let discord = if agreed { 0 } else { DISCORD };
        memory.store(outbox, (u64::from(count) << 32) | discord | len as u64, Release);
    }
}
