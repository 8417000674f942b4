//! Opens a file on all ranks, each of which then reads what it needs.

use std::any::type_name;
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use ndarray_npy::npy::header::Header;

use super::dtype::{self, Conversion};
use super::{data_error, file, fingerprint, header, io_error};
use crate::runtime::Call;
use crate::types::{Byte, Datatype, Error, Result, Scratch, bytes, error, pieces};

/// The most bytes, and runs, that are read at once if they have to be sorted out.
const AT_ONCE: [usize; 2] = [4 << 20, 16 << 10];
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

    /// The file as elements of `T`, if it has that type and all their bytes.
    pub(super) fn of<T: Datatype>(&self) -> Result<Reader<'_>> {
        let (descr, shape, name) = (&self.header.type_descriptor, self.shape(), type_name::<T>());
        dtype::check::<T>()?;
        let (axes, item) = dtype::axes_and_item(T::LAYOUT);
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
        let needed = shape.iter().try_fold(conversion.sizes[0], |all, &len| all.checked_mul(len));
        let (needed, found) =
            (needed.or(shape.contains(&0).then_some(0)), self.len.saturating_sub(self.start));
        if needed.is_none_or(|needed| needed > found) {
            let needed = needed.map_or("more than can be counted".into(), |it| it.to_string());
            return Err(self.refuse(format_args!(
                "it is too short: it has {found} bytes of data, but the shape {shape:?} needs {needed}"
            )));
        }
        Ok(Reader { opened: self, conversion, shape: outer })
    }
}

pub(super) struct Reader<'a> {
    opened: &'a Opened<'a>,
    conversion: Conversion,
    /// Without the axes that lie inside an element.
    pub(super) shape: &'a [usize],
}

/// One axis of a box: its length, and the items from one index to the next in the file and in memory.
#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    strides: [usize; 2],
}

/// Items that lie side by side in the file: the first one's place there and in memory, and their number.
type Run = ([usize; 2], usize);

/// The items from one index to the next, where these axes go from the fastest to the slowest.
fn strides<'a>(lengths: impl Iterator<Item = &'a usize>) -> Vec<usize> {
    lengths.scan(1, |stride, len| Some(std::mem::replace(stride, *stride * len))).collect()
}

fn row_major(shape: &[usize]) -> Vec<usize> {
    strides(shape.iter().rev()).into_iter().rev().collect()
}

impl Reader<'_> {
    /// Reads the elements in `ranges` into `values`, an array of `shape` in which they begin at `first`.
    pub(super) fn read(
        &self,
        ranges: &[Range<usize>],
        (values, shape, first): (&mut [Byte], &[usize], usize),
    ) -> Result<()> {
        if ranges.iter().any(Range::is_empty) {
            return Ok(());
        }
        let (all, is_fortran) = (self.opened.shape(), self.opened.header.layout.is_fortran());
        let inner = &all[self.shape.len()..];
        let from = if is_fortran { strides(all.iter()) } else { row_major(all) };
        let to = row_major(&[shape, inner].concat());
        let start = ranges.iter().zip(&from).map(|(range, stride)| range.start * stride).sum();
        let lengths = ranges.iter().map(Range::len).chain(inner.iter().copied());
        let mut axes = Vec::from_iter(
            lengths.enumerate().map(|(at, len)| Axis { len, strides: [from[at], to[at]] }),
        );
        axes.retain(|axis| axis.len > 1);
        axes.sort_by_key(|axis| axis.strides[0]);
        axes.dedup_by(|outer, inner| {
            let follows = outer.strides == inner.strides.map(|it| it * inner.len);
            follows.then(|| inner.len *= outer.len).is_some()
        });
        if axes.first().is_none_or(|fastest| fastest.strides[0] > 1) {
            axes.insert(0, Axis { len: 1, strides: [1; 2] });
        }
        let places = [start, first * inner.iter().product::<usize>()];
        self.read_box(places, &axes, values)
            .map_err(|why| io_error(self.opened.path, "cannot read it", why))
    }

    /// `axes` go from the fastest in the file to the slowest.
    fn read_box(&self, start: [usize; 2], axes: &[Axis], values: &mut [Byte]) -> io::Result<()> {
        let (Axis { len, strides: [_, step] }, [size, _]) = (axes[0], self.conversion.sizes);
        let (is_direct, mut runs) = (step == 1 && self.conversion.is_a_copy(), Vec::<Run>::new());
        for mut number in 0..axes[1..].iter().map(|axis| axis.len).product() {
            let [mut from, mut to] = start;
            for Axis { len, strides } in &axes[1..] {
                (from, to) = (from + number % len * strides[0], to + number % len * strides[1]);
                number /= len;
            }
            if is_direct && len * size >= GAP {
                self.read_at(from, &mut values[to * size..][..len * size])?;
                continue;
            }
            for piece in pieces(len, (AT_ONCE[0] / size).max(1)) {
                let (from, to) = (from + piece.start, to + piece.start * step);
                if let Some((([first, _], _), ([last, _], len))) = runs.first().zip(runs.last())
                    && ((from - last - len) * size > GAP
                        || (from + piece.len() - first) * size > AT_ONCE[0]
                        || runs.len() == AT_ONCE[1])
                {
                    self.read_runs(&mut runs, step, values)?;
                }
                runs.push(([from, to], piece.len()));
            }
        }
        self.read_runs(&mut runs, step, values)
    }

    /// Reads all `runs` in one call, and clears the list.
    fn read_runs(&self, runs: &mut Vec<Run>, step: usize, values: &mut [Byte]) -> io::Result<()> {
        let Some((&([first, _], _), &([last, _], len))) = runs.first().zip(runs.last()) else {
            return Ok(());
        };
        let [from_size, to_size] = self.conversion.sizes;
        let len = (last + len - first) * from_size;
        Scratch::reserve::<u8>(len).map_err(io::Error::other)?;
        let mut items = Scratch::new(len);
        self.read_at(first, &mut items)?;
        for ([from, to], len) in runs.drain(..) {
            let items = &items[(from - first) * from_size..][..len * from_size];
            self.conversion.convert(items, &mut values[to * to_size..], step);
        }
        Ok(())
    }

    fn read_at(&self, item: usize, room: &mut [Byte]) -> io::Result<()> {
        file::read_at(&self.opened.file, self.opened.start + item * self.conversion.sizes[0], room)
    }

    /// Whether all `values` are valid. `name` says which element of the file one of them is.
    pub(super) fn check<T: Datatype>(
        &self,
        values: &[Byte],
        name: impl Fn(usize) -> String,
    ) -> Result<()> {
        bytes::first_invalid::<T>(values).map_or(Ok(()), |(index, found)| {
            Err(self.opened.refuse(format_args!("element {} has {found}", name(index))))
        })
    }

    /// Reads the elements with these numbers in row-major order.
    pub(super) fn read_stretch(&self, numbers: Range<usize>, values: &mut [Byte]) -> Result<()> {
        if self.shape.is_empty() && !numbers.is_empty() {
            return self.read(&[], (values, &[], 0));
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
            self.read(&ranges, (values, self.shape, at - numbers.start))?;
            at += count * strides[cut];
        }
        Ok(())
    }
}
