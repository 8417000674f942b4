//! An element type as a value, so that code on bytes is compiled only once.

use std::any::type_name;
use std::ops::Range;

use super::{Datatype, Layout};

#[derive(Clone, Copy)]
pub(crate) struct Element {
    pub(crate) layout: &'static Layout,
    pub(crate) fingerprint: u64,
    pub(crate) name: fn() -> &'static str,
}

impl Element {
    pub(crate) fn of<T: Datatype>() -> Self {
        Self { layout: T::LAYOUT, fingerprint: T::__fingerprint(), name: type_name::<T> }
    }

    #[inline]
    pub(crate) fn size(self) -> usize {
        self.layout.size
    }

    /// How many fit in `bytes`, but at least one.
    #[inline]
    pub(crate) fn fitting(self, bytes: usize) -> usize {
        bytes.checked_div(self.size()).unwrap_or(usize::MAX).max(1)
    }

    /// A range of elements as a range of bytes. A view that repeats its elements may have more than
    /// memory can, which must not wrap round to a few.
    #[inline]
    pub(crate) fn bytes(self, range: Range<usize>) -> Range<usize> {
        range.start.saturating_mul(self.size())..range.end.saturating_mul(self.size())
    }
}
