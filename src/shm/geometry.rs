//! Where things lie in the segment.
//!
//! Each rank's share holds a mailbox for each peer, and then two stages.

pub(crate) const LINE: usize = 64;
/// A mailbox starts with its flag, the communicator and the call's header.
const HEADER: usize = 48;

/// The bytes for all mailboxes of one rank.
const MAILBOXES: usize = 384 << 10;
const STAGE: usize = 256 << 10;

/// The sizes in the segment. They depend only on the number of ranks on the host.
#[derive(Clone, Copy)]
pub(crate) struct Geometry {
    pub(crate) ranks: usize,
    /// The most bytes of payload in one mailbox.
    pub(crate) payload: usize,
    /// The bytes in one stage.
    pub(crate) stage: usize,
    /// The most bytes that a rank reduces in one round, so that they stay in its cache.
    pub(crate) slice: usize,
}

impl Geometry {
    /// `None` if there are too many ranks for a mailbox each.
    pub(crate) fn new(ranks: usize) -> Option<Self> {
        // Processors fetch lines in pairs, so mailboxes are whole pairs.
        let mailbox = (MAILBOXES / ranks).min((32 << 10) + 2 * LINE) / (2 * LINE) * (2 * LINE);
        let payload = mailbox.checked_sub(LINE)?;
        Some(Self { ranks, payload, stage: STAGE, slice: 32 << 10 })
    }

    /// The bytes that one rank owns: whole pages, of any size in use.
    pub(crate) fn share(&self) -> usize {
        (self.mailboxes() + 2 * self.stage).next_multiple_of(64 << 10)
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

    /// Where a payload of `len` bytes starts in its mailbox: in the flag's line if it fits there.
    pub(crate) fn payload_offset(len: usize) -> usize {
        if len <= LINE - HEADER { HEADER } else { LINE }
    }

    /// The stage that `rank` fills in round `round`.
    pub(crate) fn stage(&self, rank: usize, round: usize) -> usize {
        rank * self.share() + self.mailboxes() + round % 2 * self.stage
    }
}
