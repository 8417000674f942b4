//! What the ranks of a collective call must have in common.

use std::fmt;
use std::panic::Location;

use crate::op::Op;
use crate::types::{Datatype, Element, Elements, Name, mix};

/// What ranks compare in each exchange of a collective.
#[derive(Clone, Copy, Default, PartialEq, Eq, rankwise_derive::Datatype)]
#[repr(C)]
pub(crate) struct Header {
    /// The bits below, of all ranks that have been heard from.
    pub(crate) status: u32,
    /// The fingerprint of the buffers' shape, once a rank has been heard from that has several axes.
    pub(crate) shape: u32,
    /// The fingerprint of the call's names. Then, verbatim: its length, its element size and root,
    /// and what sizes the data that this exchange opens.
    pub(crate) words: [u64; 4],
}

impl Header {
    /// Two ranks' calls differ.
    pub(crate) const MISMATCH: u32 = 1;
    /// A rank has an error, and may not know the last word.
    pub(crate) const FAILED: u32 = 2;

    #[inline]
    pub(crate) fn merge(&mut self, theirs: &Self) {
        self.status |= theirs.status;
        let ([own_call @ .., own_extent], [call @ .., extent]) = (self.words, theirs.words);
        let shapes_differ = self.shape != theirs.shape && self.shape != 0 && theirs.shape != 0;
        let extents_differ = own_extent != extent && self.status & Self::FAILED == 0;
        if own_call != call || shapes_differ || extents_differ {
            self.status |= Self::MISMATCH;
        }
        self.shape |= theirs.shape;
    }
}

/// A call, and the place in the user's program that makes it.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub(crate) name: &'static Name,
    pub(crate) location: &'static Location<'static>,
}

impl Site {
    #[inline]
    #[track_caller]
    pub(crate) fn new(name: &'static Name) -> Self {
        Self { name, location: Location::caller() }
    }
}

/// The site of the public call with this name.
macro_rules! site {
    ($name:expr) => {
        $crate::exchange::Site::new($crate::types::name!($name))
    };
}

/// The signature of the public call with this name, without arguments so far.
macro_rules! signature {
    ($name:expr) => {
        $crate::exchange::Signature::new($crate::exchange::site!($name))
    };
}

pub(crate) use {signature, site};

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
    pub(crate) fingerprint: u32,
    axes: usize,
    first: [usize; 4],
}

impl Shape {
    fn new(lengths: &[usize]) -> Self {
        let first = std::array::from_fn(|axis| lengths.get(axis).copied().unwrap_or(0));
        Self { fingerprint: Self::fingerprint(lengths.iter().copied()), axes: lengths.len(), first }
    }

    /// Zero if there are no `lengths`, and only then.
    #[inline]
    pub(crate) fn fingerprint(lengths: impl IntoIterator<Item = usize>) -> u32 {
        lengths.into_iter().fold(0, |hash, len| mix(hash, len as u64) | 1) as u32
    }
}

/// A call's arguments. Names are folded into the fingerprint as they are added. All is kept for messages.
#[derive(Clone, Copy)]
pub(crate) struct Signature<'a> {
    pub(crate) site: Site,
    pub(crate) fingerprint: u64,
    /// This rank's share of the data, for the profile.
    pub(crate) bytes: usize,
    /// Compared only between buffers that have several axes.
    pub(crate) shape: Shape,
    type_name: Option<fn() -> &'static str>,
    element_size: usize,
    /// The length that all ranks have, unless the call is ragged.
    pub(crate) len: Option<usize>,
    pub(crate) op: Option<(&'static Name, bool)>,
    pub(crate) root: Option<usize>,
    detail: Option<&'a dyn fmt::Display>,
}

impl<'a> Signature<'a> {
    #[inline]
    pub(crate) fn new(site: Site) -> Self {
        Self {
            site,
            fingerprint: site.name.id,
            bytes: 0,
            shape: Shape::default(),
            type_name: None,
            element_size: 0,
            len: None,
            op: None,
            root: None,
            detail: None,
        }
    }

    /// The header of an exchange that opens the transfer of `extent` bytes.
    #[inline]
    pub(crate) fn header(&self, extent: usize) -> Header {
        let sizes = self.element_size << 32 | self.root.unwrap_or(0) as u32 as usize;
        let words = [self.fingerprint, self.len.unwrap_or(0) as u64, sizes as u64, extent as u64];
        Header { status: 0, shape: self.shape.fingerprint, words }
    }

    /// The same arguments at another call.
    pub(crate) fn at(self, site: Site) -> Self {
        Self { site, ..self }.with(site.name.id)
    }

    /// Anything else that must match, and that is not shown.
    #[inline]
    pub(crate) fn with(mut self, value: u64) -> Self {
        self.fingerprint = mix(self.fingerprint, value);
        self
    }

    /// The element type must match, and this rank has `len` elements of it.
    #[inline]
    pub(crate) fn ragged(mut self, element: Element, len: usize) -> Self {
        self.type_name = Some(element.name);
        self.element_size = element.size();
        self.bytes = len.saturating_mul(element.size());
        self.with(element.fingerprint)
    }

    /// The element type of this rank's `part` must match.
    #[inline]
    pub(crate) fn part(self, part: &Elements<'_>) -> Self {
        self.ragged(part.element(), part.len())
    }

    /// The element type and the length must match.
    #[inline]
    pub(crate) fn elements(mut self, element: Element, len: usize) -> Self {
        self.len = Some(len);
        self.ragged(element, len)
    }

    /// The buffer's element type, length and shape must match.
    #[inline]
    pub(crate) fn buffer(mut self, buf: &Elements<'_>) -> Self {
        if !buf.shape().is_empty() {
            self.shape = Shape::new(buf.shape());
        }
        self.elements(buf.element(), buf.len())
    }

    /// Closures cannot be compared, so only their kind is.
    #[inline]
    pub(crate) fn op<T: Datatype, O: Op<T>>(self, op: &O) -> Self {
        let commutes = op.hints().commutes;
        Self { op: Some((O::NAME, commutes)), ..self }.with(O::NAME.id ^ u64::from(commutes))
    }

    #[inline]
    pub(crate) fn root(mut self, root: usize) -> Self {
        self.root = Some(root);
        self
    }

    /// Anything else that must match: its fingerprint, and how to show it.
    #[inline]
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
        match (self.len, self.type_name) {
            (Some(len), Some(name)) => part(format_args!("{len} × {}", name()))?,
            (None, Some(name)) => part(format_args!("elements of {}", name()))?,
            _ => {}
        }
        match (self.shape.axes, &self.shape.first) {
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
