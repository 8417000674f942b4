//! Who owns which element of an array that is spread over ranks.

#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;

use crate::types::{Result, Strided, mix, require};

/// How the indices `0..len` are assigned to ranks. A small value that never communicates.
///
/// Each rank keeps its elements in rising order. There may be more ranks than elements.
///
/// ```
/// # use rankwise::Distribution;
/// let rows = Distribution::block(10, 4)?;
/// assert!(rows.indices(1).eq([3, 4, 5]));
/// assert_eq!((rows.global_len(), rows.ranks(), rows.local_len(1)), (10, 4, 3));
/// assert_eq!((rows.owner(7), rows.locate(7)), (Some(2), Some((2, 1))));
/// assert_eq!(rows.global(2, 1), Some(7));
/// assert!(Distribution::block_cyclic(10, 2, 3)?.indices(1).eq([3, 4, 5, 9]));
/// # Ok::<(), rankwise::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Distribution(pub(crate) Scheme);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scheme {
    Block(Blocks),
    Cyclic(Cyclic),
}

/// One run of indices for each rank. The first `len % ranks` runs are one longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Blocks {
    pub(crate) len: usize,
    pub(crate) ranks: usize,
}

impl Blocks {
    #[inline]
    pub(crate) fn span(&self, rank: usize) -> Range<usize> {
        let start = |rank: usize| rank * (self.len / self.ranks) + rank.min(self.len % self.ranks);
        start(rank)..start(rank + 1)
    }

    pub(crate) fn owner(&self, index: usize) -> usize {
        let (short, long_runs) = (self.len / self.ranks, self.len % self.ranks);
        match index.checked_sub(self.span(long_runs).start) {
            Some(behind) => long_runs + behind / short,
            None => index / (short + 1),
        }
    }
}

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
    pub(crate) fn local_len(&self, rank: usize) -> usize {
        let blocks = self.len / self.block;
        let in_the_last_round = match rank.cmp(&(blocks % self.ranks)) {
            Ordering::Less => self.block,
            Ordering::Equal => self.len % self.block,
            Ordering::Greater => 0,
        };
        blocks / self.ranks * self.block + in_the_last_round
    }

    /// The index in the whole of the item that `rank` has at `local`.
    #[inline]
    pub(crate) fn global(&self, rank: usize, local: usize) -> usize {
        (local / self.block * self.ranks + rank) * self.block + local % self.block
    }

    /// The blocks of `rank`, where the items are bytes. The box may reach past the end of the whole.
    pub(crate) fn strided(&self, rank: usize) -> Strided {
        let mut strided = Strided::new(self.block);
        strided.add(rank..rank + 1, self.block as isize);
        strided.add(
            0..self.local_len(rank).div_ceil(self.block),
            self.block.saturating_mul(self.ranks) as isize,
        );
        strided
    }
}

impl Distribution {
    /// One run of consecutive indices for each rank. The first `len % ranks` ranks get one more.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if `ranks` is 0.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Distribution;
    /// assert!(Distribution::block(10, 4)?.indices(1).eq([3, 4, 5]));
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    pub fn block(len: usize, ranks: usize) -> Result<Self> {
        require!(ranks > 0, "{len} elements cannot be distributed over 0 ranks")?;
        Ok(Self(Scheme::Block(Blocks { len, ranks })))
    }

    /// Round-robin: rank r gets r, r + `ranks`, and so on.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if `ranks` is 0.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Distribution;
    /// assert!(Distribution::interleaved(10, 4)?.indices(1).eq([1, 5, 9]));
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    pub fn interleaved(len: usize, ranks: usize) -> Result<Self> {
        Self::block_cyclic(len, ranks, 1)
    }

    /// Round-robin in blocks of `block` indices. The last block may be short.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if `ranks` or `block` is 0.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Distribution;
    /// assert!(Distribution::block_cyclic(10, 2, 3)?.indices(1).eq([3, 4, 5, 9]));
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    pub fn block_cyclic(len: usize, ranks: usize, block: usize) -> Result<Self> {
        require!(
            ranks > 0 && block > 0,
            "{len} elements cannot be distributed over {ranks} ranks in blocks of {block}"
        )?;
        Ok(Self(Scheme::Cyclic(Cyclic { len, block, ranks })))
    }

    /// The number of elements on all ranks together.
    ///
    /// See [`Distribution`] for an example.
    pub fn global_len(&self) -> usize {
        let (Scheme::Block(Blocks { len, .. }) | Scheme::Cyclic(Cyclic { len, .. })) = self.0;
        len
    }

    /// The number of ranks.
    ///
    /// See [`Distribution`] for an example.
    pub fn ranks(&self) -> usize {
        let (Scheme::Block(Blocks { ranks, .. }) | Scheme::Cyclic(Cyclic { ranks, .. })) = self.0;
        ranks
    }

    /// The number of elements that `rank` owns. A rank that is out of range owns none.
    ///
    /// See [`Distribution`] for an example.
    pub fn local_len(&self, rank: usize) -> usize {
        match self.0 {
            _ if rank >= self.ranks() => 0,
            Scheme::Block(blocks) => blocks.span(rank).len(),
            Scheme::Cyclic(cyclic) => cyclic.local_len(rank),
        }
    }

    /// The rank that owns `index`, or `None` if it is out of range.
    ///
    /// See [`Distribution`] for an example.
    pub fn owner(&self, index: usize) -> Option<usize> {
        self.locate(index).map(|(rank, _)| rank)
    }

    /// The rank that owns `index` and the place that it has there, or `None` if it is out of range.
    ///
    /// See [`Distribution`] for an example.
    pub fn locate(&self, index: usize) -> Option<(usize, usize)> {
        (index < self.global_len()).then(|| match self.0 {
            Scheme::Block(blocks) => {
                let rank = blocks.owner(index);
                (rank, index - blocks.span(rank).start)
            }
            Scheme::Cyclic(Cyclic { block, ranks, .. }) => {
                (index / block % ranks, index / block / ranks * block + index % block)
            }
        })
    }

    /// The index of the element that `rank` has at `local`: the reverse of [`locate`](Self::locate).
    ///
    /// See [`Distribution`] for an example.
    pub fn global(&self, rank: usize, local: usize) -> Option<usize> {
        (local < self.local_len(rank)).then(|| self.index(rank, local))
    }

    /// The indices that `rank` owns, in rising order.
    ///
    /// See [`Distribution`] for an example.
    pub fn indices(
        &self,
        rank: usize,
    ) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator + Clone + use<> {
        let this = *self;
        (0..self.local_len(rank)).map(move |local| this.index(rank, local))
    }

    /// The indices that `rank` owns as a range, to slice with. That is always `Some` for a
    /// [`block`](Self::block) distribution, and `None` where the indices have gaps.
    ///
    /// ```
    /// # use rankwise::Distribution;
    /// assert_eq!(Distribution::block(10, 4)?.range(1), Some(3..6));
    /// assert_eq!(Distribution::interleaved(10, 4)?.range(1), None);
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    pub fn range(&self, rank: usize) -> Option<Range<usize>> {
        let Some(last) = self.local_len(rank).checked_sub(1) else {
            return Some(self.global_len()..self.global_len());
        };
        let start = self.index(rank, 0);
        (self.index(rank, last) == start + last).then_some(start..start + last + 1)
    }

    #[inline]
    fn index(&self, rank: usize, local: usize) -> usize {
        match self.0 {
            Scheme::Block(blocks) => blocks.span(rank).start + local,
            Scheme::Cyclic(Cyclic { block: 1, ranks, .. }) => local * ranks + rank,
            Scheme::Cyclic(cyclic) => cyclic.global(rank, local),
        }
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        let block = if let Scheme::Cyclic(cyclic) = self.0 { cyclic.block } else { 0 };
        mix(mix(self.global_len() as u64, self.ranks() as u64), block as u64)
    }

    /// Checks that this is a distribution over `size` ranks.
    pub(crate) fn fits(&self, size: usize) -> Result<()> {
        require!(
            self.ranks() == size,
            "the distribution ({self}) is not for a communicator of size {size}"
        )
    }
}

impl fmt::Display for Distribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} over {} ranks", self.global_len(), self.ranks())?;
        match self.0 {
            Scheme::Block(_) => write!(f, " in one block each"),
            Scheme::Cyclic(Cyclic { block: 1, .. }) => write!(f, ", interleaved"),
            Scheme::Cyclic(Cyclic { block, .. }) => write!(f, " in turn, {block} at a time"),
        }
    }
}
