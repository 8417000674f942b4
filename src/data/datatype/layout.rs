//! A type's memory layout as plain data, built at compile time.

use crate::base::{Name, mix};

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
    Array(&'static Layout, usize),
    Struct(&'static [Field]),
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
    name: &'static str,
    pub(crate) offset: usize,
    pub(crate) layout: &'static Layout,
}

impl Field {
    /// The field `name`, which starts at byte `offset`.
    pub const fn new(name: &'static str, offset: usize, layout: &'static Layout) -> Self {
        Self { name, offset, layout }
    }
}

impl Layout {
    pub(super) const fn scalar(name: &'static str, size: usize, scalar: Scalar) -> Self {
        let fingerprint = mix(Name::new(name).id, size as u64);
        let restricted = matches!(scalar, Scalar::Bool);
        Self { size, shape: Shape::Scalar(scalar), fingerprint, restricted }
    }

    pub(super) const fn array(item: &'static Layout, len: usize) -> Self {
        Self {
            size: item.size * len,
            shape: Shape::Array(item, len),
            fingerprint: mix(item.fingerprint, len as u64),
            restricted: item.restricted && len > 0,
        }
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

    /// Whether `accept` holds for each `bool` and enum in a value that starts at byte `at`.
    ///
    /// `accept` gets the byte offset, the size and the valid values of each.
    pub(crate) fn all_tags(
        &self,
        at: usize,
        accept: &mut impl FnMut(usize, usize, &'static [i128]) -> bool,
    ) -> bool {
        !self.restricted
            || match self.shape {
                Shape::Scalar(_) => accept(at, 1, &[0, 1]),
                Shape::Enum(values) => accept(at, self.size, values),
                Shape::Array(item, len) => {
                    (0..len).all(|i| item.all_tags(at + i * item.size, accept))
                }
                Shape::Struct(fields) => {
                    fields.iter().all(|field| field.layout.all_tags(at + field.offset, accept))
                }
            }
    }
}
