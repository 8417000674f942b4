//! Opens a file on all ranks, each of which then reads what it needs.

use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::{io, mem};

use ndarray_npy::npy::header::Header;

use super::dtype::{self, Conversion};
use super::{data_error, file, fingerprint, header, io_error};
use crate::extend::{Byte, Call, Element, Scratch, Strided, bytes, error, pieces};
use crate::{Error, Result};

/// The most bytes that are read at once if they have to be sorted out.
const AT_ONCE: usize = 4 << 20;

/// To read so many bytes that are not needed costs less than another call.
const GAP: usize = 32 << 10;

pub(super) struct Opened<'a> {
    path: &'a Path,
    file: File,
    len: usize,
    header: Header,
    /// Where the data begins.
    start: usize,
}

impl<'a> Opened<'a> {
    /// Any error is the same on all ranks.
    pub(super) fn new(call: &Call<'_>, path: &'a Path) -> Result<Self> {
        call.same_on_all(format_args!("the path {path:?}"))?;
        let (this, opened) = call.share_outcome(Self::alone(path))?;
        let identity = |it: &Metadata| (it.dev(), it.ino());
        let own = fingerprint(format!("{} {} {:?}", this.header, this.len, opened.modified().ok()));
        let first = call.broadcast_value(0, own)?;
        call.share_outcome(match fs::metadata(path) {
            // Otherwise some ranks might have the old file, and some the new one.
            Ok(now) if identity(&now) != identity(&opened) => {
                Err(error!(Io, "{}: it was replaced while the ranks opened it", path.display()))
            }
            _ if own != first => Err(data_error(path, "it is another file than rank 0 sees. Copies of one must have its time too: use cp -p")),
            _ => Ok(this),
        })
    }

    fn alone(path: &'a Path) -> Result<(Self, Metadata)> {
        let refusal = |why| io_error(path, "cannot read it", why);
        // A pipe would block.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        let (metadata, file) =
            file.and_then(|file| Ok((file.metadata()?, file))).map_err(refusal)?;
        if !metadata.is_file() {
            return Err(refusal(io::Error::other("it is no regular file")));
        }
        let (header, start) = header::read(path, &file)?;
        Ok((Self { path, file, len: metadata.len() as usize, header, start }, metadata))
    }

    pub(super) fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    pub(super) fn refuse(&self, found: std::fmt::Arguments<'_>) -> Error {
        data_error(self.path, found)
    }

    /// The file as such elements, if it has that type and all their bytes.
    pub(super) fn of(&self, element: Element) -> Result<Reader<'_>> {
        let (descr, shape, name) = (&self.header.type_descriptor, self.shape(), (element.name)());
        dtype::check(element)?;
        let (axes, item) = dtype::axes_and_item(element.layout);
        let Some(conversion) = Conversion::new(descr, item) else {
            let (wanted, found) = (dtype::describe(item), descr.to_string());
            let objects = if found.contains("'|O'") { ", which is Python objects" } else { "" };
            return Err(self.refuse(format_args!(
                "it has the dtype {found:.900}{objects}, but {name} needs {wanted}"
            )));
        };
        let Some(outer) = shape.strip_suffix(&axes[..]) else {
            return Err(self.refuse(format_args!(
                "it has the shape {shape:?}, but for {name} that must end in {axes:?}"
            )));
        };
        let needed =
            shape.iter().try_fold(conversion.size_in_the_file, |all, &len| all.checked_mul(len));
        let (needed, found) =
            (needed.or(shape.contains(&0).then_some(0)), self.len.saturating_sub(self.start));
        if needed.is_none_or(|needed| needed > found) {
            let needed = needed.map_or("more than can be counted".into(), |it| it.to_string());
            return Err(self.refuse(format_args!(
                "it is too short: it has {found} bytes of data, but the shape {shape:?} needs {needed}"
            )));
        }
        Ok(Reader { opened: self, element, conversion, shape: outer })
    }
}

pub(super) struct Reader<'a> {
    opened: &'a Opened<'a>,
    element: Element,
    conversion: Conversion,
    /// Without the axes that lie inside an element.
    pub(super) shape: &'a [usize],
}

fn row_major(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// Some items in the order of the file: their bytes there, and in memory.
struct Items {
    in_the_file: Strided,
    in_memory: Strided,
}

impl Reader<'_> {
    /// Reads the elements in `ranges` into `values`, an array of `shape` in which they begin at the byte `first`.
    pub(super) fn read(
        &self,
        ranges: &[Range<usize>],
        values: &mut [Byte],
        shape: &[usize],
        first: usize,
    ) -> Result<()> {
        if ranges.iter().any(Range::is_empty) {
            return Ok(());
        }
        let Conversion { size_in_the_file, size_in_memory, .. } = self.conversion;
        let all = self.opened.shape();
        let strides = row_major(&[shape, &all[shape.len()..]].concat());
        let mut axes = Vec::from_iter(0..all.len());
        if !self.opened.header.layout.is_fortran() {
            axes.reverse();
        }
        let mut items = Items {
            in_the_file: Strided::new(size_in_the_file),
            in_memory: Strided::new(size_in_memory),
        };
        let mut stride = size_in_the_file;
        for axis in axes {
            let range = ranges.get(axis).cloned().unwrap_or(0..all[axis]);
            items.in_memory.add(0..range.len(), (strides[axis] * size_in_memory) as isize);
            items.in_the_file.add(range, stride as isize);
            stride *= all[axis];
        }

        // Runs that lie close together in the file are read in one call.
        let values = &mut values[first..];
        let (mut window, mut numbers) = (0..0, 0..0);
        for run in items.in_the_file.runs() {
            for piece in pieces(run.len(), (AT_ONCE / size_in_the_file).max(1) * size_in_the_file) {
                let next = run.start + piece.start..run.start + piece.end;
                if numbers.is_empty()
                    || next.start - window.end > GAP
                    || next.end - window.start > AT_ONCE
                {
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
        &self,
        items: &Items,
        window: Range<usize>,
        numbers: Range<usize>,
        values: &mut [Byte],
    ) -> Result<()> {
        let Opened { path, file, start, .. } = self.opened;
        let read = |room: &mut [Byte]| {
            file::read_at(file, start + window.start, room)
                .map_err(|why| io_error(path, "cannot read it", why))
        };
        let has_gaps = window.len() > numbers.len();
        if !has_gaps
            && self.conversion.is_a_copy()
            && let Some(span) = items.in_memory.span(numbers.clone())
        {
            return read(&mut values[span]);
        }
        let mut data = Scratch::try_new(window.len())?;
        read(&mut data)?;
        if has_gaps {
            let mut in_the_window = items.in_the_file.clone();
            in_the_window.start.array -= window.start as isize;
            let all = mem::replace(&mut data, Scratch::try_new(numbers.len())?);
            in_the_window.pack(&all, numbers.start, &mut data);
        }
        let in_memory = |bytes: usize| {
            bytes / self.conversion.size_in_the_file * self.conversion.size_in_memory
        };
        if !self.conversion.is_a_copy() {
            let stored = mem::replace(&mut data, Scratch::try_new(in_memory(numbers.len()))?);
            self.conversion.convert(&stored, &mut data);
        }
        items.in_memory.unpack(values, in_memory(numbers.start), &data);
        Ok(())
    }

    /// Whether all `values` are valid. `name` says which element of the file one of them is.
    pub(super) fn check(&self, values: &[Byte], name: &dyn Fn(usize) -> String) -> Result<()> {
        bytes::first_invalid(self.element.layout, values).map_or(Ok(()), |(index, found)| {
            Err(self.opened.refuse(format_args!("element {} has {found}", name(index))))
        })
    }

    /// Reads the elements with these numbers in row-major order.
    pub(super) fn read_stretch(&self, numbers: Range<usize>, values: &mut [Byte]) -> Result<()> {
        if self.shape.is_empty() && !numbers.is_empty() {
            return self.read(&[], values, &[], 0);
        }
        let mut at = numbers.start;
        while at < numbers.end {
            // The largest box that begins here: single indices, then a range, then whole axes.
            let (strides, left) = (row_major(self.shape), numbers.end - at);
            let fits = |&stride: &usize| at.is_multiple_of(stride) && stride <= left;
            let cut = strides.iter().position(fits).expect("the last stride is 1");
            let index = |axis: usize| at / strides[axis] % self.shape[axis];
            let count = (left / strides[cut]).min(self.shape[cut] - index(cut));
            let ranges = Vec::from_iter((0..self.shape.len()).map(|axis| match axis.cmp(&cut) {
                std::cmp::Ordering::Less => index(axis)..index(axis) + 1,
                std::cmp::Ordering::Equal => index(axis)..index(axis) + count,
                std::cmp::Ordering::Greater => 0..self.shape[axis],
            }));
            self.read(&ranges, values, self.shape, (at - numbers.start) * self.element.size())?;
            at += count * strides[cut];
        }
        Ok(())
    }
}
