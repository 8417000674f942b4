//! Cuts a length into bounded pieces.

use std::ops::Range;

/// No piece of a chunked call has more bytes.
pub(crate) const PIECE: usize = 2 << 20;

/// Consecutive ranges of at most `step` that cover `0..len`. An empty length gives one empty
/// range, so that a call with no data still meets its peers.
pub(crate) fn pieces(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let mut next = Some(0_usize);
    std::iter::from_fn(move || {
        let start = next?;
        let end = len.min(start.saturating_add(step));
        next = (end < len).then_some(end);
        Some(start..end)
    })
}

/// The range of `step` that has the given index, cut off at `len`.
pub(crate) fn nth(index: usize, step: usize, len: usize) -> Range<usize> {
    let start = index.saturating_mul(step).min(len);
    start..start.saturating_add(step).min(len)
}
