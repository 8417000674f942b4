//! Packs any logical range of an array that is not in the standard layout.

use std::ops::{Deref, DerefMut, Range};

use ndarray::{ArrayBase, ArrayRef, Axis, Dimension, RawData};

use super::plane::{self, Rectangle};
use crate::types::buffer::{NonContiguous, NonContiguousMut};

/// A reference to an array that has at least one axis and one element.
pub(super) struct Strided<R>(pub(super) R);

impl<T: Copy, D: Dimension, R: Deref<Target = ArrayRef<T, D>>> NonContiguous<T> for Strided<R> {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn pack(&self, start: usize, out: &mut [T]) {
        let view = merged(self.0.view());
        rectangles(plane_shape(view.shape()), start, out.len(), |index, area, place| {
            plane::pack(plane::of(view.view(), index), area, &mut out[place]);
        });
    }
}

impl<T: Copy, D: Dimension, R: DerefMut<Target = ArrayRef<T, D>>> NonContiguousMut<T>
    for Strided<R>
{
    fn unpack(&mut self, start: usize, values: &[T]) {
        let mut view = merged(self.0.view_mut());
        rectangles(plane_shape(view.shape()), start, values.len(), |index, area, place| {
            plane::unpack(plane::of(view.view_mut(), index), area, &values[place]);
        });
    }
}

/// Merges adjacent axes where the strides allow, so that rows and planes are as long as possible.
/// The order of the elements stays the same, and the axes left over come first, with the length 1.
fn merged<S: RawData, D: Dimension>(mut view: ArrayBase<S, D>) -> ArrayBase<S, D> {
    let mut into = view.ndim() - 1;
    for take in (0..into).rev() {
        if !view.merge_axes(Axis(take), Axis(into)) {
            // The axes in between have the length 1.
            into -= 1;
            view.swap_axes(take, into);
        }
    }
    view
}

fn plane_shape(shape: &[usize]) -> [usize; 2] {
    let mut lengths = shape.iter().copied().rev();
    let columns = lengths.next().unwrap_or(1);
    [lengths.next().unwrap_or(1), columns]
}

/// Cuts `len` elements from `start` on into rectangles. `copy` gets the index of each one's plane,
/// its area there, and its place among the `len`.
fn rectangles(
    [height, width]: [usize; 2],
    start: usize,
    len: usize,
    mut copy: impl FnMut(usize, Rectangle, Range<usize>),
) {
    let (mut index, mut row) = (start / width / height, start / width % height);
    let (mut column, mut done) = (start % width, 0);
    while done < len {
        let left = len - done;
        let (rows, end) = match column {
            0 if left >= (height - row) * width => (height - row, width),
            0 if left >= width => (left / width, width),
            _ => (1, width.min(column + left)),
        };
        let count = rows * (end - column);
        copy(index, [row..row + rows, column..end], done..done + count);
        (row, column, done) = (row + rows, 0, done + count);
        if row == height {
            (index, row) = (index + 1, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{ArrayD, Slice};

    use super::*;

    #[test]
    fn any_range_of_any_view_is_in_logical_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..600 {
            let axes = rng.usize(1..=7);
            let longest = [90, 40, 12, 6, 4, 3, 3][axes - 1];
            let shape: Vec<_> = (0..axes).map(|_| rng.usize(1..=longest)).collect();
            let values = (0..shape.iter().product::<usize>() as u64).collect();
            let mut array = ArrayD::from_shape_vec(shape, values).unwrap();
            array.slice_each_axis_inplace(|axis| {
                let start = rng.usize(..axis.len.min(2)) as isize;
                Slice::new(start, None, [1, 1, 1, 1, -1, 2, -2][rng.usize(..7)])
            });
            if rng.bool() {
                array.swap_axes(rng.usize(..axes), rng.usize(..axes));
            }
            let mut model: Vec<_> = array.iter().copied().collect();
            let start = rng.usize(..=model.len());
            let range = start..rng.usize(start..=model.len());

            let mut packed = vec![0; range.len()];
            Strided(&*array).pack(start, &mut packed);
            assert_eq!(packed, model[range.clone()]);

            model[range.clone()].iter_mut().for_each(|value| *value = !*value);
            Strided(&mut *array).unpack(start, &model[range]);
            assert!(array.iter().eq(&model));
        }
    }
}
