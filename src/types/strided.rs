//! The one way to copy bytes that do not lie side by side: a box with an offset, a shape and strides.

#![allow(unsafe_code)]

use std::ops::Range;
use std::{iter, mem, slice};

use smallvec::SmallVec;

use super::simd::prefetch_row;
use super::{Byte, copy, pieces};

/// The rows that are copied together where columns lie further apart in memory than rows.
const BAND: usize = 8;

/// A distance in bytes on both sides of a copy. The other side is usually the packed one.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Offsets {
    pub(crate) array: isize,
    pub(crate) other: isize,
}

impl Offsets {
    fn times(self, count: usize) -> Self {
        Self { array: self.array * count as isize, other: self.other * count as isize }
    }

    fn plus(self, more: Self) -> Self {
        Self { array: self.array + more.array, other: self.other + more.other }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub(crate) len: usize,
    pub(crate) stride: Offsets,
}

/// A box within an array. Its bytes are numbered in row-major order.
#[derive(Clone, Default)]
pub(crate) struct Strided {
    pub(crate) start: Offsets,
    /// So many bytes lie side by side.
    run: usize,
    /// From the fastest on. Axes whose bytes follow each other are merged. Only an `ArrayD` can have
    /// so many that they go to the heap.
    axes: SmallVec<[Axis; 6]>,
}

/// Some bytes of a box: rows of columns of runs.
#[derive(Clone, Copy)]
struct Tile {
    start: Offsets,
    run: usize,
    columns: Axis,
    rows: Axis,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    FromTheArray,
    IntoTheArray,
}

impl Strided {
    /// A box of no axes, which has one `run` of bytes.
    pub(crate) fn new(run: usize) -> Self {
        Self { run, ..Self::default() }
    }

    /// Adds an axis that is slower than all before it. The other side stays packed.
    pub(crate) fn add(&mut self, range: Range<usize>, stride: isize) {
        self.start.array += range.start as isize * stride;
        let stride = Offsets { array: stride, other: self.len() as isize };
        self.add_axis(Axis { len: range.len(), stride });
    }

    /// The same, with any stride on the other side.
    pub(crate) fn add_axis(&mut self, axis: Axis) {
        let run = self.run as isize;
        match self.axes.last_mut() {
            _ if axis.len == 1 => {}
            None if axis.stride == (Offsets { array: run, other: run }) => self.run *= axis.len,
            Some(last) if axis.stride == last.stride.times(last.len) => last.len *= axis.len,
            _ => self.axes.push(axis),
        }
    }

    /// The number of its bytes.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.axes.iter().fold(self.run, |len, axis| len * axis.len)
    }

    /// Whether it has more than one run.
    #[inline]
    pub(crate) fn is_scattered(&self) -> bool {
        !self.axes.is_empty()
    }

    /// The places in the array of the bytes with these `numbers`, if they lie side by side there.
    pub(crate) fn span(&self, numbers: Range<usize>) -> Option<Range<usize>> {
        let tile = self.tiles(numbers.clone()).next().filter(|tile| tile.run == numbers.len())?;
        Some(tile.start.array as usize..tile.start.array as usize + tile.run)
    }

    /// Cuts the bytes with these `numbers` into tiles, each as large as it can be.
    #[inline]
    fn tiles(&self, mut numbers: Range<usize>) -> impl Iterator<Item = Tile> {
        iter::from_fn(move || {
            let first = numbers.clone().next()?;
            // Most boxes are one tile and are copied whole, which needs no division.
            let single = Axis { len: 1, stride: Offsets::default() };
            if self.axes.len() <= 2 && numbers.len() == self.len() {
                let axis = |number| self.axes.get(number).copied().unwrap_or(single);
                numbers.start = numbers.end;
                return Some(Tile {
                    start: self.start,
                    run: self.run,
                    columns: axis(0),
                    rows: axis(1),
                });
            }
            let mut index = first / self.run;
            let skipped = first % self.run;
            let mut start = self.start.plus(Offsets { array: 1, other: 1 }.times(skipped));
            let run = numbers.len().min(self.run - skipped);
            let mut taken = [single; 2];
            let mut is_whole = run == self.run;
            let mut len = run;
            for (number, axis) in self.axes.iter().enumerate() {
                let at = index % axis.len;
                index /= axis.len;
                start = start.plus(axis.stride.times(at));
                if is_whole && let Some(taken) = taken.get_mut(number) {
                    *taken = Axis { len: (axis.len - at).min(numbers.len() / len), ..*axis };
                    is_whole = taken.len == axis.len;
                    len *= taken.len;
                }
            }
            numbers.start += len;
            let [columns, rows] = taken;
            Some(Tile { start, run, columns, rows })
        })
    }

    /// The place in the array of each run, in order.
    #[cfg(feature = "npy")]
    pub(crate) fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        self.tiles(0..self.len()).flat_map(|tile| {
            let starts = (0..tile.rows.len)
                .flat_map(move |row| (0..tile.columns.len).map(move |column| tile.at(row, column)));
            starts.map(move |start| start.array as usize..start.array as usize + tile.run)
        })
    }

    /// Fills `packed` with the box's bytes in `array`, from the number `first` on.
    #[inline]
    pub(crate) fn pack(&self, array: &[Byte], first: usize, packed: &mut [Byte]) {
        // An empty box may start behind the array.
        if !self.is_scattered() && !packed.is_empty() {
            return copy(packed, &array[self.start.array as usize + first..][..packed.len()]);
        }
        self.copy_slices(
            first..first + packed.len(),
            array,
            Direction::FromTheArray,
            packed,
            first,
        );
    }

    /// The reverse of [`Self::pack`].
    pub(crate) fn unpack(&self, array: &mut [Byte], first: usize, packed: &[Byte]) {
        self.copy_slices(
            first..first + packed.len(),
            packed,
            Direction::IntoTheArray,
            array,
            first,
        );
    }

    /// Copies the bytes with these `numbers` from `array` to the whole of the `other` side.
    pub(crate) fn copy_to(&self, array: &[Byte], numbers: Range<usize>, other: &mut [Byte]) {
        self.copy_slices(numbers, array, Direction::FromTheArray, other, 0);
    }

    /// The slice of the other side lacks its first `skipped` bytes.
    fn copy_slices(
        &self,
        numbers: Range<usize>,
        from: &[Byte],
        direction: Direction,
        to: &mut [Byte],
        skipped: usize,
    ) {
        for tile in self.tiles(numbers).map(|tile| tile.directed(direction, skipped)) {
            let steps = [tile.start, tile.rows.stride, tile.columns.stride];
            assert!(steps.iter().all(|it| it.array >= 0 && it.other >= 0));
            let last = tile.at(tile.rows.len - 1, tile.columns.len - 1);
            assert!(
                last.array as usize + tile.run <= from.len()
                    && last.other as usize + tile.run <= to.len()
            );
            // SAFETY: its first and its last run lie in both slices, and so do all between them.
            unsafe { tile.copy(from.as_ptr(), to.as_mut_ptr()) };
        }
    }

    /// As [`Self::pack`] or [`Self::unpack`], for an array that is no slice.
    ///
    /// # Safety
    ///
    /// The other side must be packed, with these `numbers` from its pointer on. Those bytes must be
    /// valid to read through `from` and to write through `to`, and the two must not overlap.
    pub(super) unsafe fn copy(
        &self,
        numbers: Range<usize>,
        from: *const Byte,
        direction: Direction,
        to: *mut Byte,
    ) {
        for tile in self.tiles(numbers.clone()) {
            // SAFETY: the caller vouches for all bytes of the tile.
            unsafe { tile.directed(direction, numbers.start).copy(from, to) };
        }
    }
}

impl Tile {
    fn at(&self, row: usize, column: usize) -> Offsets {
        self.start.plus(self.rows.stride.times(row)).plus(self.columns.stride.times(column))
    }

    /// The same with the source as its array, where the other side lacks its first `skipped` bytes.
    fn directed(mut self, direction: Direction, skipped: usize) -> Self {
        self.start.other -= skipped as isize;
        if direction == Direction::IntoTheArray {
            for it in [&mut self.start, &mut self.columns.stride, &mut self.rows.stride] {
                mem::swap(&mut it.array, &mut it.other);
            }
        }
        self
    }

    /// # Safety
    ///
    /// The tile must be valid to read in the array `from`, and to write in the other side `to`.
    unsafe fn copy(&self, from: *const Byte, to: *mut Byte) {
        // SAFETY: the caller vouches for each run. With a constant length, a run is copied inline.
        unsafe {
            match self.run {
                1 => self.copy_short::<1>(from, to),
                2 => self.copy_short::<2>(from, to),
                4 => self.copy_short::<4>(from, to),
                8 => self.copy_short::<8>(from, to),
                16 => self.copy_short::<16>(from, to),
                24 => self.copy_short::<24>(from, to),
                len => self.for_each_run(|at| {
                    let (from, to) = (from.offset(at.array), to.offset(at.other));
                    if self.columns.len > 1 {
                        let next = self.columns.stride;
                        prefetch_row(
                            from.wrapping_offset(next.array),
                            to.wrapping_offset(next.other),
                            len,
                        );
                    }
                    copy(slice::from_raw_parts_mut(to, len), slice::from_raw_parts(from, len));
                }),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Self::copy`], and a run must have `LEN` bytes.
    unsafe fn copy_short<const LEN: usize>(self, from: *const Byte, to: *mut Byte) {
        // SAFETY: the caller vouches for each run.
        self.for_each_run(|at| unsafe {
            to.offset(at.other).copy_from_nonoverlapping(from.offset(at.array), LEN)
        });
    }

    /// Visits each run, in an order that suits memory.
    fn for_each_run(self, visit: impl Fn(Offsets)) {
        let Self { rows, columns, .. } = self;
        let is_transposed = rows.len > 1
            && (rows.stride.array.abs() < columns.stride.array.abs()
                || rows.stride.other.abs() < columns.stride.other.abs());
        if !is_transposed {
            for row in 0..rows.len {
                (0..columns.len).for_each(|column| visit(self.at(row, column)));
            }
            return;
        }
        for band in pieces(rows.len, BAND) {
            for column in 0..columns.len {
                band.clone().for_each(|row| visit(self.at(row, column)));
            }
        }
    }
}

/// Some ranges of a row-major array.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) shape: Vec<usize>,
    pub(crate) ranges: Vec<Range<usize>>,
    /// Its bytes, where the array's lie side by side.
    pub(crate) strided: Strided,
}

impl Part {
    /// The array's elements have `size` bytes.
    pub(crate) fn new(shape: &[usize], ranges: &[Range<usize>], size: usize) -> Self {
        let mut strided = Strided::new(size);
        let mut stride = size;
        for (len, range) in shape.iter().zip(ranges).rev() {
            strided.add(range.clone(), stride as isize);
            stride *= len;
        }
        Self { shape: shape.into(), ranges: ranges.into(), strided }
    }
}

#[cfg(test)]
mod tests {
    use super::Part;
    use crate::types::bytes;

    #[test]
    fn packs_and_unpacks_any_range_of_any_box() {
        let mut random = fastrand::Rng::with_seed(23);
        for _ in 0..2000 {
            let size = random.choice([1, 2, 3, 4, 8, 16, 24, 70]).unwrap();
            let shape = Vec::from_iter((0..random.usize(0..5)).map(|_| random.usize(1..6)));
            let ranges = Vec::from_iter(shape.iter().map(|&len| {
                let start = random.usize(0..len);
                start..random.usize(start..=len)
            }));
            let array =
                Vec::from_iter((0..shape.iter().product::<usize>() * size).map(|_| random.u8(1..)));
            let is_inside = |&place: &usize| {
                let mut rest = place / size;
                shape.iter().zip(&ranges).rev().all(|(len, range)| {
                    let index = rest % len;
                    rest /= len;
                    range.contains(&index)
                })
            };
            let places = Vec::from_iter((0..array.len()).filter(is_inside));
            let strided = Part::new(&shape, &ranges, size).strided;
            assert_eq!(strided.len(), places.len());

            let first = random.usize(0..=places.len());
            let places = &places[first..random.usize(first..=places.len())];
            let mut packed = vec![0_u8; places.len()];
            strided.pack(bytes::of(&array), first, bytes::of_numbers(&mut packed));
            assert!(places.iter().map(|&place| &array[place]).eq(&packed));

            let mut unpacked = vec![0_u8; array.len()];
            strided.unpack(bytes::of_numbers(&mut unpacked), first, bytes::of(&packed));
            let expected =
                (0..array.len()).map(|at| if places.contains(&at) { array[at] } else { 0 });
            assert!(expected.eq(unpacked));
        }
    }
}
