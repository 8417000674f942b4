//! How the items of a file become values.

use py_literal::Value;

use super::dtype::{self, Items};
use super::number::Plain;
use crate::extend::{Layout, Scalar, Shape, bytes};

/// What differs between a file's dtype and ours, and the cure.
type Difference = String;

pub(super) struct Conversion {
    /// Our type as NumPy sees it.
    pub(super) items: Items,
    pub(super) size_in_the_file: usize,
    moves: Vec<Move>,
}

/// Some numbers that follow each other, in an item of the file and in ours.
struct Move {
    from: usize,
    to: usize,
    count: usize,
    found: Plain,
    wanted: Plain,
    layout: &'static Layout,
    /// As in `position.x`, or empty if the item has no fields.
    field: String,
}

/// A value that our type cannot hold.
pub(super) struct Misfit {
    /// Counted among those that were to be converted.
    pub(super) item: usize,
    pub(super) why: String,
}

/// A field of a file's dtype.
struct Entry<'a> {
    name: &'a str,
    descr: &'a Value,
    axes: Vec<usize>,
    offset: usize,
}

/// The fields of a dtype, if it has some, and its size. `None` if it is not understood.
fn parse(descr: &Value) -> Option<(Vec<Entry<'_>>, usize)> {
    let mut entries = Vec::new();
    if let Some(text) = descr.as_string() {
        return Some((entries, Plain::parse(text)?.size));
    }
    let mut offset = 0_usize;
    for entry in descr.as_list()? {
        let (name, descr, axes) = match &entry.as_tuple()?[..] {
            [name, descr] => (name, descr, &[][..]),
            [name, descr, axes] => (name, descr, &axes.as_tuple()?[..]),
            _ => return None,
        };
        // A field may have a title before its name.
        let name = name.as_tuple().map_or(Some(name), |both| both.get(1))?.as_string()?;
        let axes = axes.iter().map(|len| usize::try_from(len.as_integer()?).ok());
        let axes: Vec<usize> = axes.collect::<Option<_>>()?;
        let size = axes.iter().try_fold(parse(descr)?.1, |all, &len| all.checked_mul(len))?;
        // Padding has no name.
        if !name.is_empty() {
            entries.push(Entry { name, descr, axes, offset });
        }
        offset = offset.checked_add(size)?;
    }
    Some((entries, offset))
}

fn plain(descr: &Value) -> Option<Plain> {
    Plain::parse(descr.as_string()?)
}

/// Our `layout` as the items that a file with this `descr` can have.
fn items_for(descr: &Value, layout: &'static Layout) -> Items {
    Items::up_to(layout, |item| match plain(descr) {
        Some(found) if found.letter == 'V' => item.is_pod(),
        Some(_) => matches!(item.shape, Shape::Scalar(_)),
        None => false,
    })
}

impl Conversion {
    /// Numbers may differ in type and byte order. The file may have more fields, and in any order.
    pub(super) fn new(descr: &Value, layout: &'static Layout) -> Result<Self, Difference> {
        let Some((_, size_in_the_file)) = parse(descr) else {
            let found = descr.to_string();
            return Err(match found.contains("'|O") {
                true => "it holds Python objects: save numbers, such as a.astype(float)".into(),
                false => format!("its dtype {found:.900} is not understood"),
            });
        };
        let mut this =
            Self { items: items_for(descr, layout), size_in_the_file, moves: Vec::new() };
        this.add(descr, this.items.layout, Place { from: 0, to: 0, count: 1 }, "")?;
        Ok(this)
    }

    /// Adds the moves for some items of a `field`, whose `descr` is understood.
    fn add(
        &mut self,
        descr: &Value,
        layout: &'static Layout,
        Place { from, to, count }: Place,
        field: &str,
    ) -> Result<(), Difference> {
        let it = if field.is_empty() { "it".into() } else { format!("its field `{field}`") };
        let (entries, size) = parse(descr).expect("the whole dtype is understood");
        let fields = match (plain(descr), dtype::plain(layout), &layout.shape) {
            (Some(found), ours, _) => {
                let wanted = wanted_for(found, ours, layout)
                    .map_err(|cure| format!("{it} has the dtype {descr}, {cure}"))?;
                self.moves.push(Move {
                    from,
                    to,
                    count,
                    found,
                    wanted,
                    layout,
                    field: field.into(),
                });
                return Ok(());
            }
            (None, None, Shape::Struct(fields)) => *fields,
            _ => {
                return Err(format!(
                    "{it} has the fields {}: read it as a struct with some of those",
                    names(&entries)
                ));
            }
        };
        for ours in fields.iter().filter(|ours| ours.layout.size > 0) {
            let Some(theirs) = entries.iter().find(|theirs| theirs.name == ours.name) else {
                return Err(format!(
                    "{it} has no field `{}`: add it to the file, or use one of {}",
                    ours.name,
                    names(&entries)
                ));
            };
            let inner =
                if field.is_empty() { ours.name.into() } else { format!("{field}.{}", ours.name) };
            let Items { axes, layout: item } = items_for(theirs.descr, ours.layout);
            // Only the count of a shape that the file has is known to fit its item. A difference in the
            // dtype is the better message, so that is still looked for.
            let inner_count = if theirs.axes == axes { axes.iter().product() } else { 1 };
            for index in 0..count {
                let from = from + index * size + theirs.offset;
                let to = to + index * layout.size + ours.offset;
                self.add(theirs.descr, item, Place { from, to, count: inner_count }, &inner)?;
            }
            if theirs.axes != axes {
                return Err(format!(
                    "its field `{inner}` has the shape {:?}, not {axes:?}: give the struct's field that shape",
                    theirs.axes
                ));
            }
        }
        Ok(())
    }

    /// Whether the file's bytes are the values, provided that their `bool`s and enums are valid.
    pub(super) fn is_a_copy(&self) -> bool {
        self.size_in_the_file == self.items.layout.size
            && self.moves.iter().all(|it| it.from == it.to && it.found == it.wanted)
    }

    /// Converts the `items` to `values`, up to the first that does not fit. The `items` are spoilt.
    pub(super) fn convert(&self, items: &mut [u8], values: &mut [u8]) -> Result<(), Misfit> {
        let items = items.chunks_exact_mut(self.size_in_the_file);
        let values = values.chunks_exact_mut(self.items.layout.size);
        for (at, (item, value)) in items.zip(values).enumerate() {
            for it in &self.moves {
                let found = &mut item[it.from..][..it.count * it.found.size];
                let wanted = &mut value[it.to..][..it.count * it.wanted.size];
                it.convert(found, wanted).map_err(|why| Misfit { item: at, why })?;
            }
        }
        Ok(())
    }
}

/// Where so many items begin, in the file's item and in ours.
struct Place {
    from: usize,
    to: usize,
    count: usize,
}

fn names(entries: &[Entry<'_>]) -> String {
    format!("{:?}", Vec::from_iter(entries.iter().map(|entry| entry.name)))
}

/// What to make of the plain dtype that was `found`, or the cure. `ours` is that of the `layout`.
fn wanted_for(found: Plain, ours: Option<Plain>, layout: &Layout) -> Result<Plain, String> {
    let as_bytes = Plain::new('V', layout.size);
    match ours {
        // A type that says its numbers was stored as bytes before it did.
        _ if found == as_bytes && layout.is_pod() => Ok(found),
        _ if found.letter == 'V' && layout.is_pod() => Err(format!("but the type has {} bytes", layout.size)),
        Some(ours) if ours == as_bytes => Err(
            "but a `Pod` type is plain bytes: name its numbers, with `#[datatype(numbers = ..)]` or `AsNumbers`".into(),
        ),
        Some(ours) if found.is_a_number() => Ok(ours),
        Some(ours) => Err(format!("which is no number of Rust's: save it with .astype('{ours}')")),
        None => Err("and no fields: read it as numbers, or save a structured array".into()),
    }
}

impl Move {
    fn convert(&self, items: &mut [u8], values: &mut [u8]) -> Result<(), String> {
        let Self { found, wanted, layout, .. } = *self;
        found.make_native(items);
        if found.is_like(wanted) && !layout.restricted {
            values.copy_from_slice(items);
            return Ok(());
        }
        let pairs = items.chunks_exact(found.size).zip(values.chunks_exact_mut(wanted.size));
        for (at, (item, value)) in pairs.enumerate() {
            let number = found.load(item);
            if wanted.store(number, value).is_some() && bytes::all_valid(layout, bytes::of(value)) {
                continue;
            }
            let place = match (self.field.as_str(), self.count) {
                ("", _) => String::new(),
                (field, 1) => format!(" in its field `{field}`"),
                (field, _) => format!(" as number {at} of its field `{field}`"),
            };
            let fault = match layout.shape {
                Shape::Scalar(Scalar::Bool) => "is no bool".into(),
                Shape::Enum(_) => "is no value of the enum".into(),
                _ => {
                    format!("'{wanted}' cannot hold exactly: read it in the file's type, '{found}'")
                }
            };
            return Err(format!("{number}{place}, which {fault}"));
        }
        Ok(())
    }
}
