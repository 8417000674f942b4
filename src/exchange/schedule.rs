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
}

/// The steps of `rank` among `size` ranks, of which there are about log₂ `size`.
///
/// Each of the `leaders` stands for the ranks up to the next, which hang on it in a binomial tree.
/// The leaders do recursive doubling. If their number is no power of two, the first ones pair off
/// before that. Every merge joins two runs of consecutive ranks, which keeps rank order.
pub(crate) fn recursive_doubling(rank: usize, size: usize, leaders: &[usize]) -> Vec<Step> {
    let index = leaders.partition_point(|&leader| leader <= rank) - 1;
    let leader = leaders[index];
    let followers = leaders.get(index + 1).unwrap_or(&size) - leader;
    let mut children =
        Vec::from_iter(binomial::children(rank - leader, followers).map(|it| leader + it));
    let mut parent = None;
    let mut partners = Vec::new();
    let rounds = leaders.len().ilog2();
    let pairs = leaders.len() - (1 << rounds);
    if let Some(above) = binomial::parent(rank - leader) {
        parent = Some(leader + above);
    } else if index < 2 * pairs && index % 2 == 1 {
        parent = Some(leaders[index - 1]);
    } else {
        children.extend((index < 2 * pairs).then(|| leaders[index + 1]));
        let place = if index < 2 * pairs { index / 2 } else { index - pairs };
        let others = (0..rounds).map(|round| place ^ (1 << round));
        partners.extend(others.map(|other| leaders[other + other.min(pairs)]));
    }
    let step = |role| move |peer| Step { peer, role, peer_first: peer < rank, on_host: None };
    let up = children.iter().copied().map(step(Role::FromChild));
    let across = parent.map(step(Role::ToParent)).into_iter();
    let down = children.iter().copied().rev().map(step(Role::ToChild));
    up.chain(across).chain(partners.into_iter().map(step(Role::Swap))).chain(down).collect()
}
