//! Cuts a length into bounded pieces.

use std::ops::Range;

use super::PIECE;

/// Consecutive ranges of at most `step` that cover `0..len`. An empty length gives one empty
/// range, so that a call with no data still meets its peers.
#[inline(always)]
pub(crate) fn pieces(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let mut next = Some(0_usize);
    std::iter::from_fn(move || {
        let start = next?;
        let end = len.min(start.saturating_add(step));
        next = (end < len).then_some(end);
        Some(start..end)
    })
}

/// How many elements of `T` fit in `bytes`, but at least one.
pub(crate) fn fitting<T>(bytes: usize) -> usize {
    bytes.checked_div(size_of::<T>()).unwrap_or(usize::MAX).max(1)
}

/// The pieces in which `len` elements of `T` are packed and reduced.
pub(crate) fn pieces_of<T>(len: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    pieces(len, fitting::<T>(PIECE))
}

/// A range of elements of `T` as a range of bytes.
pub(crate) fn in_bytes<T>(range: Range<usize>) -> Range<usize> {
    range.start * size_of::<T>()..range.end * size_of::<T>()
}

/// The range of `step` that has the given index, cut off at `len`.
pub(crate) fn nth(index: usize, step: usize, len: usize) -> Range<usize> {
    let start = index.saturating_mul(step).min(len);
    start..start.saturating_add(step).min(len)
}
