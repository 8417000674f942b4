//! Copies between a rectangle in an array's last two axes and its elements in row-major order.

use std::ops::Range;

use ndarray::{
    ArrayBase, ArrayView2, ArrayViewMut2, Axis, Dimension, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, RawData,
    RemoveAxis, aview_mut1, aview1,
};

/// Rows and columns.
pub(crate) type Rectangle = [Range<usize>; 2];

/// From this many bytes on, a contiguous row is worth a call of `memcpy`.
const LONG_ROW: usize = 128;
/// The rows that are copied together where columns lie closer in memory than rows.
const BAND: usize = 8;

/// The last two axes of `view`, at the row-major `index` over all others. One axis is one row.
#[inline]
pub(crate) fn of<S: RawData, D: Dimension>(
    view: ArrayBase<S, D>,
    index: usize,
) -> ArrayBase<S, Ix2> {
    fn cast<E: Dimension, S: RawData>(view: ArrayBase<S, impl Dimension>) -> ArrayBase<S, E> {
        view.into_dimensionality().expect("the axes were counted")
    }
    /// Fixes the last axis before the plane, and leaves the index over those before it.
    fn drop_axis<S: RawData, D: RemoveAxis>(
        (view, index): (ArrayBase<S, D>, usize),
    ) -> (ArrayBase<S, D::Smaller>, usize) {
        let axis = Axis(view.ndim() - 3);
        let len = view.len_of(axis);
        (view.index_axis_move(axis, index % len), index / len)
    }
    // ndarray allocates to remove an axis from a view of dynamic dimension, so cast it first.
    match view.ndim() {
        1 => cast::<Ix1, S>(view).insert_axis(Axis(0)),
        2 => cast(view),
        3 => cast::<Ix3, S>(view).index_axis_move(Axis(0), index),
        4 => drop_axis(drop_axis((cast::<Ix4, S>(view), index))).0,
        5 => drop_axis(drop_axis(drop_axis((cast::<Ix5, S>(view), index)))).0,
        6 => drop_axis(drop_axis(drop_axis(drop_axis((cast::<Ix6, S>(view), index))))).0,
        axes => cast((2..axes).fold((view.into_dyn(), index), |rest, _| drop_axis(rest)).0),
    }
}

/// Fills `packed`, which is as large as the rectangle and not empty.
pub(crate) fn pack<T: Copy>(plane: ArrayView2<'_, T>, area: Rectangle, packed: &mut [T]) {
    let (steps, [rows, columns]) = (steps(plane.dim(), plane.strides(), &area), area);
    if steps[1] == 1 && columns.len() * size_of::<T>() >= LONG_ROW {
        for (row, packed) in rows.zip(packed.chunks_exact_mut(columns.len())) {
            let row = plane.row(row).to_slice().expect("a contiguous row");
            packed.copy_from_slice(&row[columns.clone()]);
        }
    } else if rows.len() == 1 {
        aview_mut1(packed).assign(&plane.row(rows.start).slice_axis(Axis(0), columns.into()));
    } else {
        for_each_index([rows, columns], steps, packed.len(), |index, at| packed[at] = plane[index]);
    }
}

/// The reverse of [`pack`].
pub(crate) fn unpack<T: Copy>(mut plane: ArrayViewMut2<'_, T>, area: Rectangle, packed: &[T]) {
    let (steps, [rows, columns]) = (steps(plane.dim(), plane.strides(), &area), area);
    if steps[1] == 1 && columns.len() * size_of::<T>() >= LONG_ROW {
        for (row, packed) in rows.zip(packed.chunks_exact(columns.len())) {
            let row = plane.row_mut(row).into_slice().expect("a contiguous row");
            row[columns.clone()].copy_from_slice(packed);
        }
    } else if rows.len() == 1 {
        plane.row_mut(rows.start).slice_axis_mut(Axis(0), columns.into()).assign(&aview1(packed));
    } else {
        for_each_index([rows, columns], steps, packed.len(), |index, at| plane[index] = packed[at]);
    }
}

/// The plane's strides. Checks the bounds once, which lets the compiler drop the loops' checks.
#[inline]
fn steps(shape: (usize, usize), strides: &[isize], [rows, columns]: &Rectangle) -> [isize; 2] {
    assert!(rows.end <= shape.0 && columns.end <= shape.1);
    [strides[0], strides[1]]
}

/// Visits each index with its place among the `len` packed elements, in an order that suits memory.
#[inline]
fn for_each_index(
    area: Rectangle,
    steps: [isize; 2],
    len: usize,
    mut visit: impl FnMut([usize; 2], usize),
) {
    let [rows, columns] = area;
    let width = columns.len();
    if width == 1 {
        (0..len).zip(rows).for_each(|(at, row)| visit([row, columns.start], at));
    } else if rows.len() > 1 && steps[0].unsigned_abs() < steps[1].unsigned_abs() {
        for top in rows.clone().step_by(BAND) {
            for column in columns.clone() {
                for row in top..rows.end.min(top + BAND) {
                    visit([row, column], (row - rows.start) * width + column - columns.start);
                }
            }
        }
    } else {
        for (row, first) in rows.zip((0..).step_by(width)) {
            for column in columns.clone() {
                visit([row, column], first + column - columns.start);
            }
        }
    }
}
