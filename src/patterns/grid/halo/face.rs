//! Which cells are sent and received in each direction, and with which rank.

use std::ops::Range;

use ndarray::{ArrayRef, Dimension};

use super::options::Halo;
use crate::data::array::plane;
use crate::patterns::grid::topology::Grid;
use crate::runtime::Packer;

/// A box of cells. Arrays of fewer than three axes have the range `0..1` in front.
struct Cells([Range<usize>; 3]);

impl Cells {
    fn new<const N: usize>(range: impl Fn(usize) -> Range<usize>) -> Self {
        Self(std::array::from_fn(|at| (at + N).checked_sub(3).map_or(0..1, &range)))
    }

    fn len(&self) -> usize {
        self.0.iter().map(Range::len).product()
    }

    /// Their places among all of `whole` in row-major order, if no other cell lies between them.
    fn span(&self, whole: &Self) -> Option<Range<usize>> {
        let place = |index: fn(&Range<usize>) -> usize| {
            self.0.iter().zip(&whole.0).fold(0, |place, (own, all)| place * all.end + index(own))
        };
        let span = place(|range| range.start)..place(|range| range.end - 1) + 1;
        (span.len() == self.len()).then_some(span)
    }

    /// The place of the first in the same order, and their distance, if they are one column of a plane.
    #[inline(always)]
    fn column(&self, whole: &Self) -> Option<(usize, usize)> {
        let ([planes, rows, columns], [_, height, width]) = (&self.0, &whole.0);
        let first = (planes.start * height.end + rows.start) * width.end + columns.start;
        (planes.len() == 1 && columns.len() == 1).then_some((first, width.end))
    }
}

/// A face, an edge or a corner of this rank's block, where it has a neighbour.
pub(super) struct Face {
    /// The block's cells that the peer needs, and the halo's cells that it fills.
    edge: Cells,
    ghost: Cells,
    whole: Cells,
}

impl<T: Copy, D: Dimension> Packer<T, ArrayRef<T, D>> for Face {
    fn elements(array: &ArrayRef<T, D>) -> Option<&[T]> {
        array.as_slice()
    }

    fn elements_mut(array: &mut ArrayRef<T, D>) -> Option<&mut [T]> {
        array.as_slice_mut()
    }

    fn spans(&self) -> Option<[Range<usize>; 2]> {
        Some([self.edge.span(&self.whole)?, self.ghost.span(&self.whole)?])
    }

    fn pack(&self, array: &ArrayRef<T, D>, packed: &mut [T]) {
        if let Some((all, (first, step))) = array.as_slice().zip(self.edge.column(&self.whole)) {
            let cells = all[first..].iter().step_by(step);
            return packed.iter_mut().zip(cells).for_each(|(value, cell)| *value = *cell);
        }
        let [planes, rows, columns] = self.edge.0.clone();
        let len = rows.len() * columns.len();
        for (at, index) in planes.enumerate() {
            let area = [rows.clone(), columns.clone()];
            plane::pack(plane::of(array.view(), index), area, &mut packed[at * len..][..len]);
        }
    }

    fn unpack(&self, array: &mut ArrayRef<T, D>, packed: &[T]) {
        if let Some((all, (first, step))) = array.as_slice_mut().zip(self.ghost.column(&self.whole))
        {
            let cells = all[first..].iter_mut().step_by(step);
            return packed.iter().zip(cells).for_each(|(value, cell)| *cell = *value);
        }
        let [planes, rows, columns] = self.ghost.0.clone();
        let len = rows.len() * columns.len();
        for (at, index) in planes.enumerate() {
            let area = [rows.clone(), columns.clone()];
            plane::unpack(plane::of(array.view_mut(), index), area, &packed[at * len..][..len]);
        }
    }
}

/// The number of directions on `N` axes, counting the one that goes nowhere.
pub(super) const fn directions<const N: usize>() -> usize {
    3_usize.pow(N as u32)
}

/// All faces that have cells, each after its peer, its tags and its lengths. `shape` includes the
/// halo. A tag is the direction in which the cells travel, since two faces may have the same peer.
pub(super) fn faces<const N: usize>(
    grid: &Grid<N>,
    shape: [usize; N],
    halo: Halo<N>,
) -> impl Iterator<Item = (usize, [usize; 2], [usize; 2], Face)> {
    let ranks = grid.shape();
    (0..directions::<N>()).filter_map(move |direction| {
        // One digit for each axis: 0 is down, 1 is neither and 2 is up.
        let side = |axis: usize| direction / 3_usize.pow(axis as u32) % 3;
        let crossed = (0..N).filter(|&axis| side(axis) != 1).count();
        let mut at = grid.coordinates();
        for axis in 0..N {
            at[axis] = match halo.periodic[axis] {
                true => (at[axis] + side(axis) + ranks[axis] - 1) % ranks[axis],
                false => (at[axis] + side(axis)).checked_sub(1)?,
            };
        }
        let cells = |depth: usize| {
            Cells::new::<N>(|axis| {
                let (len, width) = (shape[axis], halo.widths[axis]);
                match side(axis) {
                    0 => depth * width..(depth + 1) * width,
                    1 => width..len - width,
                    _ => len - (depth + 1) * width..len - depth * width,
                }
            })
        };
        let face =
            Face { edge: cells(1), ghost: cells(0), whole: Cells::new::<N>(|axis| 0..shape[axis]) };
        let (len, tags) = (face.edge.len(), [direction, directions::<N>() - 1 - direction]);
        let wanted = len > 0 && (crossed == 1 || (crossed > 1 && halo.corners));
        wanted.then_some((grid.rank_at(at)?, tags, [len; 2], face))
    })
}
