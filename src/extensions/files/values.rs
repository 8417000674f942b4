//! This rank's bytes of a file that is written.

use std::ops::Range;

use super::padding::{clear_padding, has_padding};
use crate::extend::{Byte, Elements, Part};

/// A `part` of an `array`, with zeros for padding. Its bytes are numbered as in the file.
pub(super) struct Values<'a> {
    pub(super) array: &'a Elements<'a>,
    pub(super) part: &'a Part,
}

impl Values<'_> {
    /// The room that [`Self::packed`] needs for `len` bytes.
    pub(super) fn room_for(&self, len: usize) -> usize {
        let element = self.array.element();
        if has_padding(element.layout) { len + 2 * element.size() } else { len }
    }

    /// The bytes with these `numbers`, of which either end may lie inside an element. They lie in `room`,
    /// unless the array has them as they are.
    pub(super) fn packed<'r>(&'r self, numbers: Range<usize>, room: &'r mut [Byte]) -> &'r [Byte] {
        let element = self.array.element();
        if numbers.is_empty() {
            return &[];
        }
        if has_padding(element.layout) {
            let whole =
                element.bytes(numbers.start / element.size()..numbers.end.div_ceil(element.size()));
            self.array.pack(Some(self.part), whole.start, &mut room[..whole.len()]);
            clear_padding(element.layout, &mut room[..whole.len()]);
            return &room[numbers.start - whole.start..][..numbers.len()];
        }
        if let Some((all, span)) =
            self.array.as_bytes().zip(self.part.strided.span(numbers.clone()))
        {
            return &all[span];
        }
        self.array.pack(Some(self.part), numbers.start, &mut room[..numbers.len()]);
        &room[..numbers.len()]
    }
}
