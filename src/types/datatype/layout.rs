//! A type's memory layout as plain data, built at compile time.

use crate::types::{Name, mix};

/// How a datatype lies in memory.
#[derive(Debug)]
pub struct Layout {
    pub(crate) size: usize,
    pub(crate) shape: Shape,
    /// Equal for the same type in any binary. Covers names, sizes and offsets.
    pub(crate) fingerprint: u64,
    /// Whether some bit patterns are not values.
    pub(crate) restricted: bool,
}

#[derive(Debug)]
pub(crate) enum Shape {
    Scalar(Scalar),
    /// The discriminants. The low `size` bytes of each are a value.
    Enum(&'static [i128]),
    #[allow(dead_code, reason = "only the features `link` and `npy` read the length")]
    Array(&'static Layout, usize),
    Struct(&'static [Field]),
    /// An enum with fields: the discriminant at its start, and a struct for each of its values.
    Variants(&'static Layout, &'static [Layout]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    Signed,
    Unsigned,
    Float,
    Bool,
}

/// One field of a struct.
#[derive(Debug)]
pub struct Field {
    pub(crate) name: &'static str,
    pub(crate) offset: usize,
    pub(crate) layout: &'static Layout,
}

impl Field {
    /// The field `name`, which starts at byte `offset`.
    pub const fn new(name: &'static str, offset: usize, layout: &'static Layout) -> Self {
        Self { name, offset, layout }
    }

    /// Places `fields` as `repr(C)` does, from byte `start` on. Each comes with its alignment in the
    /// place of its offset.
    pub const fn in_order<const N: usize>(mut start: usize, mut fields: [Self; N]) -> [Self; N] {
        let mut at = 0;
        while at < N {
            fields[at].offset = start.next_multiple_of(fields[at].offset);
            start = fields[at].offset + fields[at].layout.size;
            at += 1;
        }
        fields
    }

    /// Where a union of fields with these `alignments` starts, if it follows so many `bytes`.
    pub const fn union_after(mut bytes: usize, alignments: &[usize]) -> usize {
        let mut at = 0;
        while at < alignments.len() {
            bytes = bytes.next_multiple_of(alignments[at]);
            at += 1;
        }
        bytes
    }
}

impl Layout {
    pub(super) const fn scalar(name: &'static str, size: usize, scalar: Scalar) -> Self {
        let fingerprint = mix(Name::new(name).id, size as u64);
        let restricted = matches!(scalar, Scalar::Bool);
        Self { size, shape: Shape::Scalar(scalar), fingerprint, restricted }
    }

    #[cfg(any(feature = "bytemuck", feature = "npy"))]
    const OPAQUE_BYTE: Self = Self::scalar("Pod", 1, Scalar::Unsigned);

    /// `size` bytes, which may be any.
    #[cfg(feature = "bytemuck")]
    pub(super) const fn opaque(size: usize) -> Self {
        Self::array(&Self::OPAQUE_BYTE, size)
    }

    /// The name of the only field of a `Pod` type that names its numbers. No other field can have it.
    #[cfg(any(feature = "bytemuck", feature = "npy"))]
    pub(super) const NUMBERS: &str = "its numbers";

    /// Whether it is a type of another crate: a `Pod` type, with or without its numbers, or `f16`.
    #[cfg(feature = "npy")]
    pub(crate) fn is_pod(&self) -> bool {
        match self.shape {
            Shape::Array(item, _) => item.fingerprint == Self::OPAQUE_BYTE.fingerprint,
            Shape::Struct([only]) => only.name == Self::NUMBERS,
            Shape::Scalar(Scalar::Float) => self.size == 2,
            _ => false,
        }
    }

    pub(super) const fn array(item: &'static Layout, len: usize) -> Self {
        Self {
            size: item.size * len,
            shape: Shape::Array(item, len),
            fingerprint: mix(item.fingerprint, len as u64),
            restricted: item.restricted && len > 0,
        }
    }

    /// The fingerprint, with those of the `fields`, which may say more than their layouts.
    #[inline]
    pub fn fingerprint_with(&self, fields: &[u64]) -> u64 {
        fields.iter().copied().fold(self.fingerprint, mix)
    }

    /// The layout of a struct of `size` bytes.
    pub const fn structure(name: &'static str, size: usize, fields: &'static [Field]) -> Self {
        let mut fingerprint = mix(Name::new(name).id, size as u64);
        let (mut restricted, mut at) = (false, 0);
        while at < fields.len() {
            let Field { name, offset, layout } = fields[at];
            assert!(offset + layout.size <= size);
            fingerprint = mix(mix(fingerprint, Name::new(name).id), offset as u64);
            fingerprint = mix(fingerprint, layout.fingerprint);
            restricted |= layout.restricted;
            at += 1;
        }
        Self { size, shape: Shape::Struct(fields), fingerprint, restricted }
    }

    /// The layout of a fieldless enum of `size` bytes.
    pub const fn enumeration(name: &'static str, size: usize, values: &'static [i128]) -> Self {
        assert!(!values.is_empty() && size <= size_of::<i128>());
        let (mut fingerprint, mut at) = (mix(Name::new(name).id, size as u64), 0);
        while at < values.len() {
            fingerprint = mix(fingerprint, values[at] as u64);
            at += 1;
        }
        Self { size, shape: Shape::Enum(values), fingerprint, restricted: size > 0 }
    }

    /// The layout of an enum with fields that has this `size` and `align`ment. `tag` is an
    /// [`enumeration`](Self::enumeration), and each variant a [`structure`](Self::structure).
    pub const fn variants(
        size: usize,
        align: usize,
        tag: &'static Self,
        all: &'static [Self],
    ) -> Self {
        let (mut fingerprint, mut end, mut at) = (tag.fingerprint, tag.size, 0);
        while at < all.len() {
            if let Shape::Struct([.., last]) = all[at].shape
                && last.offset + last.layout.size > end
            {
                end = last.offset + last.layout.size;
            }
            fingerprint = mix(fingerprint, all[at].fingerprint);
            at += 1;
        }
        assert!(end.next_multiple_of(align) == size, "the enum is not laid out as its repr says");
        Self { size, shape: Shape::Variants(tag, all), fingerprint, restricted: true }
    }
}
