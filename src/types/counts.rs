//! Parts that follow each other in one buffer, and the counts that say how long they are.

use std::ops::Range;

use super::{Byte, Datatype, bytes};
use crate::types::{Result, require};

/// The range of the part `rank`, given where each part ends.
pub(crate) fn span(ends: &[usize], rank: usize) -> Range<usize> {
    rank.checked_sub(1).map_or(0, |before| ends[before])..ends[rank]
}

/// The range of each part, given their lengths.
pub(crate) fn spans(counts: &[usize]) -> impl Iterator<Item = Range<usize>> {
    counts.iter().scan(0, |end, count| {
        *end += count;
        Some(*end - count..*end)
    })
}

pub(crate) fn total(counts: &[usize]) -> usize {
    counts.iter().fold(0, |total, &count| total.saturating_add(count))
}

/// Turns counts into ends.
pub(crate) fn accumulate(counts: &mut [usize]) {
    (1..counts.len()).for_each(|at| counts[at] = counts[at].saturating_add(counts[at - 1]));
}

/// Whether `counts` cut a buffer of `len` elements into one part for each of `size` ranks.
pub(crate) fn cover(role: &str, counts: &[usize], size: usize, len: usize) -> Result<()> {
    require!(counts.len() == size, "there are {} {role} counts for {size} ranks", counts.len())?;
    let total = total(counts);
    require!(total == len, "the {role} counts add up to {total}, but the buffer has {len} elements")
}

/// Where the parts of a ragged collective arrive.
pub(crate) trait Destination {
    /// For memory of the user's: its length, and the counts that it expects if it knows them. Then
    /// `fill` turns no other parts down than those that differ from these, or do not fit.
    fn demands(&self) -> Option<(usize, Option<&[usize]>)> {
        None
    }

    /// Lets `write` set the bytes of parts of these lengths. An error of its own must be unshared.
    fn fill(
        &mut self,
        counts: &[usize],
        write: impl FnOnce(&mut [Byte]) -> Result<()>,
    ) -> Result<()>;
}

impl<T: Datatype> Destination for Vec<T> {
    fn fill(
        &mut self,
        counts: &[usize],
        write: impl FnOnce(&mut [Byte]) -> Result<()>,
    ) -> Result<()> {
        bytes::resize(self, total(counts))?;
        bytes::overwrite(self, write)
    }
}
