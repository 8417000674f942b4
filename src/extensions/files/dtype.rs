//! Datatypes as NumPy's dtypes, and how the items of a file become values.

use std::any::type_name;

use num_complex::Complex;
use py_literal::Value;

use crate::types::{Byte, Datatype, Layout, Result, Scalar, Shape, require};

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

/// Whether NumPy has a dtype for `T`. All else here needs that.
pub(super) fn check<T: Datatype>() -> Result<()> {
    fn has_one(layout: &Layout) -> bool {
        match layout.shape {
            Shape::Scalar(_) => true,
            Shape::Enum(_) => layout.size <= 8,
            Shape::Array(item, _) => has_one(item),
            Shape::Struct(fields) => fields.iter().all(|field| has_one(field.layout)),
            Shape::Variants(..) => false,
        }
    }
    let name = type_name::<T>();
    require!(size_of::<T>() > 0, "{name} cannot be stored, since it is without bytes")?;
    require!(
        has_one(T::LAYOUT),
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
            Shape::Array(item, len) if !layout.is_opaque() => (axes.push(len), item).1,
            Shape::Struct([only]) if (only.name, only.layout.size) == ("0", layout.size) => {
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
    let (Shape::Struct(fields), None) = (&item.shape, letter(item)) else {
        return plain(letter(item).expect("an item is no array"), item.size);
    };
    let padding = |len| Value::Tuple(vec![Value::String(String::new()), plain('V', len)]);
    let (mut entries, mut end) = (Vec::new(), 0);
    for field in fields.iter().filter(|field| field.layout.size > 0) {
        entries.extend((end < field.offset).then(|| padding(field.offset - end)));
        let (axes, item) = axes_and_item(field.layout);
        let mut entry = vec![Value::String(field.name.into()), describe(item)];
        let lengths = Vec::from_iter(axes.into_iter().map(|len| Value::Integer(len.into())));
        entry.extend((!lengths.is_empty()).then_some(Value::Tuple(lengths)));
        entries.push(Value::Tuple(entry));
        end = field.offset + field.layout.size;
    }
    entries.extend((end < item.size).then(|| padding(item.size - end)));
    Value::List(entries)
}

/// How to make items of ours from those of a file.
pub(super) struct Conversion {
    /// The bytes of an item: in the file, and in memory.
    pub(super) sizes: [usize; 2],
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

/// A field of a file's dtype: its name, its item, and the lengths of its axes.
fn entry(value: &Value) -> Option<(&str, &Value, Vec<usize>)> {
    let (name, descr, axes) = match &value.as_tuple()?[..] {
        [name, descr] => (name, descr, &[][..]),
        [name, descr, axes] => (name, descr, &axes.as_tuple()?[..]),
        _ => return None,
    };
    // A field may have a title before its name.
    let name = name.as_tuple().map_or(Some(name), |both| both.get(1))?.as_string()?;
    let axes = axes.iter().map(|len| usize::try_from(len.as_integer()?).ok());
    Some((name, descr, axes.collect::<Option<_>>()?))
}

/// The byte order, the letter and the size of a plain dtype.
fn parse(descr: &Value) -> Option<(char, char, usize)> {
    let mut text = descr.as_string()?.chars();
    let order = text.next().filter(|order| "<>|=".contains(*order))?;
    Some((order, text.next()?, text.as_str().parse().ok()?))
}

impl Conversion {
    /// `None` unless `descr` has the item's types and field names. Byte order, padding and the order of
    /// the fields may differ.
    pub(super) fn new(descr: &Value, item: &Layout) -> Option<Self> {
        let mut this = Self { sizes: [0, item.size], moves: Vec::new() };
        let Some(letter) = letter(item) else {
            let Shape::Struct(fields) = item.shape else { unreachable!("an item is no array") };
            let mut missing = Vec::from_iter(fields.iter().filter(|it| it.layout.size > 0));
            for value in descr.as_list()? {
                let (name, descr, axes) = entry(value)?;
                if name.is_empty() && axes.is_empty() {
                    let (_, 'V', size) = parse(descr)? else { return None };
                    this.sizes[0] = this.sizes[0].checked_add(size)?;
                    continue;
                }
                let field = missing.swap_remove(missing.iter().position(|it| it.name == name)?);
                let (wanted, item) = axes_and_item(field.layout);
                let inner = Self::new(descr, item).filter(|_| axes == wanted)?;
                for at in (field.offset..).step_by(item.size).take(axes.iter().product()) {
                    let end = this.sizes[0].checked_add(inner.sizes[0])?;
                    inner.moves.iter().for_each(|it| this.add(it, at));
                    this.sizes[0] = end;
                }
            }
            return missing.is_empty().then_some(this);
        };
        let (order, found, size) = parse(descr)?;
        let has_no_sign = |value: &i128| (0..1 << (8 * item.size - 1)).contains(value);
        let is_integer_for_enum = matches!((&item.shape, found), (Shape::Enum(all), 'i' | 'u') if all.iter().all(has_no_sign));
        let swapped = match letter {
            _ if !"<>".contains(order) || order == NATIVE => 1,
            'V' => 1,
            'c' => item.size / 2,
            _ => item.size,
        };
        this.add(&Move { from: 0, to: 0, len: size, swapped }, 0);
        this.sizes[0] = size;
        (size == item.size && (found == letter || is_integer_for_enum)).then_some(this)
    }

    /// Adds a move of a field that comes next in the file, and lies `at` this offset in memory.
    fn add(&mut self, inner: &Move, at: usize) {
        let next = Move { from: self.sizes[0] + inner.from, to: at + inner.to, ..*inner };
        match self.moves.last_mut() {
            Some(it)
                if (it.from + it.len, it.to + it.len, it.swapped)
                    == (next.from, next.to, next.swapped) =>
            {
                it.len += next.len
            }
            _ => self.moves.push(next),
        }
    }

    /// Whether the file's bytes are the values.
    pub(super) fn is_a_copy(&self) -> bool {
        self.sizes[0] == self.sizes[1]
            && self.moves.iter().all(|it| it.from == it.to && it.swapped == 1)
    }

    /// Converts all `items`, to every `step`th place in `values`.
    pub(super) fn convert(&self, items: &[Byte], values: &mut [Byte], step: usize) {
        let [from_size, to_size] = self.sizes;
        if step == 1 && self.is_a_copy() {
            return values[..items.len()].copy_from_slice(items);
        }
        for (item, value) in items.chunks_exact(from_size).zip(values.chunks_mut(step * to_size)) {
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
