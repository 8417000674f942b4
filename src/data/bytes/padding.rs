//! Gives the bytes of a value that are padding a defined content.

use super::byte::Byte;
use super::tags::variant;
use crate::data::{Layout, Shape};

pub(crate) fn has_padding(layout: &Layout) -> bool {
    match layout.shape {
        Shape::Scalar(_) | Shape::Enum(_) => false,
        Shape::Array(item, len) => len > 0 && has_padding(item),
        Shape::Struct(fields) => {
            fields.iter().map(|it| it.layout.size).sum::<usize>() < layout.size
                || fields.iter().any(|it| has_padding(it.layout))
        }
        Shape::Variants(..) => true,
    }
}

/// Sets all padding in `values` to zero. They must be valid values of `layout`.
pub(crate) fn clear_padding(layout: &Layout, values: &mut [Byte]) {
    clear(layout, values, layout.size, 0, 0);
}

/// Does so for the part at `offset` of each value, which has `stride` bytes. The part's first `tag` bytes stay.
fn clear(part: &Layout, values: &mut [Byte], stride: usize, offset: usize, tag: usize) {
    match part.shape {
        _ if !has_padding(part) => {}
        Shape::Scalar(_) | Shape::Enum(_) => {}
        Shape::Array(item, len) => {
            (0..len).for_each(|at| clear(item, values, stride, offset + at * item.size, 0));
        }
        Shape::Struct(fields) => {
            let fields = fields.iter().filter(|it| it.layout.size > 0);
            let ends = [tag].into_iter().chain(fields.clone().map(|it| it.offset + it.layout.size));
            let starts = fields.clone().map(|it| it.offset).chain([part.size]);
            for (end, next) in ends.zip(starts).filter(|(end, next)| end < next) {
                for value in values.chunks_exact_mut(stride) {
                    value[offset + end..offset + next].fill(Byte::ZERO);
                }
            }
            fields.for_each(|it| clear(it.layout, values, stride, offset + it.offset, 0));
        }
        Shape::Variants(tag, all) => {
            for value in values.chunks_exact_mut(stride) {
                let at = variant(tag, &value[offset..]).expect("a valid value");
                clear(&all[at], value, stride, offset, tag.size);
            }
        }
    }
}
