//! Parts that follow each other in one buffer, and the counts that say how long they are.

use std::ops::Range;

use super::Spare;
use crate::types::{Result, require};

/// The range of the part `rank`, given where each part ends.
pub(crate) fn span(ends: &[usize], rank: usize) -> Range<usize> {
    rank.checked_sub(1).map_or(0, |before| ends[before])..ends[rank]
}

/// The range of each part, given their lengths.
pub(crate) fn spans(counts: &[usize]) -> impl Iterator<Item = Range<usize>> {
    counts.iter().scan(0_usize, |end, &count| {
        let start = *end;
        *end = start.saturating_add(count);
        Some(start..*end)
    })
}

pub(crate) fn total(counts: &[usize]) -> usize {
    counts.iter().fold(0, |total, &count| total.saturating_add(count))
}

/// Where each part ends, given their lengths.
pub(crate) fn ends(counts: &[usize]) -> Spare<usize> {
    spans(counts).map(|span| span.end).collect()
}

/// Whether `counts` cut a buffer of `len` elements into one part for each of `size` ranks.
pub(crate) fn cover(role: &str, counts: &[usize], size: usize, len: usize) -> Result<()> {
    require!(counts.len() == size, "there are {} parts for {size} ranks to {role}", counts.len())?;
    let total = total(counts);
    require!(total == len, "the {role} counts add up to {total}, but the buffer has {len} elements")
}
