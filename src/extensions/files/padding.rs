//! Gives the bytes of a value that are padding a defined content.

use crate::extend::{Byte, Layout, Shape};

pub(super) fn has_padding(layout: &Layout) -> bool {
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

/// Sets all padding in `values` to zero. Their `layout` must have no enum with fields.
pub(super) fn clear_padding(layout: &Layout, values: &mut [Byte]) {
    clear(layout, values, layout.size, 0);
}

/// Does so for the part at `offset` of each value, which has `stride` bytes.
fn clear(part: &Layout, values: &mut [Byte], stride: usize, offset: usize) {
    match part.shape {
        _ if !has_padding(part) => {}
        Shape::Array(item, len) => {
            (0..len).for_each(|at| clear(item, values, stride, offset + at * item.size));
        }
        Shape::Struct(fields) => {
            let fields = fields.iter().filter(|it| it.layout.size > 0);
            let ends = [0].into_iter().chain(fields.clone().map(|it| it.offset + it.layout.size));
            let starts = fields.clone().map(|it| it.offset).chain([part.size]);
            for (end, next) in ends.zip(starts).filter(|(end, next)| end < next) {
                for value in values.chunks_exact_mut(stride) {
                    value[offset + end..offset + next].fill(Byte::ZERO);
                }
            }
            fields.for_each(|it| clear(it.layout, values, stride, offset + it.offset));
        }
        _ => unreachable!("its padding depends on its value"),
    }
}
