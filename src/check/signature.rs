//! What the ranks of a collective call must have in common.

use std::any::type_name;
use std::fmt;
use std::panic::Location;

use crate::base::hash::{Name, mix};
use crate::data::buffer::{self, Buffer};
use crate::data::datatype::Datatype;
use crate::op::Op;

/// The bytes from which a call is heavy.
const HEAVY: usize = 512 << 10;

/// A call, and the place in the user's program that makes it.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub(crate) name: &'static Name,
    pub(crate) location: &'static Location<'static>,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.name.text, Place(self.location))
    }
}

/// A file and a line. Of a long path only the end is shown.
pub(crate) struct Place(pub(crate) &'static Location<'static>);

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.0.file();
        let tail = (file.len().saturating_sub(96)..).find_map(|start| file.get(start..));
        write!(f, "{}:{}", tail.unwrap_or(file), self.0.line())
    }
}

/// The lengths of a buffer's axes, if it has several.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shape {
    /// Zero for a buffer of one axis.
    pub(crate) fingerprint: u64,
    axes: u8,
    first: [usize; 4],
}

/// A call's arguments. Each is folded into the fingerprint as it is added, and kept for messages.
#[derive(Clone, Copy)]
pub(crate) struct Signature<'a> {
    pub(crate) site: Site,
    pub(crate) fingerprint: u64,
    /// This rank's share of the data, for the profile.
    pub(crate) bytes: usize,
    /// Whether comparing the calls costs so little beside the data that it is done on every path.
    pub(crate) is_heavy: bool,
    /// Compared only in checked mode, and only between buffers that have several axes.
    pub(crate) shape: Shape,
    element: Option<fn() -> &'static str>,
    len: Option<usize>,
    op: Option<(&'static Name, bool)>,
    root: Option<usize>,
    detail: Option<&'a dyn fmt::Display>,
}

impl<'a> Signature<'a> {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn new(name: &'static Name) -> Self {
        Self {
            site: Site { name, location: Location::caller() },
            fingerprint: name.id,
            bytes: 0,
            is_heavy: false,
            shape: Shape::default(),
            element: None,
            len: None,
            op: None,
            root: None,
            detail: None,
        }
    }

    /// The call has this many bytes on every rank, if the calls match.
    #[inline(always)]
    pub(crate) fn equal_bytes(self, bytes: usize) -> Self {
        Self { bytes, is_heavy: bytes >= HEAVY, ..self }
    }

    /// The call has several rounds, whatever its length.
    pub(crate) fn heavy(self) -> Self {
        Self { is_heavy: true, ..self }
    }

    /// The same arguments at another call.
    pub(crate) fn at(self, site: Site) -> Self {
        Self { site, ..self }.with(site.name.id)
    }

    /// Anything else that must match, and that is not shown.
    #[inline(always)]
    pub(crate) fn with(self, value: u64) -> Self {
        Self { fingerprint: mix(self.fingerprint, value), ..self }
    }

    /// The element type must match, and this rank has `len` elements of it.
    #[inline(always)]
    pub(crate) fn ragged<T: Datatype>(self, len: usize) -> Self {
        let (element, bytes) = (Some(type_name::<T> as _), len.saturating_mul(size_of::<T>()));
        Self { element, bytes, ..self }.with(T::LAYOUT.fingerprint)
    }

    /// The element type and the length must match.
    #[inline(always)]
    pub(crate) fn elements<T: Datatype>(self, len: usize) -> Self {
        let this = Self { len: Some(len), ..self.ragged::<T>(len) };
        this.equal_bytes(this.bytes).with(len as u64)
    }

    /// The buffer's element type, length and shape must match.
    #[inline(always)]
    pub(crate) fn buffer<B: Buffer + ?Sized>(self, buf: &B) -> Self {
        self.elements::<B::Element>(buffer::len(buf)).shape(buf.axis_lengths())
    }

    #[inline(always)]
    pub(crate) fn shape(self, lengths: &[usize]) -> Self {
        let mut shape = Shape { axes: lengths.len().min(255) as u8, ..Shape::default() };
        shape.fingerprint = lengths.iter().fold(0, |hash, &len| mix(hash, len as u64) | 1);
        shape.first.iter_mut().zip(lengths).for_each(|(kept, &len)| *kept = len);
        Self { shape, ..self }
    }

    /// Closures cannot be compared, so only their kind is.
    #[inline(always)]
    pub(crate) fn op<T: Datatype, O: Op<T>>(self, op: &O) -> Self {
        let commutes = op.hints().commutes;
        Self { op: Some((O::NAME, commutes)), ..self }.with(O::NAME.id ^ u64::from(commutes))
    }

    #[inline(always)]
    pub(crate) fn root(self, root: usize) -> Self {
        Self { root: Some(root), ..self }.with(root as u64)
    }

    /// Anything else that must match: its fingerprint, and how to show it.
    #[inline(always)]
    pub(crate) fn detail(self, fingerprint: u64, detail: &'a dyn fmt::Display) -> Self {
        Self { detail: Some(detail), ..self }.with(fingerprint)
    }

    /// Marks a call that this rank refuses, so that it matches no call that goes ahead.
    pub(crate) fn refused(self, why: &'a dyn fmt::Display) -> Self {
        self.detail(u64::MAX, why)
    }
}

impl fmt::Display for Signature<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.site)?;
        let mut separator = " with ";
        let mut part = |text: fmt::Arguments<'_>| {
            write!(f, "{}{text}", std::mem::replace(&mut separator, ", "))
        };
        match (self.len, self.element) {
            (Some(len), Some(element)) => part(format_args!("{len} × {}", element()))?,
            (None, Some(element)) => part(format_args!("elements of {}", element()))?,
            _ => {}
        }
        match (self.shape.axes as usize, &self.shape.first) {
            (0, _) => {}
            (axes @ ..=4, first) => part(format_args!("shape {:?}", &first[..axes]))?,
            (axes, first) => part(format_args!("shape of {axes} axes from {first:?}"))?,
        }
        if let Some((op, commutes)) = self.op {
            let declared = if commutes && op.text == "from_fn" { " (commutative)" } else { "" };
            part(format_args!("op {}{declared}", op.text))?;
        }
        if let Some(root) = self.root {
            part(format_args!("root {root}"))?;
        }
        self.detail.map_or(Ok(()), |detail| part(format_args!("{detail}")))
    }
}
