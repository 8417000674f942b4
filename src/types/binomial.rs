//! The binomial tree of the ranks from 0 on, in which a rank has at most log₂ p neighbours.

pub(crate) fn parent(rank: usize) -> Option<usize> {
    (rank > 0).then(|| rank & (rank - 1))
}

/// The children among `size` ranks, in rising order. The ranks below each follow it.
pub(crate) fn children(rank: usize, size: usize) -> impl Iterator<Item = usize> {
    let below = (0..rank.trailing_zeros()).map(move |level| rank + (1 << level));
    below.take_while(move |&child| child < size)
}
