//! The two mailboxes that each pair of ranks has. README.md argues why they are safe.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Geometry, Memory};
use crate::base::{claim_start, copy};
use crate::check::Header;
use crate::data::Byte;

/// One rank's view of the segment.
pub(crate) struct Node<M> {
    pub(crate) memory: M,
    pub(crate) geometry: Geometry,
    /// This rank's number on the host.
    pub(super) rank: usize,
    /// How often this rank has posted to each rank of the host, and how often it has taken a post.
    counts: Box<[[Cell<u32>; 2]]>,
}

/// This rank and another of the host.
#[derive(Clone, Copy)]
pub(crate) struct Pair {
    peer: usize,
    /// First the mailbox in this rank's share.
    mailboxes: [usize; 2],
}

impl<M: Memory> Node<M> {
    /// # Safety
    ///
    /// The memory must be zero, and used only through one `Node` of this geometry for each rank.
    pub(crate) unsafe fn new(memory: M, geometry: Geometry, rank: usize) -> Self {
        Self { memory, geometry, rank, counts: vec![Default::default(); geometry.ranks].into() }
    }

    pub(crate) fn pair(&self, peer: usize) -> Pair {
        assert!(peer != self.rank && peer < self.geometry.ranks);
        let mailbox = |owner, other| self.geometry.mailbox(owner, other);
        Pair { peer, mailboxes: [mailbox(self.rank, peer), mailbox(peer, self.rank)] }
    }

    /// Posts for a call on `communicator`. The peer's answer to the last post must have been taken.
    #[inline(always)]
    pub(crate) fn post(&self, pair: &Pair, communicator: u64, header: &Header, payload: &[Byte]) {
        let ([posted, taken], len) = (&self.counts[pair.peer], payload.len());
        assert!(taken.get().wrapping_sub(posted.get()) <= 1 && len <= self.geometry.payload);
        let count = posted.get().wrapping_add(1);
        posted.set(count);
        let outbox = pair.mailboxes[count as usize % 2];
        // The peer is reading this line, so all stores to it follow each other closely.
        let ([a, b, c, d], flag) =
            (header.words, u64::from(count) << 32 | header.status << 24 | len as u64);
        // SAFETY: this rank took the last post in this mailbox, and the peer reads it again only
        // after it has seen the new flag.
        unsafe {
            if len > 0 {
                let at = outbox + Geometry::payload_offset(len);
                self.memory.write(at, len, |room| copy(room, payload));
            }
            self.memory.store(outbox + 8, &[communicator, a, b, c, d], Relaxed);
            self.memory.store(outbox, &[flag], Release);
        }
    }

    /// Lends the peer's next post to `work` and returns true, if it has come and is for a call on
    /// `communicator`. It looks up to `tries` times.
    #[inline(always)]
    pub(crate) fn take(
        &self,
        pair: &Pair,
        communicator: u64,
        tries: u32,
        work: impl FnOnce(&Header, &[Byte]),
    ) -> bool {
        let taken = &self.counts[pair.peer][1];
        let count = taken.get().wrapping_add(1);
        let inbox = pair.mailboxes[1 - count as usize % 2];
        // SAFETY: the flag says that the peer has written the payload. It writes here again only
        // after it has taken a post that this rank makes after counting this one.
        unsafe {
            let (mut flag, mut words) = ([0], [0; 5]);
            let has_come = (0..tries).any(|attempt| {
                if attempt > 0 {
                    std::hint::spin_loop();
                }
                self.memory.load(inbox, &mut flag, Acquire);
                (flag[0] >> 32) as u32 == count
            });
            if !has_come {
                return false;
            }
            self.memory.load(inbox + 8, &mut words, Relaxed);
            let ([flag], [theirs, words @ ..]) = (flag, words);
            if theirs != communicator {
                return false;
            }
            let header = Header { status: flag >> 24 & 0xff, words };
            let len = flag as usize & 0xff_ffff;
            self.memory.read(
                inbox + Geometry::payload_offset(len),
                len,
                #[inline(always)]
                |payload| {
                    claim_start(payload);
                    work(&header, payload);
                },
            );
        }
        taken.set(count);
        true
    }

    /// Takes back the last post, if the peer has not answered it.
    ///
    /// # Safety
    ///
    /// The peer must not take that post, and must send this rank a message before it posts again.
    pub(crate) unsafe fn withdraw(&self, pair: &Pair) {
        let [posted, taken] = &self.counts[pair.peer];
        if posted.get() == taken.get().wrapping_add(1) {
            let outbox = pair.mailboxes[posted.replace(taken.get()) as usize % 2];
            // SAFETY: this is a flag.
            unsafe { self.memory.store(outbox, &[u64::from(taken.get()) << 32], Release) };
        }
    }
}
