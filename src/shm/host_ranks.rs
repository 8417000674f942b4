//! The ranks of one communicator on this host, and whom this rank meets in which order.
//!
//! The meetings are recursive doubling, so there are about log₂ p of them. Where p is no power of
//! two, the first ranks pair off before it. Every meeting joins two runs of consecutive members,
//! which keeps rank order for ops that do not commute.

use super::geometry::Geometry;

pub(crate) struct HostRanks {
    /// Each member's rank on the host, in the communicator's order.
    pub(super) members: Vec<usize>,
    /// This rank's place in `members`.
    pub(crate) index: usize,
    pub(super) meetings: Vec<Exchange>,
    short: usize,
}

pub(super) struct Exchange {
    /// The other rank, by its rank on the host.
    pub(super) peer: usize,
    pub(super) role: Role,
    /// Whether the peer's values stand before this rank's.
    pub(super) peer_first: bool,
    /// Whether this rank has heard from all members after this meeting.
    pub(super) completes: bool,
    /// The pair's two mailboxes: first the one in this rank's share.
    pub(super) mailboxes: [usize; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Both post, and both read.
    Swap,
    /// Post, and wait for the finished result.
    Defer,
    /// The first half of the other side of `Defer`: read.
    Collect,
    /// Its second half: post the result.
    Answer,
}

impl HostRanks {
    pub(crate) fn new(geometry: &Geometry, members: Vec<usize>, index: usize) -> Self {
        let meeting = |other: usize, role, completes| Exchange {
            peer: members[other],
            role,
            peer_first: other < index,
            completes,
            mailboxes: [(index, other), (other, index)]
                .map(|(a, b)| geometry.mailbox(members[a], members[b])),
        };
        let steps = members.len().ilog2();
        let pairs = members.len() - (1 << steps);
        let paired = index < 2 * pairs;
        let mut meetings = Vec::new();
        if paired && index.is_multiple_of(2) {
            meetings.push(meeting(index + 1, Role::Defer, true));
        } else {
            let seat = if paired { index / 2 } else { index - pairs };
            meetings.extend(paired.then(|| meeting(index - 1, Role::Collect, false)));
            for step in 0..steps {
                let other = seat ^ (1 << step);
                let other = if other < pairs { 2 * other + 1 } else { other + pairs };
                meetings.push(meeting(other, Role::Swap, step + 1 == steps));
            }
            meetings.extend(paired.then(|| meeting(index - 1, Role::Answer, false)));
        }
        // Each meeting moves the payload again, so with more than two ranks the stages take over early.
        let short = if members.len() <= 2 { geometry.payload } else { geometry.payload.min(4096) };
        Self { members, index, meetings, short }
    }

    /// Whether `len` bytes are few enough to travel in the meetings.
    #[inline(always)]
    pub(crate) fn is_short(&self, len: usize) -> bool {
        len <= self.short
    }

    #[inline(always)]
    pub(crate) fn size(&self) -> usize {
        self.members.len()
    }
}
