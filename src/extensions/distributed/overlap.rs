//! The elements that one rank has under one layout and another rank has under another.

use std::ops::Range;

use crate::Distribution;
use crate::extend::{Blocks, Cyclic, Scheme, Strided};

/// Who holds which elements of an array.
#[derive(Clone, Copy, Debug)]
pub(super) enum Owners {
    /// One run for each rank, of items that are `unit` elements each.
    Blocks {
        blocks: Blocks,
        unit: usize,
    },
    Cyclic(Cyclic),
    /// All `len` elements on the root, or on every rank.
    Whole {
        len: usize,
        root: Option<usize>,
    },
}

impl Owners {
    /// The owners under `distribution`, when each of its indices stands for `unit` elements.
    pub(super) fn new(distribution: &Distribution, unit: usize) -> Self {
        match distribution.0 {
            Scheme::Block(blocks) => Self::Blocks { blocks, unit },
            Scheme::Cyclic(cyclic) => Self::Cyclic(cyclic.in_bytes(unit)),
        }
    }

    /// The most elements that a rank has.
    pub(super) fn longest(self) -> usize {
        match self {
            Self::Blocks { blocks, unit } => blocks.span(0).len() * unit,
            Self::Cyclic(cyclic) => cyclic.local_len(0),
            Self::Whole { len, .. } => len,
        }
    }

    pub(super) fn share(self, rank: usize) -> Share {
        match self {
            Self::Blocks { blocks, unit } => {
                let items = blocks.span(rank);
                Share::Contiguous(items.start * unit, items.end * unit)
            }
            Self::Cyclic(cyclic) => Share::Cyclic(cyclic, rank),
            Self::Whole { len, root } => {
                Share::Contiguous(0, if root.is_none_or(|root| root == rank) { len } else { 0 })
            }
        }
    }
}

/// The indices of one rank.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Share {
    Contiguous(usize, usize),
    Cyclic(Cyclic, usize),
}

impl Share {
    /// The number of its indices below `index`.
    fn below(self, index: usize) -> usize {
        match self {
            Self::Contiguous(start, end) => index.clamp(start, end) - start,
            Self::Cyclic(cyclic, rank) => Cyclic { len: index, ..cyclic }.local_len(rank),
        }
    }

    /// Its `number`th run of consecutive indices, and the local place of the first.
    fn run(self, number: usize) -> Option<(Range<usize>, usize)> {
        match self {
            Self::Contiguous(start, end) => (number == 0).then_some((start..end, 0)),
            Self::Cyclic(Cyclic { len, block, ranks }, rank) => {
                let start = (number * ranks + rank).saturating_mul(block);
                (start < len).then(|| (start..start + block.min(len - start), number * block))
            }
        }
    }

    fn run_len(self) -> usize {
        match self {
            Self::Contiguous(..) => usize::MAX,
            Self::Cyclic(cyclic, _) => cyclic.block,
        }
    }
}

/// `count` blocks of `block` indices, which start at `start` and lie `stride` apart.
#[derive(Clone, Copy)]
pub(super) struct StridedRun {
    pub(super) start: usize,
    block: usize,
    stride: usize,
    count: usize,
}

impl StridedRun {
    pub(super) fn len(&self) -> usize {
        self.block * self.count
    }

    /// The smallest range that covers all its blocks.
    pub(super) fn span(&self) -> Range<usize> {
        self.start..self.start + (self.count - 1) * self.stride + self.block
    }

    /// Its bytes in an array that starts at the index `origin`, and whose items have `size` bytes.
    pub(super) fn strided(&self, origin: usize, size: usize) -> Strided {
        let mut strided = Strided::new(size);
        strided.add(self.start - origin..self.start - origin + self.block, size as isize);
        strided.add(0..self.count, (self.stride * size) as isize);
        strided
    }
}

/// The indices of `len` items of `rank` from its item `first` on: the rest of a block, whole blocks,
/// and the start of a block.
fn strided_runs(
    cyclic: Cyclic,
    rank: usize,
    first: usize,
    len: usize,
) -> impl Iterator<Item = StridedRun> {
    let head = ((cyclic.block - first % cyclic.block) % cyclic.block).min(len);
    let (whole, tail) = ((len - head) / cyclic.block, (len - head) % cyclic.block);
    let parts = [(0, head, 1), (head, cyclic.block, whole), (len - tail, tail, 1)];
    parts.into_iter().filter(|(_, block, count)| block * count > 0).map(
        move |(at, block, count)| {
            let stride = if count > 1 { block * cyclic.ranks } else { block };
            StridedRun { start: cyclic.global(rank, first + at), block, stride, count }
        },
    )
}

/// A cursor over the indices that two shares have in common, in rising order.
///
/// It takes the runs of the coarser share, whose runs are longer, one by one. Within one, the common
/// elements are consecutive on the finer side and evenly spaced on the coarser. So the cost grows
/// with the number of runs, not of elements.
#[derive(Clone, Copy)]
pub(super) struct Overlap {
    coarse: Share,
    fine: Share,
    own_is_fine: bool,
    /// The current run of the coarser share, and the common elements in it that have been taken.
    run: usize,
    taken: usize,
}

impl Overlap {
    pub(super) fn new(own: Share, peer: Share) -> Self {
        let (own, peer) = match (own, peer) {
            // Under one layout a rank keeps all that it has, and shares nothing with another.
            (Share::Cyclic(ours, rank), Share::Cyclic(theirs, other)) if ours == theirs => {
                let all =
                    Share::Contiguous(0, if rank == other { ours.local_len(rank) } else { 0 });
                (all, all)
            }
            shares => shares,
        };
        let own_is_fine = own.run_len() <= peer.run_len();
        let (fine, coarse) = if own_is_fine { (own, peer) } else { (peer, own) };
        Self { coarse, fine, own_is_fine, run: 0, taken: 0 }
    }

    /// Whether all common elements are sure to be consecutive among this rank's.
    pub(super) fn is_contiguous(&self) -> bool {
        self.own_is_fine && matches!(self.coarse, Share::Contiguous(..))
    }

    /// Visits the next `most` common elements, or all that are left, at their places on this rank.
    pub(super) fn take(&mut self, mut most: usize, mut visit: impl FnMut(StridedRun)) {
        while let Some((run, local)) = self.coarse.run(self.run).filter(|_| most > 0) {
            let first = self.fine.below(run.start) + self.taken;
            let left = self.fine.below(run.end) - first;
            let len = left.min(most);
            match self.fine {
                _ if len == 0 => {}
                Share::Cyclic(cyclic, rank) if !self.own_is_fine => {
                    for part in strided_runs(cyclic, rank, first, len) {
                        visit(StridedRun { start: local + part.start - run.start, ..part });
                    }
                }
                _ => visit(StridedRun { start: first, block: len, stride: len, count: 1 }),
            }
            most -= len;
            self.taken += len;
            if len == left {
                self.run += 1;
                self.taken = 0;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Overlap, Owners, StridedRun};
    use crate::types::*;

    #[test]
    fn finds_the_common_indices_in_steps_of_any_size() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let (len, ranks, most) = (rng.usize(..90), rng.usize(1..6), rng.usize(1..30));
            let [(ours, own), (theirs, peer)] = [(); 2].map(|()| {
                let distribution = match [0, 0, 1, 1, 2, 3, 8, usize::MAX][rng.usize(..8)] {
                    0 => Distribution::block(len, ranks),
                    block => Distribution::block_cyclic(len, ranks, block),
                };
                (distribution.unwrap(), rng.usize(..ranks))
            });
            let common = theirs.indices(peer).filter_map(|index| ours.locate(index));
            let model: Vec<_> = common.filter(|at| at.0 == own).map(|at| at.1).collect();
            let mut overlap =
                Overlap::new(Owners::new(&ours, 1).share(own), Owners::new(&theirs, 1).share(peer));
            for expected in model.chunks(most).chain([&[][..]]) {
                let mut places = Vec::new();
                overlap.take(most, |StridedRun { start, block, stride, count }| {
                    places
                        .extend((0..count * block).map(|i| start + i / block * stride + i % block));
                });
                assert_eq!(places, expected, "{own} of {ours}; {peer} of {theirs}");
            }
        }
    }
}
