//! This rank's bytes of a file that is written.

use std::ops::Range;

use crate::extend::{Byte, Elements, Layout, Part, Shape};

/// The bytes of a value that are padding. Its `layout` must have no enum with fields.
pub(super) fn padding(layout: &Layout) -> Vec<Range<usize>> {
    let shifted = |gap: &Range<usize>, offset| offset + gap.start..offset + gap.end;
    let mut gaps = Vec::new();
    match layout.shape {
        Shape::Scalar(_) | Shape::Enum(_) => {}
        Shape::Array(item, len) => {
            for gap in padding(item) {
                gaps.extend((0..len).map(|at| shifted(&gap, at * item.size)));
            }
        }
        Shape::Struct(fields) => {
            let mut end = 0;
            for field in fields.iter().filter(|field| field.layout.size > 0) {
                gaps.push(end..field.offset);
                gaps.extend(padding(field.layout).iter().map(|gap| shifted(gap, field.offset)));
                end = field.offset + field.layout.size;
            }
            gaps.push(end..layout.size);
            gaps.retain(|gap| !gap.is_empty());
        }
        Shape::Variants(..) => unreachable!("its padding depends on its value"),
    }
    gaps
}

/// A `part` of an `array`, with zeros for padding. Its bytes are numbered as in the file.
pub(super) struct Values<'a> {
    array: &'a Elements<'a>,
    part: &'a Part,
    padding: Vec<Range<usize>>,
    /// Only multiples of so many bytes are packed, since padding is cleared in whole elements.
    unit: usize,
}

impl<'a> Values<'a> {
    pub(super) fn new(array: &'a Elements<'a>, part: &'a Part) -> Self {
        let padding = padding(array.element().layout);
        let unit = if padding.is_empty() { 1 } else { array.element().size() };
        Self { array, part, padding, unit }
    }

    /// The room that [`Self::packed`] needs for `len` bytes.
    pub(super) fn room_for(&self, len: usize) -> usize {
        len + 2 * (self.unit - 1)
    }

    /// The bytes with these `numbers`, of which either end may lie inside an element. They lie in `room`,
    /// unless the array has them as they are.
    pub(super) fn packed<'r>(&'r self, numbers: Range<usize>, room: &'r mut [Byte]) -> &'r [Byte] {
        if numbers.is_empty() {
            return &[];
        }
        if self.padding.is_empty()
            && let Some(all) = self.array.as_bytes()
            && let Some(span) = self.part.strided.span(numbers.clone())
        {
            return &all[span];
        }
        let first = numbers.start / self.unit * self.unit;
        let room = &mut room[..numbers.end.next_multiple_of(self.unit) - first];
        self.array.pack(Some(self.part), first, room);
        for gap in &self.padding {
            for element in room.chunks_exact_mut(self.unit) {
                element[gap.clone()].fill(Byte::ZERO);
            }
        }
        &room[numbers.start - first..][..numbers.len()]
    }
}
