//! The cells that two blocks have in common, and how they move in turns.

use std::ops::Range;

use smallvec::SmallVec;

use crate::extend::{Axis, Offsets, Strided, nth};

/// One rank's cells in one layout.
pub(super) struct Block {
    /// The array's axes, from the slowest in memory to the fastest.
    pub(super) order: Vec<usize>,
    /// In that order.
    pub(super) ranges: Vec<Range<usize>>,
}

impl Block {
    pub(super) fn shape(&self) -> SmallVec<[usize; 3]> {
        self.ranges.iter().map(Range::len).collect()
    }

    /// Its indices along an `axis` of the array, and the cells from one to the next.
    fn along(&self, axis: usize) -> (Range<usize>, usize) {
        let at = self.order.iter().position(|&it| it == axis).expect("it has each axis");
        (self.ranges[at].clone(), self.shape()[at + 1..].iter().product())
    }
}

/// The cells that go from one block to another. All three boxes number their bytes alike.
pub(super) struct Region {
    pub(super) in_the_source: Strided,
    pub(super) in_the_target: Strided,
    /// From the source straight to the target.
    pub(super) across: Strided,
}

impl Region {
    pub(super) fn new(source: &Block, target: &Block, size: usize) -> Self {
        // Rows are contiguous in the target, and neighbouring rows share the source's cache lines.
        let mut axes = target.order.clone();
        if axes.len() == 3 && axes[0] == source.order[2] {
            axes.swap(0, 1);
        }
        let mut this = Self {
            in_the_source: Strided::new(size),
            in_the_target: Strided::new(size),
            across: Strided::new(size),
        };
        for axis in axes.into_iter().rev() {
            let ((from, from_stride), (to, to_stride)) = (source.along(axis), target.along(axis));
            let start = from.start.max(to.start);
            let len = from.end.min(to.end).saturating_sub(start);
            let stride = Offsets {
                array: (from_stride * size) as isize,
                other: (to_stride * size) as isize,
            };
            this.in_the_source.add(start - from.start..start - from.start + len, stride.array);
            this.in_the_target.add(start - to.start..start - to.start + len, stride.other);
            this.across.add_axis(Axis { len, stride });
        }
        this.across.start = Offsets {
            array: this.in_the_source.start.array,
            other: this.in_the_target.start.array,
        };
        this
    }
}

/// Cuts each box into so many pieces of whole elements of `size` bytes.
#[derive(Clone, Copy)]
pub(super) struct Turns {
    pub(super) count: usize,
    pub(super) size: usize,
}

impl Turns {
    /// The numbers of the bytes of `cells` that move in a `turn`. The first has the most.
    pub(super) fn piece(self, cells: &Strided, turn: usize) -> Range<usize> {
        nth(turn, cells.len().div_ceil(self.count).next_multiple_of(self.size.max(1)), cells.len())
    }
}
