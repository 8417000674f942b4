//! Reads an array, of which each rank takes what it needs.

use std::mem;
use std::ops::Range;

use ndarray_npy::npy::header::Header;

use super::checksum::Checksum;
use super::conversion::{Conversion, Misfit};
use super::source::{Source, Storage};
use super::tiling::Tiling;
use super::{data_error, dtype, from_rank_0, header, on_rank_0};
use crate::extend::{
    Blocks, Byte, Call, Element, ElementsMut, Output, Scratch, Strided, bytes, pieces,
};
use crate::op::Min;
use crate::{Error, Result};

/// The most bytes that are read at once, before and after their conversion.
const AT_ONCE: usize = 4 << 20;

/// To read so many bytes that are not needed costs less than another call.
const GAP: usize = 32 << 10;

pub(super) struct Reader {
    source: Source,
    header: Header,
    /// Where the data begins.
    start: usize,
    element: Element,
    conversion: Conversion,
    /// Without the axes that lie inside an element.
    shape: Vec<usize>,
    /// Only the members of an archive have one.
    checksum: Option<Checksum>,
    /// The first value so far that does not fit. Its item is counted from the start of the file.
    misfit: Option<Misfit>,
}

fn row_major(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// Some items in the order of the file: their bytes there, and in memory.
struct Selection {
    in_the_file: Strided,
    in_memory: Strided,
}

impl Reader {
    /// The `source` as such elements, if it has all their bytes. The next exchange shares any error.
    pub(super) fn new(call: &Call<'_>, source: Source, element: Element) -> Result<Self> {
        dtype::check(element)?;
        let fetched =
            on_rank_0(call, || source.check_claimed_len().and_then(|()| source.header()))?;
        let fetched = from_rank_0(call, fetched)?;
        let header = header::parse(&source.label, &fetched)?;
        let (shape, name) = (&header.shape, (element.name)());
        let refuse = |found: String| data_error(&source.label, found);
        let conversion = Conversion::new(&header.type_descriptor, element.layout)
            .map_err(|why| refuse(format!("it cannot be read as {name}, since {why}")))?;
        let axes = &conversion.items.axes;
        let outer = shape.strip_suffix(&axes[..]).ok_or_else(|| {
            refuse(format!("it has the shape {shape:?}, but for {name} that must end in {axes:?}"))
        })?;

        let needed =
            shape.iter().try_fold(conversion.size_in_the_file, |all, &len| all.checked_mul(len));
        let needed = needed.or(shape.contains(&0).then_some(0));
        let found = source.extent.len.saturating_sub(fetched.len());
        let is_member = source.extent.storage != Storage::WholeFile;
        if !needed.is_some_and(|needed| needed == found || (needed < found && !is_member)) {
            let needed = needed.map_or("more than can be counted".into(), |it| it.to_string());
            return Err(refuse(format!(
                "it is damaged or cut short: it has {found} bytes of data, but the shape {shape:?} needs {needed}"
            )));
        }
        let mut checksum = is_member.then(|| Checksum::new(fetched.len() + found));
        if let Some(checksum) = checksum.as_mut().filter(|_| call.rank() == 0) {
            checksum.add(0, &fetched);
        }
        let (shape, start) = (outer.into(), fetched.len());
        Ok(Self { source, header, start, element, conversion, shape, checksum, misfit: None })
    }

    fn len(&self) -> usize {
        if self.shape.contains(&0) { 0 } else { self.shape.iter().product() }
    }

    fn refuse(&self, found: std::fmt::Arguments<'_>) -> Error {
        data_error(&self.source.label, found)
    }

    /// Whether the array is one value. Rank 0 is dealt that.
    pub(super) fn check_single(&self) -> Result<()> {
        if self.len() == 1 {
            return Ok(());
        }
        Err(self.refuse(format_args!(
            "it has the shape {:?}, and is not one value: use read",
            self.shape
        )))
    }

    /// Gives `out` this rank's share of the elements in row-major order.
    pub(super) fn deal(mut self, call: &Call<'_>, out: &mut dyn Output) -> Result<()> {
        let own = Blocks { len: self.len(), ranks: call.size() }.span(call.rank());
        out.room(own.len())?.fill(0..own.len(), |values| self.read_stretch(own, values))?;
        self.finish(call)
    }

    /// Sets this rank's block in its `array`.
    pub(super) fn read_block(
        mut self,
        call: &Call<'_>,
        tiling: &Tiling,
        array: &mut ElementsMut<'_>,
    ) -> Result<()> {
        if self.shape != tiling.whole {
            return Err(self.refuse(format_args!(
                "it has the shape {:?}, not {:?}",
                self.shape, tiling.whole
            )));
        }
        let (block, own) = (tiling.block_of(call.rank()), &tiling.own);
        array.update(|values| {
            self.read(&block, values, &own.shape, own.strided.start.array as usize)
        })?;
        self.finish(call)
    }

    /// Gives all ranks an error if the checksum is wrong, or else the first value that has not fitted.
    fn finish(self, call: &Call<'_>) -> Result<()> {
        if let Some(checksum) = &self.checksum
            && checksum.total(call)? != self.source.extent.checksum
            && call.rank() == 0
        {
            return Err(self.refuse(format_args!("it is damaged: its checksum is wrong")));
        }
        let first =
            call.all_reduce_few(self.misfit.as_ref().map_or(usize::MAX, |it| it.item), Min)?;
        let Some(Misfit { why, .. }) = self.misfit.as_ref().filter(|it| it.item == first) else {
            return call.barrier();
        };
        let (mut index, mut at) = (self.header.shape.clone(), first);
        for axis in self.axes_from_the_fastest() {
            index[axis] = at % self.header.shape[axis];
            at /= self.header.shape[axis];
        }
        Err(self.refuse(format_args!("element {index:?} has {why}")))
    }

    fn axes_from_the_fastest(&self) -> Vec<usize> {
        let axes = 0..self.header.shape.len();
        if self.header.layout.is_fortran() { axes.collect() } else { axes.rev().collect() }
    }

    /// Reads the elements in `ranges` into `values`, an array of `shape` in which they begin at the byte `first`.
    fn read(
        &mut self,
        ranges: &[Range<usize>],
        values: &mut [Byte],
        shape: &[usize],
        first: usize,
    ) -> Result<()> {
        if ranges.iter().any(Range::is_empty) {
            return Ok(());
        }
        let size_in_the_file = self.conversion.size_in_the_file;
        let size_in_memory = self.conversion.items.layout.size;
        let all = &self.header.shape;
        let strides = row_major(&[shape, &all[shape.len()..]].concat());
        let mut items = Selection {
            in_the_file: Strided::new(size_in_the_file),
            in_memory: Strided::new(size_in_memory),
        };
        let mut stride = size_in_the_file;
        for axis in self.axes_from_the_fastest() {
            let range = ranges.get(axis).cloned().unwrap_or(0..all[axis]);
            items.in_memory.add(0..range.len(), (strides[axis] * size_in_memory) as isize);
            items.in_the_file.add(range, stride as isize);
            stride *= all[axis];
        }

        // Runs that lie close together in the file are read in one call.
        let longest = (AT_ONCE / size_in_the_file.max(size_in_memory)).max(1) * size_in_the_file;
        let values = &mut values[first..];
        let (mut window, mut numbers) = (0..0, 0..0);
        for run in items.in_the_file.runs() {
            for piece in pieces(run.len(), longest) {
                let next = run.start + piece.start..run.start + piece.end;
                if numbers.is_empty() {
                    window = next.clone();
                } else if next.start - window.end > GAP || next.end - window.start > longest {
                    self.read_window(&items, window, numbers.clone(), values)?;
                    window = next.clone();
                    numbers.start = numbers.end;
                }
                window.end = next.end;
                numbers.end += next.len();
            }
        }
        self.read_window(&items, window, numbers, values)
    }

    /// Reads the bytes of `items` with these `numbers`, which lie in this `window` of the data.
    fn read_window(
        &mut self,
        items: &Selection,
        window: Range<usize>,
        numbers: Range<usize>,
        values: &mut [Byte],
    ) -> Result<()> {
        let (at, layout) = (self.start + window.start, self.conversion.items.layout);
        let is_a_copy = self.conversion.is_a_copy();
        let has_gaps = window.len() > numbers.len();
        if is_a_copy
            && !has_gaps
            && !layout.restricted
            && let Some(span) = items.in_memory.span(numbers.clone())
        {
            return self.read_bytes(at, &mut values[span]);
        }
        let mut data = Scratch::try_new(numbers.len())?;
        if has_gaps {
            let mut all = Scratch::try_new(window.len())?;
            self.source.read_at(at, as_u8(&mut all))?;
            let mut in_the_window = items.in_the_file.clone();
            in_the_window.start.array -= window.start as isize;
            in_the_window.pack(&all, numbers.start, &mut data);
            if let Some(checksum) = &mut self.checksum {
                // The gaps are other ranks' to add.
                all.fill(Byte::ZERO);
                in_the_window.unpack(&mut all, numbers.start, &data);
                checksum.add(at, as_u8(&mut all));
            }
        } else {
            self.read_bytes(at, &mut data)?;
        }

        let size = self.conversion.size_in_the_file;
        if !is_a_copy || !bytes::all_valid(layout, &data) {
            let mut stored =
                mem::replace(&mut data, Scratch::try_new(numbers.len() / size * layout.size)?);
            if let Err(misfit) = self.conversion.convert(as_u8(&mut stored), as_u8(&mut data)) {
                // The reading goes on, since a wrong checksum would be the better explanation.
                let first = numbers.start + misfit.item * size;
                let place = items.in_the_file.span(first..first + size).expect("an item is whole");
                let item = place.start / size;
                if self.misfit.as_ref().is_none_or(|earlier| item < earlier.item) {
                    self.misfit = Some(Misfit { item, ..misfit });
                }
                return Ok(());
            }
        }
        items.in_memory.unpack(values, numbers.start / size * layout.size, &data);
        Ok(())
    }

    fn read_bytes(&mut self, at: usize, room: &mut [Byte]) -> Result<()> {
        let room = as_u8(room);
        self.source.read_at(at, room)?;
        if let Some(checksum) = &mut self.checksum {
            checksum.add(at, room);
        }
        Ok(())
    }

    /// Reads the elements with these numbers in row-major order.
    fn read_stretch(&mut self, numbers: Range<usize>, values: &mut [Byte]) -> Result<()> {
        let shape = &self.shape.clone();
        if shape.is_empty() && !numbers.is_empty() {
            return self.read(&[], values, &[], 0);
        }
        let mut at = numbers.start;
        while at < numbers.end {
            // The largest box that begins here: single indices, then a range, then whole axes.
            let (strides, left) = (row_major(shape), numbers.end - at);
            let fits = |&stride: &usize| at.is_multiple_of(stride) && stride <= left;
            let cut = strides.iter().position(fits).expect("the last stride is 1");
            let index = |axis: usize| at / strides[axis] % shape[axis];
            let len = (left / strides[cut]).min(shape[cut] - index(cut)) * strides[cut];
            let ranges = Vec::from_iter((0..shape.len()).map(|axis| {
                let count = (len / strides[axis]).clamp(1, shape[axis]);
                index(axis)..index(axis) + count
            }));
            self.read(&ranges, values, shape, (at - numbers.start) * self.element.size())?;
            at += len;
        }
        Ok(())
    }
}

fn as_u8(bytes: &mut [Byte]) -> &mut [u8] {
    let len = bytes.len();
    bytes::as_values(bytes, len)
}
