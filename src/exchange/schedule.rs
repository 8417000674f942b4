//! With whom a rank exchanges, and in which order.

use crate::types::binomial;

/// What a rank does with one peer.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    /// A rank of the communicator.
    pub(crate) peer: usize,
    pub(crate) role: Role,
    /// Whether the peer's values stand before this rank's.
    pub(super) peer_first: bool,
    /// The peer's number on this host, if the two use shared memory.
    pub(crate) on_host: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Both send, and both merge.
    Swap,
    /// Send to the parent, and receive the result.
    ToParent,
    /// Receive from a child, and merge.
    FromChild,
    /// Send the result to a child.
    ToChild,
    /// Send to a rank of the other pair. This role and the next two occur only with radix 4.
    ToOtherPair,
    /// Receive from the other pair's rank that stands next to this pair, and keep that.
    FromNearer,
    /// Receive from its second rank, merge the two, and then merge that pair with this one.
    FromFarther,
}

impl Role {
    #[inline]
    pub(crate) fn sends(self) -> bool {
        matches!(self, Self::Swap | Self::ToParent | Self::ToChild | Self::ToOtherPair)
    }
}

/// How many leaders meet in a round. Both merge in the same order, and so give the same bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Radix {
    Two,
    /// Half as many rounds, for half as many messages again. No two leaders may share a mailbox.
    Four,
}

/// The steps of `rank` among `size` ranks, whose number grows as log₂ `size`.
///
/// Each of the `leaders` stands for the ranks up to the next, which hang on it in a binomial tree.
/// The leaders do recursive doubling. If their number is no power of two, the first ones pair off
/// before that. Every merge joins two runs of consecutive ranks, which keeps rank order.
pub(crate) fn recursive_doubling(
    rank: usize,
    size: usize,
    leaders: &[usize],
    radix: Radix,
) -> Vec<Step> {
    let index = leaders.partition_point(|&leader| leader <= rank) - 1;
    let leader = leaders[index];
    let followers = leaders.get(index + 1).unwrap_or(&size) - leader;
    let mut children =
        Vec::from_iter(binomial::children(rank - leader, followers).map(|it| leader + it));
    let step = |role, peer| Step { peer, role, peer_first: peer < rank, on_host: None };
    let mut across = Vec::new();
    let places = 1 << leaders.len().ilog2();
    let pairs = leaders.len() - places;
    if let Some(above) = binomial::parent(rank - leader) {
        across.push(step(Role::ToParent, leader + above));
    } else if index < 2 * pairs && index % 2 == 1 {
        across.push(step(Role::ToParent, leaders[index - 1]));
    } else {
        children.extend((index < 2 * pairs).then(|| leaders[index + 1]));
        let place = if index < 2 * pairs { index / 2 } else { index - pairs };
        for (role, other) in rounds(place, places, radix) {
            across.push(step(role, leaders[other + other.min(pairs)]));
        }
    }
    let up = children.iter().map(|&child| step(Role::FromChild, child));
    let down = children.iter().rev().map(|&child| step(Role::ToChild, child));
    up.chain(across).chain(down).collect()
}

/// What `place` does with each other one that it meets. The number of `places` is a power of two.
fn rounds(place: usize, places: usize, radix: Radix) -> Vec<(Role, usize)> {
    let mut steps = Vec::new();
    let mut distance = 1;
    while distance < places {
        let partner = (Role::Swap, place ^ distance);
        if radix == Radix::Two || 2 * distance == places {
            steps.push(partner);
            distance *= 2;
            continue;
        }
        let mut other_pair = [place ^ (2 * distance), place ^ (3 * distance)];
        // In this order the three messages for a rank come one after the other, and not at once.
        steps.extend(other_pair.map(|other| (Role::ToOtherPair, other)));
        steps.push(partner);
        if other_pair[0].abs_diff(place) > other_pair[1].abs_diff(place) {
            other_pair.reverse();
        }
        let [nearer, farther] = other_pair;
        steps.extend([(Role::FromNearer, nearer), (Role::FromFarther, farther)]);
        distance *= 4;
    }
    steps
}
