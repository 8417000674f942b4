//! Where things lie in the segment.
//!
//! Each rank's share holds a mailbox for each peer, two stages, the slots of plans, and rings for messages.

use std::ops::Range;

pub(crate) const LINE: usize = 64;
/// Processors fetch lines in pairs, so mailboxes, slots and rings are whole pairs.
pub(super) const PAIR: usize = 2 * LINE;
/// Shares are whole pages, of any size in use.
const PAGE: usize = 64 << 10;

/// The bytes for all mailboxes of one rank, unless their payloads would then be too short.
const USUAL_MAILBOXES: usize = 384 << 10;
const LARGEST_MAILBOXES: usize = 1056 << 10;
/// A mailbox has this payload at least on up to 256 ranks.
const SHORT_PAYLOAD: usize = 4 << 10;
const LARGEST_PAYLOAD: usize = 32 << 10;
const STAGE: usize = 256 << 10;
/// The most bytes for all rings of one rank.
const RINGS: usize = 1 << 20;
const SMALLEST_RING: usize = 32 << 10;
const LARGEST_RING: usize = 256 << 10;
const LARGEST_SHARE: usize = (4 << 20) - PAGE;

/// The sizes in the segment. All ranks of a host have the same.
#[derive(Clone, Copy)]
pub(crate) struct Geometry {
    pub(crate) ranks: usize,
    /// The most bytes of payload in one mailbox.
    pub(crate) payload: usize,
    /// The bytes in one stage.
    pub(crate) stage: usize,
    /// The usual bytes that a rank moves in one round. A few times as many stay in its cache.
    pub(crate) slice: usize,
    /// The bytes for the slots of plans.
    pub(crate) plans: usize,
    /// How many ranks can send to one rank through rings, and the bytes in each ring.
    pub(crate) rings: usize,
    pub(crate) ring: usize,
}

impl Geometry {
    /// `None` if there are too many ranks for a mailbox each.
    pub(crate) fn new(ranks: usize) -> Option<Self> {
        let usual = (USUAL_MAILBOXES / ranks).clamp(SHORT_PAYLOAD + PAIR, LARGEST_PAYLOAD + PAIR);
        let mailbox = usual.min(LARGEST_MAILBOXES / ranks) / PAIR * PAIR;
        let payload = mailbox.checked_sub(LINE)?;
        Some(Self { ranks, payload, stage: STAGE, slice: 32 << 10, plans: 0, rings: 0, ring: 0 })
    }

    /// With up to `spare` more bytes in each share, of which rings get up to half and plans the rest.
    pub(crate) fn with_spare(self, spare: usize) -> Self {
        let spare = spare.min(LARGEST_SHARE - self.share()) / PAGE * PAGE;
        let (for_rings, peers) = (RINGS.min(spare / 2), self.ranks - 1);
        let ring = (for_rings / peers.max(1)).clamp(SMALLEST_RING, LARGEST_RING) / PAIR * PAIR;
        let rings = peers.min(for_rings / ring);
        Self { rings, ring, plans: (spare - rings * ring) / PAGE * PAGE, ..self }
    }

    /// The bytes that one rank owns.
    pub(crate) fn share(&self) -> usize {
        let used = self.mailboxes() + 2 * self.stage + self.plans + self.rings * self.ring;
        used.next_multiple_of(PAGE)
    }

    /// Whether so many bytes of data may go into a ring, which then holds several such records.
    #[inline]
    pub(crate) fn fits_a_ring(&self, bytes: usize) -> bool {
        self.rings > 0 && bytes <= self.ring / 4
    }

    /// The size of the largest element that so many members can reduce.
    pub(crate) fn largest_element(members: usize) -> usize {
        STAGE / members / LINE * LINE
    }

    fn mailboxes(&self) -> usize {
        self.ranks * (LINE + self.payload)
    }

    /// The mailbox in `owner`'s share that it has in common with `peer`.
    pub(crate) fn mailbox(&self, owner: usize, peer: usize) -> usize {
        owner * self.share() + peer * (LINE + self.payload)
    }

    /// Where the two stages of `rank` start.
    pub(crate) fn stages(&self, rank: usize) -> usize {
        rank * self.share() + self.mailboxes()
    }

    /// Where `rank` keeps the slots of plans.
    pub(crate) fn slots(&self, rank: usize) -> Range<usize> {
        let start = self.stages(rank) + 2 * self.stage;
        start..start + self.plans
    }

    /// The ring of this `index` through which `rank` receives.
    pub(crate) fn ring(&self, rank: usize, index: usize) -> Range<usize> {
        let start = self.slots(rank).end + index * self.ring;
        start..start + self.ring
    }
}
