//! Copies between a whole array and one rank's part of it under a block-cyclic distribution.

use std::ops::Range;

use crate::types::{Byte, copy};

/// `len` items assigned round-robin to `ranks` ranks, `block` at a time. The last block may be short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cyclic {
    pub(crate) len: usize,
    pub(crate) block: usize,
    pub(crate) ranks: usize,
}

impl Cyclic {
    /// The same distribution counted in bytes, for items of `size` bytes.
    pub(crate) fn in_bytes(self, size: usize) -> Self {
        Self { len: self.len * size, block: (self.block.min(self.len) * size).max(1), ..self }
    }

    /// The number of items that `rank` gets. Rank 0 gets the most.
    #[inline]
    pub(crate) fn local_len(&self, rank: usize) -> usize {
        let (blocks, rest) = (self.len / self.block, self.len % self.block);
        let (rounds, last) = (blocks / self.ranks, blocks % self.ranks);
        rounds * self.block
            + if rank < last { self.block } else { usize::from(rank == last) * rest }
    }

    /// The index in the whole of the item that `rank` has at `local`.
    #[inline]
    pub(crate) fn global(&self, rank: usize, local: usize) -> usize {
        (local / self.block * self.ranks + rank) * self.block + local % self.block
    }

    /// Fills `packed` with `rank`'s bytes of `all`, from its byte `start` on.
    pub(crate) fn pack(&self, rank: usize, start: usize, all: &[Byte], packed: &mut [Byte]) {
        self.runs(rank, start, packed.len(), |run, at| run.pack(all, &mut packed[at..]));
    }

    /// The reverse of [`Self::pack`].
    pub(crate) fn unpack(&self, rank: usize, start: usize, packed: &[Byte], all: &mut [Byte]) {
        self.runs(rank, start, packed.len(), |run, at| run.unpack(&packed[at..], all));
    }

    /// Cuts `len` local bytes into the rest of a block, whole blocks, and the start of a block.
    /// `visit` gets each part's indices in the whole array, and its local offset from `start`.
    pub(crate) fn runs(
        &self,
        rank: usize,
        start: usize,
        len: usize,
        mut visit: impl FnMut(StridedRun, usize),
    ) {
        let head = ((self.block - start % self.block) % self.block).min(len);
        let (whole, tail) = ((len - head) / self.block, (len - head) % self.block);
        for (at, block, count) in [(0, head, 1), (head, self.block, whole), (len - tail, tail, 1)] {
            if block * count > 0 {
                let stride = if count > 1 { block * self.ranks } else { block };
                visit(
                    StridedRun { start: self.global(rank, start + at), block, stride, count },
                    at,
                );
            }
        }
    }
}

/// `count` blocks of `block` indices, which start at `start` and lie `stride` apart.
#[derive(Clone, Copy)]
pub(crate) struct StridedRun {
    pub(crate) start: usize,
    pub(crate) block: usize,
    pub(crate) stride: usize,
    pub(crate) count: usize,
}

impl StridedRun {
    pub(crate) fn len(&self) -> usize {
        self.block * self.count
    }

    /// The smallest range that covers all its blocks.
    pub(crate) fn span(&self) -> Range<usize> {
        self.start..self.start + (self.count - 1) * self.stride + self.block
    }

    /// The same run counted in bytes from the index `origin`, for items of `size` bytes.
    pub(crate) fn in_bytes(self, origin: usize, size: usize) -> Self {
        let start = (self.start - origin) * size;
        Self { start, block: self.block * size, stride: self.stride * size, ..self }
    }

    /// Copies its bytes of `all` to the start of `packed`.
    pub(crate) fn pack(self, all: &[Byte], packed: &mut [Byte]) {
        copy_blocks(packed, self.block, &all[self.start..], self.stride, self.block, self.count);
    }

    /// The reverse of [`Self::pack`].
    pub(crate) fn unpack(self, packed: &[Byte], all: &mut [Byte]) {
        let Self { start, block, stride, count } = self;
        copy_blocks(&mut all[start..], stride, packed, block, block, count);
    }
}

/// Copies `count` blocks of `block` bytes, which lie `to_stride` and `from_stride` bytes apart.
fn copy_blocks(
    to: &mut [Byte],
    to_stride: usize,
    from: &[Byte],
    from_stride: usize,
    block: usize,
    count: usize,
) {
    let Some(last) = count.checked_sub(1) else { return };
    macro_rules! fixed {
        ($block:expr) => {{
            let (to, to_last) = to.split_at_mut(last * to_stride);
            let (from, from_last) = from.split_at(last * from_stride);
            to_last[..$block].copy_from_slice(&from_last[..$block]);
            if last > 0 {
                assert!($block <= to_stride && $block <= from_stride);
                for (to, from) in to.chunks_exact_mut(to_stride).zip(from.chunks_exact(from_stride))
                {
                    to[..$block].copy_from_slice(&from[..$block]);
                }
            }
        }};
    }
    // With a constant length, each block is copied inline and not by a call of `memcpy`.
    match block {
        1 => fixed!(1),
        2 => fixed!(2),
        4 => fixed!(4),
        8 => fixed!(8),
        16 => fixed!(16),
        24 => fixed!(24),
        _ => (0..count).for_each(|at| {
            copy(&mut to[at * to_stride..][..block], &from[at * from_stride..][..block])
        }),
    }
}
