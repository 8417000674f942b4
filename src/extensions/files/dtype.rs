//! Datatypes as NumPy's dtypes, and how the items of a file become values.

use num_complex::Complex;
use py_literal::Value;

use crate::extend::{Byte, Element, Layout, Scalar, Shape, require};
use crate::{Datatype, Result};

const NATIVE: char = if cfg!(target_endian = "big") { '>' } else { '<' };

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

/// NumPy's letter for a type that it takes as one item. `V` is plain bytes.
fn letter(layout: &Layout) -> Option<char> {
    let complex = [Complex::<f32>::LAYOUT, Complex::<f64>::LAYOUT].map(|it| it.fingerprint);
    Some(match layout.shape {
        _ if complex.contains(&layout.fingerprint) => 'c',
        Shape::Scalar(Scalar::Signed) => 'i',
        Shape::Scalar(Scalar::Unsigned) => 'u',
        Shape::Scalar(Scalar::Float) => 'f',
        Shape::Scalar(Scalar::Bool) => 'b',
        Shape::Enum(values) if values.iter().any(|&value| value < 0) => 'i',
        Shape::Enum(_) => 'u',
        Shape::Array(..) if layout.is_opaque() => 'V',
        Shape::Array(..) | Shape::Struct(_) | Shape::Variants(..) => return None,
    })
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

/// The lengths of the arrays that a type is, from the outermost on, and their item. A tuple struct of
/// one field is that field.
pub(super) fn axes_and_item(mut layout: &'static Layout) -> (Vec<usize>, &'static Layout) {
    let mut axes = Vec::new();
    loop {
        layout = match layout.shape {
            Shape::Array(item, len) if !layout.is_opaque() => {
                axes.push(len);
                item
            }
            Shape::Struct([only]) if only.name == "0" && only.layout.size == layout.size => {
                only.layout
            }
            Shape::Scalar(Scalar::Signed) if layout.size == 16 => Halves::<i64>::LAYOUT,
            Shape::Scalar(_) if layout.size == 16 => Halves::<u64>::LAYOUT,
            _ => return (axes, layout),
        };
    }
}

fn plain(letter: char, size: usize) -> Value {
    let order = if size == 1 || letter == 'V' { '|' } else { NATIVE };
    Value::String(format!("{order}{letter}{size}"))
}

/// The header's `descr` for an item. Padding is a field without a name, and fields without bytes are left out.
pub(super) fn describe(item: &Layout) -> Value {
    if let Some(letter) = letter(item) {
        return plain(letter, item.size);
    }
    let Shape::Struct(fields) = item.shape else { unreachable!("an item is no array") };
    let padding = |len| Value::Tuple(vec![Value::String(String::new()), plain('V', len)]);
    let mut entries = Vec::new();
    let mut end = 0;
    for field in fields.iter().filter(|field| field.layout.size > 0) {
        if end < field.offset {
            entries.push(padding(field.offset - end));
        }
        let (axes, item) = axes_and_item(field.layout);
        let mut entry = vec![Value::String(field.name.into()), describe(item)];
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

/// How to make items of ours from those of a file.
pub(super) struct Conversion {
    /// The bytes of an item.
    pub(super) size_in_the_file: usize,
    pub(super) size_in_memory: usize,
    moves: Vec<Move>,
}

#[derive(Clone, Copy)]
struct Move {
    from: usize,
    to: usize,
    len: usize,
    /// So many bytes at a time are reversed.
    swapped: usize,
}

/// A field of a file's dtype.
struct Entry<'a> {
    name: &'a str,
    descr: &'a Value,
    axes: Vec<usize>,
}

impl<'a> Entry<'a> {
    fn parse(value: &'a Value) -> Option<Self> {
        let (name, descr, axes) = match &value.as_tuple()?[..] {
            [name, descr] => (name, descr, &[][..]),
            [name, descr, axes] => (name, descr, &axes.as_tuple()?[..]),
            _ => return None,
        };
        // A field may have a title before its name.
        let name = name.as_tuple().map_or(Some(name), |both| both.get(1))?.as_string()?;
        let axes = axes.iter().map(|len| usize::try_from(len.as_integer()?).ok());
        Some(Self { name, descr, axes: axes.collect::<Option<_>>()? })
    }
}

/// A dtype without fields.
struct Plain {
    is_swapped: bool,
    letter: char,
    size: usize,
}

impl Plain {
    fn parse(descr: &Value) -> Option<Self> {
        let mut text = descr.as_string()?.chars();
        let is_swapped = match text.next()? {
            NATIVE | '|' | '=' => false,
            order if "<>".contains(order) => true,
            _ => return None,
        };
        Some(Self { is_swapped, letter: text.next()?, size: text.as_str().parse().ok()? })
    }
}

/// Whether `item` is an enum whose values are the same as signed and as unsigned integers.
fn has_no_sign(item: &Layout) -> bool {
    let Shape::Enum(values) = item.shape else { return false };
    values.iter().all(|value| (0..1 << (8 * item.size - 1)).contains(value))
}

/// Adds the `moves` for an `item` that lies at `from` in the file's item, and at `to` in ours. Returns
/// where it ends in the file's.
fn add_moves(
    moves: &mut Vec<Move>,
    descr: &Value,
    item: &Layout,
    mut from: usize,
    to: usize,
) -> Option<usize> {
    if let Some(letter) = letter(item) {
        let found = Plain::parse(descr)?;
        let is_alike = found.letter == letter || ("iu".contains(found.letter) && has_no_sign(item));
        if found.size != item.size || !is_alike {
            return None;
        }
        let swapped = match letter {
            'c' if found.is_swapped => item.size / 2,
            _ if found.is_swapped && letter != 'V' => item.size,
            _ => 1,
        };
        let end = from.checked_add(item.size)?;
        match moves.last_mut() {
            Some(last)
                if last.from + last.len == from
                    && last.to + last.len == to
                    && last.swapped == swapped =>
            {
                last.len += item.size;
            }
            _ => moves.push(Move { from, to, len: item.size, swapped }),
        }
        return Some(end);
    }
    let Shape::Struct(fields) = item.shape else { unreachable!("an item is no array") };
    let mut missing = Vec::from_iter(fields.iter().filter(|field| field.layout.size > 0));
    for value in descr.as_list()? {
        let Entry { name, descr, axes } = Entry::parse(value)?;
        if name.is_empty() && axes.is_empty() {
            let padding = Plain::parse(descr).filter(|it| it.letter == 'V')?;
            from = from.checked_add(padding.size)?;
            continue;
        }
        let field = missing.swap_remove(missing.iter().position(|it| it.name == name)?);
        let (wanted, item) = axes_and_item(field.layout);
        if axes != wanted {
            return None;
        }
        for index in 0..axes.iter().product() {
            from = add_moves(moves, descr, item, from, to + field.offset + index * item.size)?;
        }
    }
    missing.is_empty().then_some(from)
}

impl Conversion {
    /// `None` unless `descr` has the item's types and field names. Byte order, padding and the order of
    /// the fields may differ.
    pub(super) fn new(descr: &Value, item: &Layout) -> Option<Self> {
        let mut moves = Vec::new();
        let file_size = add_moves(&mut moves, descr, item, 0, 0)?;
        Some(Self { size_in_the_file: file_size, size_in_memory: item.size, moves })
    }

    /// Whether the file's bytes are the values.
    pub(super) fn is_a_copy(&self) -> bool {
        self.size_in_the_file == self.size_in_memory
            && self.moves.iter().all(|it| it.from == it.to && it.swapped == 1)
    }

    /// Converts all `items` to `values`.
    pub(super) fn convert(&self, items: &[Byte], values: &mut [Byte]) {
        for (item, value) in items
            .chunks_exact(self.size_in_the_file)
            .zip(values.chunks_exact_mut(self.size_in_memory))
        {
            for &Move { from, to, len, swapped } in &self.moves {
                let field = &mut value[to..][..len];
                field.copy_from_slice(&item[from..][..len]);
                if swapped > 1 {
                    field.chunks_exact_mut(swapped).for_each(<[_]>::reverse);
                }
            }
        }
    }
}
