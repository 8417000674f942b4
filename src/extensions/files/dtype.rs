//! Datatypes as NumPy's dtypes.

use num_complex::Complex;
use py_literal::Value;

use super::number::Plain;
use crate::extend::{Element, Layout, Scalar, Shape, require};
use crate::{Datatype, Result};

/// NumPy has no integers of 128 bits, so they are stored as these.
#[derive(Clone, Copy, rankwise_derive::Datatype)]
#[repr(C)]
struct Halves<T> {
    #[cfg(target_endian = "little")]
    low: u64,
    high: T,
    #[cfg(target_endian = "big")]
    low: u64,
}

/// The dtype of a type that NumPy takes as one item without fields.
pub(super) fn plain(layout: &Layout) -> Option<Plain> {
    let complex = [Complex::<f32>::LAYOUT, Complex::<f64>::LAYOUT].map(|it| it.fingerprint);
    let letter = match layout.shape {
        _ if complex.contains(&layout.fingerprint) => 'c',
        Shape::Scalar(Scalar::Signed) => 'i',
        Shape::Scalar(Scalar::Unsigned) => 'u',
        Shape::Scalar(Scalar::Float) => 'f',
        Shape::Scalar(Scalar::Bool) => 'b',
        Shape::Enum(values) if values.iter().any(|&value| value < 0) => 'i',
        Shape::Enum(_) => 'u',
        Shape::Array(..) if layout.is_pod() => 'V',
        Shape::Array(..) | Shape::Struct(_) | Shape::Variants(..) => return None,
    };
    Some(Plain::new(letter, layout.size))
}

/// Whether NumPy has a dtype for such elements. All else here needs that.
pub(super) fn check(element: Element) -> Result<()> {
    fn has_one(layout: &Layout) -> bool {
        match layout.shape {
            Shape::Scalar(_) => true,
            Shape::Enum(_) => layout.size <= 8,
            Shape::Array(item, _) => has_one(item),
            Shape::Struct(fields) => fields.iter().all(|field| has_one(field.layout)),
            Shape::Variants(..) => false,
        }
    }
    let name = (element.name)();
    require!(element.size() > 0, "{name} cannot be stored, since it is without bytes")?;
    require!(
        has_one(element.layout),
        "{name} cannot be stored, since NumPy has no enums with fields or of 128 bits: use a struct \
         with a plain enum in it"
    )
}

/// A type as an array of NumPy's items.
pub(super) struct Items {
    /// The lengths of the arrays that the type is, from the outermost on.
    pub(super) axes: Vec<usize>,
    pub(super) layout: &'static Layout,
}

impl Items {
    pub(super) fn of(layout: &'static Layout) -> Self {
        Self::up_to(layout, |_| false)
    }

    /// Takes the type apart, but no further than to what `is_an_item`. A tuple struct of one field is that
    /// field, and a `Pod` type is the numbers that it names.
    pub(super) fn up_to(mut layout: &'static Layout, is_an_item: impl Fn(&Layout) -> bool) -> Self {
        let mut axes = Vec::new();
        while !is_an_item(layout) {
            layout = match layout.shape {
                Shape::Array(item, len) if !layout.is_pod() => {
                    axes.push(len);
                    item
                }
                Shape::Struct([only])
                    if layout.is_pod() || (only.name == "0" && only.layout.size == layout.size) =>
                {
                    only.layout
                }
                Shape::Scalar(Scalar::Signed) if layout.size == 16 => Halves::<i64>::LAYOUT,
                Shape::Scalar(_) if layout.size == 16 => Halves::<u64>::LAYOUT,
                _ => break,
            };
        }
        Self { axes, layout }
    }
}

/// The header's `descr` for an item. Padding is a field without a name, and fields without bytes are left out.
pub(super) fn describe(item: &Layout) -> Value {
    let text = |plain: Plain| Value::String(plain.to_string());
    if let Some(plain) = plain(item) {
        return text(plain);
    }
    let Shape::Struct(fields) = item.shape else { unreachable!("an item is no array") };
    let padding =
        |len| Value::Tuple(vec![Value::String(String::new()), text(Plain::new('V', len))]);
    let mut entries = Vec::new();
    let mut end = 0;
    for field in fields.iter().filter(|field| field.layout.size > 0) {
        if end < field.offset {
            entries.push(padding(field.offset - end));
        }
        let Items { axes, layout } = Items::of(field.layout);
        let mut entry = vec![Value::String(field.name.into()), describe(layout)];
        if !axes.is_empty() {
            entry.push(Value::Tuple(
                axes.into_iter().map(|len| Value::Integer(len.into())).collect(),
            ));
        }
        entries.push(Value::Tuple(entry));
        end = field.offset + field.layout.size;
    }
    if end < item.size {
        entries.push(padding(item.size - end));
    }
    Value::List(entries)
}
