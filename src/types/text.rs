//! Text for messages: a fixed-size string that can travel, and lists of ranks.

use std::fmt;
use std::io::Write;

use rankwise_derive::Datatype;

/// Up to `N` bytes of text. What does not fit is cut off.
#[derive(Clone, Copy, PartialEq, Datatype)]
#[repr(transparent)]
pub(crate) struct Text<const N: usize>([u8; N]);

impl<const N: usize> Text<N> {
    pub(crate) const EMPTY: Self = Self([0; N]);

    pub(crate) fn new(text: impl fmt::Display) -> Self {
        let mut bytes = [0; N];
        if write!(&mut bytes[..], "{text}").is_err() {
            bytes[N - 3..].copy_from_slice(b"...");
        }
        Self(bytes)
    }
}

impl<const N: usize> fmt::Display for Text<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(String::from_utf8_lossy(&self.0).trim_end_matches('\0'))
    }
}

/// "rank 3" or "ranks 0, 1, 2 and 40 more", from the first ranks of a list and its whole length.
pub(crate) fn ranks(first: impl IntoIterator<Item = usize>, count: usize) -> String {
    let shown: Vec<_> =
        first.into_iter().take(count.min(16)).map(|rank| rank.to_string()).collect();
    match (shown.join(", "), count - shown.len()) {
        (list, _) if count == 1 => format!("rank {list}"),
        (list, 0) => format!("ranks {list}"),
        (list, more) => format!("ranks {list} and {more} more"),
    }
}
