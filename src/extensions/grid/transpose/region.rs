//! The cells that two blocks have in common, and how they are copied in pieces.

use std::ops::Range;

use crate::runtime::{Pack, Packer, Unpack};
use crate::types::bytes::copy_value_rows;
use crate::types::{Datatype, nth};

/// The rows that are copied together where they lie side by side in the source.
const BAND: usize = 8;

/// One rank's cells: their ranges along the array's axes, and those axes from the slowest in memory to
/// the fastest. An array of two axes has a third of length 1, which is the slowest.
#[derive(Clone)]
pub(super) struct Block {
    pub(super) ranges: [Range<usize>; 3],
    pub(super) order: [usize; 3],
}

impl Block {
    pub(super) fn len(&self) -> usize {
        self.ranges.iter().map(Range::len).product()
    }

    /// Where the cells from `first` on lie, along `axes`.
    fn layout(&self, first: [usize; 3], axes: [usize; 3]) -> Strided {
        let (mut strides, mut stride) = ([0; 3], 1);
        for axis in self.order.into_iter().rev() {
            (strides[axis], stride) = (stride, stride * self.ranges[axis].len());
        }
        let start =
            (0..3).map(|axis| (first[axis] - self.ranges[axis].start) * strides[axis]).sum();
        Strided { start, strides: axes.map(|axis| strides[axis]) }
    }
}

#[derive(Clone, Copy, Default)]
struct Strided {
    start: usize,
    strides: [usize; 3],
}

impl Strided {
    fn at(&self, index: [usize; 3]) -> usize {
        self.start + (0..3).map(|axis| index[axis] * self.strides[axis]).sum::<usize>()
    }
}

/// A box of cells, counted in row-major order. Its rows are contiguous in the target.
#[derive(Clone, Copy, Default)]
pub(super) struct Region {
    shape: [usize; 3],
    source: Strided,
    target: Strided,
    /// The cells that move in one turn.
    pub(super) piece: usize,
}

impl Region {
    pub(super) fn new(source: &Block, target: &Block, turns: usize) -> Self {
        let common = |axis: usize| {
            let (a, b) = (&source.ranges[axis], &target.ranges[axis]);
            a.start.max(b.start)..a.end.min(b.end)
        };
        if (0..3).any(|axis| common(axis).is_empty()) {
            return Self::default();
        }
        // Neighbouring rows then share the source's cache lines.
        let mut axes = target.order;
        if axes[0] == source.order[2] {
            axes.swap(0, 1);
        }
        let (first, shape) =
            ([0, 1, 2].map(|axis| common(axis).start), axes.map(|axis| common(axis).len()));
        let (source, target) = (source.layout(first, axes), target.layout(first, axes));
        Self { shape, source, target, piece: shape.iter().product::<usize>().div_ceil(turns) }
    }

    /// Visits the cells of a turn as rectangles: the index of the first, the number of rows and of
    /// columns, and the place among the turn's cells.
    #[inline(always)]
    fn for_each_rectangle(
        &self,
        turn: usize,
        mut visit: impl FnMut([usize; 3], [usize; 2], usize),
    ) {
        let [_, height, width] = self.shape;
        let cells = nth(turn, self.piece, self.shape.iter().product());
        let mut at = cells.start;
        while at < cells.end {
            let (index, left) =
                ([at / width / height, at / width % height, at % width], cells.end - at);
            let [rows, columns] = match index[2] == 0 && left >= width {
                true => [(left / width).min(height - index[1]), width],
                false => [1, left.min(width - index[2])],
            };
            visit(index, [rows, columns], at - cells.start);
            at += rows * columns;
        }
    }

    /// Copies a turn's cells from this rank's input to its output.
    pub(super) fn keep<T: Datatype>(&self, Turn { number, input, output }: &mut Turn<'_, T>) {
        self.for_each_rectangle(*number, |index, size, _| {
            let (from, to) =
                (&input[self.source.at(index)..], &mut output[self.target.at(index)..]);
            copy_rectangle(size, (from, self.source.strides), (to, self.target.strides[1]));
        });
    }
}

fn copy_rectangle<T: Datatype>(
    [rows, columns]: [usize; 2],
    (from, [_, down, across]): (&[T], [usize; 3]),
    (to, to_down): (&mut [T], usize),
) {
    if across == 1 {
        return copy_value_rows((to, to_down), (from, down), [rows, columns]);
    }
    for top in (0..rows).step_by(BAND) {
        for column in 0..columns {
            for row in top..rows.min(top + BAND) {
                to[row * to_down + column] = from[row * down + column * across];
            }
        }
    }
}

/// The two arrays, and which piece of each region is to move.
pub(super) struct Turn<'a, T> {
    pub(super) number: usize,
    pub(super) input: &'a [T],
    pub(super) output: &'a mut [T],
}

/// What this rank sends to a peer, and what it receives from it.
pub(super) struct Regions(pub(super) [Region; 2]);

impl Packer for Regions {}

impl<T: Datatype> Pack<T, Turn<'_, T>> for Regions {
    fn pack(&self, turn: &Turn<'_, T>, packed: &mut [T]) {
        let Self([sent, _]) = self;
        sent.for_each_rectangle(turn.number, |index, size, at| {
            let from = &turn.input[sent.source.at(index)..];
            copy_rectangle(size, (from, sent.source.strides), (&mut packed[at..], size[1]));
        });
    }
}

impl<T: Datatype> Unpack<T, Turn<'_, T>> for Regions {
    fn unpack(&self, turn: &mut Turn<'_, T>, packed: &[T]) {
        let Self([_, received]) = self;
        received.for_each_rectangle(turn.number, |index, size, at| {
            let to = &mut turn.output[received.target.at(index)..];
            copy_rectangle(
                size,
                (&packed[at..], [0, size[1], 1]),
                (to, received.target.strides[1]),
            );
        });
    }
}
