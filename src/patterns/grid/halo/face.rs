//! Which cells are sent and received in each direction, and with which rank.

use std::ops::Range;

use ndarray::{ArrayRef, Dimension};

use super::options::Halo;
use crate::data::array::plane;
use crate::patterns::grid::topology::Grid;

/// A box of cells. Arrays of fewer than three axes have the range `0..1` in front.
pub(super) struct Cells([Range<usize>; 3]);

impl Cells {
    fn new<const N: usize>(range: impl Fn(usize) -> Range<usize>) -> Self {
        Self(std::array::from_fn(|at| (at + N).checked_sub(3).map_or(0..1, &range)))
    }

    pub(super) fn len(&self) -> usize {
        self.0.iter().map(Range::len).product()
    }

    pub(super) fn pack<T: Copy, D: Dimension>(&self, array: &ArrayRef<T, D>, packed: &mut [T]) {
        let [planes, rows, columns] = self.0.clone();
        let len = rows.len() * columns.len();
        for (at, index) in planes.enumerate() {
            let area = [rows.clone(), columns.clone()];
            plane::pack(plane::of(array.view(), index), area, &mut packed[at * len..][..len]);
        }
    }

    pub(super) fn unpack<T: Copy, D: Dimension>(&self, array: &mut ArrayRef<T, D>, packed: &[T]) {
        let [planes, rows, columns] = self.0.clone();
        let len = rows.len() * columns.len();
        for (at, index) in planes.enumerate() {
            let area = [rows.clone(), columns.clone()];
            plane::unpack(plane::of(array.view_mut(), index), area, &packed[at * len..][..len]);
        }
    }
}

/// A face, an edge or a corner of this rank's block, where it has a neighbour.
pub(super) struct Face {
    pub(super) peer: usize,
    /// A message's tag is the direction in which it travels. Two faces may have the same peer.
    pub(super) outward: usize,
    pub(super) inward: usize,
    /// The block's cells that the peer needs, and the halo's cells that it fills.
    pub(super) edge: Cells,
    pub(super) ghost: Cells,
}

/// All faces that have cells. `shape` includes the halo.
pub(super) fn faces<const N: usize>(
    grid: &Grid<N>,
    shape: [usize; N],
    halo: Halo<N>,
) -> impl Iterator<Item = Face> {
    let (directions, ranks) = (3_usize.pow(N as u32), grid.shape());
    (0..directions).filter_map(move |direction| {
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
        let (edge, ghost, inward) = (cells(1), cells(0), directions - 1 - direction);
        let wanted = edge.len() > 0 && (crossed == 1 || (crossed > 1 && halo.corners));
        wanted.then_some(Face { peer: grid.rank_at(at)?, outward: direction, inward, edge, ghost })
    })
}
