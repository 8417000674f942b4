//! Writes values in the [format](super::format).

use std::any::type_name;

use serde::ser::{self, Error, Serialize, SerializeSeq, Serializer};

use super::bulk;
use super::format::*;
use crate::extend::{Spare, error};

/// Room behind a run, so that the small fields after a long one do not double the memory.
const SPARE: usize = 4096;

/// Values that follow each other, and the bytes of each.
#[derive(Default)]
pub(super) struct Encoded {
    pub(super) bytes: Spare<u8>,
    pub(super) counts: Spare<usize>,
}

/// Serialises each value into a part of its own.
pub(super) fn encode<'a, T: Serialize + ?Sized + 'a>(
    values: impl IntoIterator<Item = &'a T>,
) -> crate::Result<Encoded> {
    let mut parts = Encoded::default();
    for value in values {
        let start = parts.bytes.len();
        value
            .serialize(Writer { out: &mut parts.bytes, depth: Depth::default(), run: None })
            .map_err(|why| error!(Data, "cannot encode a {}: {why}", type_name::<T>()))?;
        parts.counts.push(parts.bytes.len() - start);
    }
    Ok(parts)
}

/// The run that a sequence may begin with.
#[derive(Clone, Copy)]
struct Run {
    /// `SEQUENCE` before the first item, then that of its scalars, and `END` once it is over.
    marker: u8,
    /// The place and the size of its first scalar, or 0 while it has none.
    start: usize,
    size: usize,
    /// The items that the sequence says it has.
    expected: usize,
}

impl Run {
    const NONE: Self = Self { marker: END, start: 0, size: 0, expected: 0 };

    /// Begins or ends the run for a scalar that does not continue it.
    #[cold]
    fn turn(self, out: &mut Vec<u8>, marker: u8, size: usize) -> Self {
        if self.marker != SEQUENCE {
            self.end(out);
            out.push(marker);
            return Self::NONE;
        }
        out.extend([RUN, marker, 0, 0, 0, 0, 0, 0, 0, 0]);
        // The number is only a hint, so it is no error if there is not that much memory.
        let bytes = self.expected.saturating_mul(size);
        let _ = out.try_reserve(bytes.saturating_add(bytes.min(SPARE)));
        Self { marker, start: out.len(), size, ..self }
    }

    #[inline]
    fn end(self, out: &mut [u8]) {
        if let Some(count) = (out.len() - self.start).checked_div(self.size) {
            out[self.start - 8..self.start].copy_from_slice(&(count as u64).to_le_bytes());
        }
    }
}

/// Writes one value.
struct Writer<'a> {
    out: &'a mut Vec<u8>,
    depth: Depth,
    /// For an item of a sequence.
    run: Option<&'a mut Run>,
}

/// Writes the items of a sequence or a map.
struct Items<'a> {
    out: &'a mut Vec<u8>,
    depth: Depth,
    run: Run,
    /// Whether a map from a variant's name ends with them.
    is_variant: bool,
}

impl<'a> Writer<'a> {
    /// Begins a value that no run can hold.
    #[inline]
    fn mark(&mut self, marker: u8) -> Result {
        if let Some(run) = self.run.take() {
            std::mem::replace(run, Run::NONE).end(self.out);
        }
        self.out.push(marker);
        Ok(())
    }

    #[inline(always)]
    fn number<const N: usize>(self, marker: u8, bytes: [u8; N]) -> Result {
        match self.run {
            Some(run) if run.marker == marker => {}
            Some(run) => *run = run.turn(self.out, marker, N),
            None => self.out.push(marker),
        }
        self.out.extend_from_slice(&bytes);
        Ok(())
    }

    fn text(mut self, marker: u8, bytes: &[u8]) -> Result {
        self.mark(marker)?;
        let len = bytes.len();
        self.out.try_reserve(len + len.min(SPARE) + 9).map_err(Failure::custom)?;
        match u8::try_from(len) {
            Ok(len) if len != LONG => self.out.push(len),
            _ => self.out.extend([LONG].into_iter().chain((len as u64).to_le_bytes())),
        }
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn items(mut self, marker: u8) -> Result<Items<'a>> {
        self.mark(marker)?;
        Ok(Items { out: self.out, depth: self.depth.nested()?, run: Run::NONE, is_variant: false })
    }

    fn variant(self, name: &str, marker: u8) -> Result<Items<'a>> {
        let mut map = self.items(MAP)?;
        map.write(name)?;
        let items = Writer { out: map.out, depth: map.depth, run: None }.items(marker)?;
        Ok(Items { is_variant: true, ..items })
    }
}

impl Items<'_> {
    fn write<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        value.serialize(Writer { out: self.out, depth: self.depth, run: None })
    }

    #[inline]
    fn close(self) -> Result {
        self.run.end(self.out);
        self.out.push(END);
        if self.is_variant {
            self.out.push(END);
        }
        Ok(())
    }
}

macro_rules! write_numbers {
    ($($marker:literal $ty:ident $serialize:ident $deserialize:ident $visit:ident,)*) => {$(
        #[inline(always)]
        fn $serialize(self, value: $ty) -> Result {
            self.number($marker, value.to_le_bytes())
        }
    )*};
}

impl<'a> Serializer for Writer<'a> {
    type Ok = ();
    type Error = Failure;
    type SerializeSeq = Items<'a>;
    type SerializeTuple = Items<'a>;
    type SerializeTupleStruct = Items<'a>;
    type SerializeTupleVariant = Items<'a>;
    type SerializeMap = Items<'a>;
    type SerializeStruct = Items<'a>;
    type SerializeStructVariant = Items<'a>;

    numbers!(write_numbers);

    fn serialize_bool(mut self, value: bool) -> Result {
        self.mark(if value { TRUE } else { FALSE })
    }

    fn serialize_char(self, value: char) -> Result {
        self.text(CHAR, value.encode_utf8(&mut [0; 4]).as_bytes())
    }

    fn serialize_str(self, value: &str) -> Result {
        self.text(STRING, value.as_bytes())
    }

    fn serialize_bytes(self, value: &[u8]) -> Result {
        self.text(BYTES, value)
    }

    fn serialize_none(mut self) -> Result {
        self.mark(NONE)
    }

    fn serialize_some<T: Serialize + ?Sized>(mut self, value: &T) -> Result {
        self.mark(SOME)?;
        value.serialize(Self { depth: self.depth.wrapped()?, ..self })
    }

    fn serialize_unit(mut self) -> Result {
        self.mark(UNIT)
    }

    fn serialize_unit_struct(self, _: Name) -> Result {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result {
        value.serialize(Self { depth: self.depth.wrapped()?, ..self })
    }

    fn serialize_newtype_variant<T>(self, _: Name, _: u32, variant: Name, value: &T) -> Result
    where
        T: Serialize + ?Sized,
    {
        let mut map = self.items(MAP)?;
        map.write(variant)?;
        map.write(value)?;
        map.close()
    }

    #[inline]
    fn serialize_seq(self, len: Option<usize>) -> Result<Items<'a>> {
        let run = Run { marker: SEQUENCE, expected: len.unwrap_or(0), ..Run::NONE };
        Ok(Items { run, ..self.items(SEQUENCE)? })
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result {
        let mut items = items.into_iter();
        let mut all = self.serialize_seq(Some(items.size_hint().0))?;
        // The first item begins the run.
        if let Some(first) = items.next() {
            all.serialize_element(&first)?;
            if let Some(mut rest) = bulk::write(items, all.out) {
                rest.try_for_each(|item| all.serialize_element(&item))?;
            }
        }
        all.close()
    }

    fn serialize_tuple(self, _: usize) -> Result<Items<'a>> {
        self.items(SEQUENCE)
    }

    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<Items<'a>> {
        self.items(SEQUENCE)
    }

    fn serialize_tuple_variant(self, _: Name, _: u32, name: Name, _: usize) -> Result<Items<'a>> {
        self.variant(name, SEQUENCE)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Items<'a>> {
        self.items(MAP)
    }

    fn serialize_struct(self, _: Name, _: usize) -> Result<Items<'a>> {
        self.items(MAP)
    }

    fn serialize_struct_variant(self, _: Name, _: u32, name: Name, _: usize) -> Result<Items<'a>> {
        self.variant(name, MAP)
    }
}

/// Implements serde's traits for [`Items`]: each method writes its key, if it has one, and its value.
macro_rules! items {
    ($($trait:ident { $($method:ident($($key:ident)?))* })*) => {$(
        impl ser::$trait for Items<'_> {
            type Ok = ();
            type Error = Failure;

            $(#[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> Result {
                $(self.write($key)?;)?
                value.serialize(Writer { out: self.out, depth: self.depth, run: Some(&mut self.run) })
            })*

            #[inline]
            fn end(self) -> Result {
                self.close()
            }
        }
    )*};
}

items! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(key) }
    SerializeStructVariant { serialize_field(key) }
}
