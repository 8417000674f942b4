//! Which cells are sent and received in each direction, and with which rank.

use std::ops::{Deref, Range};

use super::options::Halo;
use crate::extensions::grid::topology::Grid;
use crate::op::Op;
use crate::runtime::{Pack, Packer, Unpack, Wanted};
use crate::types::buffer::{NonContiguous, NonContiguousMut};
use crate::types::bytes::copy_values;
use crate::types::{Buffer, BufferMut, Datatype, Elements, Scratch, pieces_of};

/// A box of cells. Arrays of fewer than three axes have the range `0..1` in front.
#[derive(Clone)]
pub(super) struct Cells(pub(super) [Range<usize>; 3]);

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
        let span = || place(|range| range.start)..place(|range| range.end - 1) + 1;
        (self.len() > 0).then(span).filter(|span| span.len() == self.len())
    }

    /// Visits the places of their values in row-major order, row by row, where each has `components`.
    #[inline(always)]
    fn for_each_row(&self, whole: &Self, components: usize, mut visit: impl FnMut(Range<usize>)) {
        let ([planes, rows, columns], [_, height, width]) = (&self.0, &whole.0);
        for plane in planes.clone() {
            for row in rows.clone() {
                let first = (plane * height.end + row) * width.end;
                visit((first + columns.start) * components..(first + columns.end) * components);
            }
        }
    }

    /// Whether each row has a single value.
    fn is_column(&self, components: usize) -> bool {
        self.0[2].len() * components == 1
    }

    /// For cells that are a column in each plane: visits the places from its first value to its last,
    /// with the number of values and their distance.
    #[inline(always)]
    fn for_each_column(&self, whole: &Self, mut visit: impl FnMut(Range<usize>, usize, usize)) {
        let ([planes, rows, columns], [_, height, width]) = (&self.0, &whole.0);
        for plane in planes.clone() {
            let first = (plane * height.end + rows.start) * width.end + columns.start;
            visit(first..first + (rows.len() - 1) * width.end + 1, rows.len(), width.end);
        }
    }
}

/// A face, an edge or a corner of this rank's block, where it has a neighbour.
#[derive(Clone)]
pub(super) struct Face {
    /// The block's cells that the peer needs, and the halo's cells that it fills.
    pub(super) edge: Cells,
    pub(super) ghost: Cells,
    pub(super) whole: Cells,
    /// The values in one cell.
    components: usize,
    /// The values of the edge and of the ghost cells, if they lie side by side.
    spans: [Option<Range<usize>>; 2],
}

impl Face {
    fn new(edge: Cells, ghost: Cells, whole: Cells, components: usize) -> Self {
        let values = |cells: Range<usize>| cells.start * components..cells.end * components;
        let spans = [&edge, &ghost].map(|cells| cells.span(&whole).map(values));
        Self { edge, ghost, whole, components, spans }
    }

    /// The same, for values that go from the halo to the edge.
    pub(super) fn reversed(&self) -> Self {
        Self::new(self.ghost.clone(), self.edge.clone(), self.whole.clone(), self.components)
    }

    /// Lets `visit` change the values of the ghost cells, each with the one that is packed for it.
    #[inline(always)]
    fn update<T: Datatype, B: BufferMut<Element = T> + ?Sized>(
        &self,
        fields: &mut [&mut B],
        mut packed: &[T],
        visit: impl Fn(&mut T, T),
    ) {
        let mut next = |len: usize| packed.split_off(..len).expect("a value for each");
        let update = |values: &mut [T], own: &[T]| {
            values.iter_mut().zip(own).for_each(|(it, &new)| visit(it, new));
        };
        for field in fields {
            match (field.lend_mut(), &self.spans[1]) {
                (Elements::Slice(all), Some(span)) => {
                    update(&mut all[span.clone()], next(span.len()))
                }
                (Elements::Slice(all), _) if self.ghost.is_column(self.components) => {
                    self.ghost.for_each_column(&self.whole, |span, len, step| {
                        let column = &mut all[span];
                        for (at, &new) in next(len).iter().enumerate() {
                            visit(&mut column[at * step], new);
                        }
                    })
                }
                (Elements::Slice(all), _) => {
                    self.ghost.for_each_row(&self.whole, self.components, |row| {
                        let own = next(row.len());
                        update(&mut all[row], own)
                    })
                }
                (Elements::NonContiguous(mut all), _) => {
                    self.ghost.for_each_row(&self.whole, self.components, |row| {
                        for piece in pieces_of::<T>(row.len()) {
                            Scratch::with(piece.len(), |values| {
                                all.pack(row.start + piece.start, values);
                                update(values, next(piece.len()));
                                all.unpack(row.start + piece.start, values);
                            });
                        }
                    })
                }
            }
        }
    }
}

impl Packer for Face {
    fn spans(&self) -> [Option<Range<usize>>; 2] {
        self.spans.clone()
    }
}

/// A list of references to buffers, whose values travel one field after the other.
pub(super) struct Fields<L>(pub(super) L);

/// Fields into which values are folded with an op.
pub(super) struct Folded<'a, 'b, B: ?Sized, O>(pub(super) &'a mut [&'b mut B], pub(super) O);

impl<T: Datatype, R: Deref<Target: Buffer<Element = T>>> Pack<T, Fields<&[R]>> for Face {
    fn pack(&self, Fields(fields): &Fields<&[R]>, mut packed: &mut [T]) {
        let mut next = |len: usize| packed.split_off_mut(..len).expect("room for each");
        for field in *fields {
            match (field.lend(), &self.spans[0]) {
                (Elements::Slice(all), Some(span)) => {
                    copy_values(next(span.len()), &all[span.clone()])
                }
                (Elements::Slice(all), _) if self.edge.is_column(self.components) => {
                    self.edge.for_each_column(&self.whole, |span, len, step| {
                        let column = &all[span];
                        next(len)
                            .iter_mut()
                            .enumerate()
                            .for_each(|(at, it)| *it = column[at * step]);
                    })
                }
                (Elements::Slice(all), _) => {
                    self.edge.for_each_row(&self.whole, self.components, |row| {
                        next(row.len()).copy_from_slice(&all[row])
                    })
                }
                (Elements::NonContiguous(all), _) => {
                    self.edge.for_each_row(&self.whole, self.components, |row| {
                        all.pack(row.start, next(row.len()))
                    })
                }
            }
        }
    }
}

impl<T: Datatype, B: BufferMut<Element = T> + ?Sized> Unpack<T, Fields<&mut [&mut B]>> for Face {
    fn unpack(&self, Fields(fields): &mut Fields<&mut [&mut B]>, packed: &[T]) {
        self.update(fields, packed, |it, new| *it = new);
    }
}

impl<T: Datatype, B: BufferMut<Element = T> + ?Sized, O: Op<T>> Unpack<T, Folded<'_, '_, B, O>>
    for Face
{
    fn unpack(&self, Folded(fields, op): &mut Folded<'_, '_, B, O>, packed: &[T]) {
        self.update(fields, packed, |it, new| *it = op.combine(*it, new));
    }
}

/// The number of directions on `N` axes, counting the one that goes nowhere.
const fn directions<const N: usize>() -> usize {
    3_usize.pow(N as u32)
}

/// All faces that have values. `shape` includes the
/// halo. A tag is the direction in which the cells travel, since two faces may have the same peer.
pub(super) fn faces<const N: usize>(
    grid: &Grid<N>,
    shape: [usize; N],
    [fields, components]: [usize; 2],
    halo: Halo<N>,
) -> impl Iterator<Item = Wanted<Face>> {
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
            Face::new(cells(1), cells(0), Cells::new::<N>(|axis| 0..shape[axis]), components);
        let (len, tags) =
            (face.edge.len() * components * fields, [direction, directions::<N>() - 1 - direction]);
        let wanted = len > 0 && (crossed == 1 || (crossed > 1 && halo.corners));
        wanted.then_some((grid.rank_at(at)?, tags, [len; 2], face))
    })
}
