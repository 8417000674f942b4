//! Parts of different lengths in one allocation.

use std::ops::Range;

use super::{Byte, Datatype, Scratch, bytes};
use crate::base::{Result, require};

/// One part for each rank, of any lengths, stored one after the other.
///
/// ```
/// # use rankwise::Ragged;
/// let parts: Ragged<u8> = [&[1, 2][..], &[], &[3]].into_iter().collect();
/// assert_eq!(parts, Ragged::from_counts(vec![1, 2, 3], [2, 0, 1])?);
/// assert_eq!((parts.values(), parts.part(2)), (&[1, 2, 3][..], &[3][..]));
/// # Ok::<(), rankwise::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ragged<T> {
    pub(crate) values: Vec<T>,
    /// Where each part ends.
    pub(crate) ends: Vec<usize>,
}

/// The range of the part `rank`, given where each part ends.
pub(crate) fn span(ends: &[usize], rank: usize) -> Range<usize> {
    rank.checked_sub(1).map_or(0, |before| ends[before])..ends[rank]
}

impl<T> Ragged<T> {
    /// No parts.
    pub const fn new() -> Self {
        Self { values: Vec::new(), ends: Vec::new() }
    }

    /// Cuts `values` into parts of the given lengths, which must add up to its length.
    pub fn from_counts(values: Vec<T>, counts: impl IntoIterator<Item = usize>) -> Result<Self> {
        let mut ends: Vec<_> = counts.into_iter().collect();
        let total = accumulate(&mut ends);
        require!(
            total == values.len(),
            "the counts add up to {total}, but there are {} values",
            values.len()
        )?;
        Ok(Self { values, ends })
    }

    /// Adds a part at the end.
    pub fn push(&mut self, part: impl IntoIterator<Item = T>) {
        self.values.extend(part);
        self.ends.push(self.values.len());
    }

    /// Removes all parts, and keeps the memory.
    pub fn clear(&mut self) {
        self.values.clear();
        self.ends.clear();
    }

    /// All parts, one after the other.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// All parts, one after the other, without a copy.
    pub fn into_values(self) -> Vec<T> {
        self.values
    }

    /// The part of `rank`.
    ///
    /// # Panics
    ///
    /// If there is no such part.
    #[track_caller]
    pub fn part(&self, rank: usize) -> &[T] {
        assert!(rank < self.ends.len(), "there is no part {rank} among {}", self.ends.len());
        &self.values[span(&self.ends, rank)]
    }

    /// The parts, in rank order.
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &[T]> + ExactSizeIterator + Clone {
        (0..self.ends.len()).map(|rank| self.part(rank))
    }

    /// Whether there is one part for each of `size` ranks.
    pub(crate) fn fits(&self, size: usize) -> Result<()> {
        require!(self.ends.len() == size, "there are {} parts for {size} ranks", self.ends.len())
    }
}

impl<T: Datatype> Ragged<T> {
    /// Lends the length of each part, as bytes.
    pub(crate) fn with_counts<R>(&self, work: impl FnOnce(&[Byte]) -> R) -> R {
        Scratch::with(self.ends.len(), |counts: &mut [usize]| {
            counts.iter_mut().zip(self.parts()).for_each(|(count, part)| *count = part.len());
            work(bytes::of(counts))
        })
    }

    /// Makes room for `parts` parts, whose lengths `count` fills in. If that fails, nothing changes.
    pub(crate) fn reshape(
        &mut self,
        parts: usize,
        count: impl FnOnce(&mut [Byte]) -> Result<()>,
    ) -> Result<()> {
        Scratch::with(parts, |ends: &mut [usize]| {
            bytes::overwrite(ends, count)?;
            bytes::resize(&mut self.values, accumulate(ends))?;
            self.ends.clear();
            self.ends.extend_from_slice(ends);
            Ok(())
        })
    }
}

/// Turns counts into ends, and returns the total.
fn accumulate(counts: &mut [usize]) -> usize {
    counts.iter_mut().fold(0, |total: usize, count| {
        *count = total.saturating_add(*count);
        *count
    })
}

impl<T> Default for Ragged<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Clone, P: AsRef<[T]>> FromIterator<P> for Ragged<T> {
    fn from_iter<I: IntoIterator<Item = P>>(parts: I) -> Self {
        let mut ragged = Self::new();
        parts.into_iter().for_each(|part| ragged.push(part.as_ref().iter().cloned()));
        ragged
    }
}
