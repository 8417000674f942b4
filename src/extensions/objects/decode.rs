//! Reads values in the [format](super::format). No length is believed beyond the bytes that are left.

use std::any::type_name;
use std::marker::PhantomData;
use std::mem;

use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Error, Visitor};

use super::bulk;
use super::format::*;
use crate::Ragged;
use crate::extend::error;

/// Deserialises the value that `source` has sent.
pub(super) fn decode<T: DeserializeOwned>(source: usize, bytes: &[u8]) -> crate::Result<T> {
    let mut rest = bytes;
    let value = read::<T>(&mut rest, Depth::default());
    let whole = value.and_then(|value| match rest.len() {
        0 => Ok(value),
        more => Err(Failure::custom(format_args!("{more} bytes follow the end of the value"))),
    });
    whole.map_err(|why| {
        let wanted = type_name::<T>();
        error!(Data, "the {} bytes from rank {source} are no {wanted}: {why}", bytes.len())
    })
}

/// Deserialises one value from each rank.
pub(super) fn decode_all<T: DeserializeOwned>(parts: &Ragged<u8>) -> crate::Result<Vec<T>> {
    parts.parts().enumerate().map(|(source, part)| decode(source, part)).collect()
}

/// Reads a value whose type is known, and which is no item of a run.
fn read<'de, T: de::Deserialize<'de>>(rest: &mut &'de [u8], depth: Depth) -> Result<T> {
    match bulk::read_vec(rest) {
        Some(numbers) => Ok(numbers),
        None => T::deserialize(Reader { rest, depth, known: END }),
    }
}

#[cold]
fn cut_short() -> Failure {
    Failure::custom("the value is cut short")
}

/// Reads one value.
struct Reader<'a, 'de> {
    rest: &'a mut &'de [u8],
    depth: Depth,
    /// Its marker, if that is not among the bytes. Otherwise `END`.
    known: u8,
}

/// Reads the items of a sequence or a map.
struct Items<'a, 'de> {
    /// The bytes of the run that are left, and the marker of its numbers.
    run: &'de [u8],
    marker: u8,
    rest: &'a mut &'de [u8],
    depth: Depth,
}

impl<'de> Reader<'_, 'de> {
    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.rest.split_first_chunk().ok_or_else(cut_short)?;
        *self.rest = rest;
        Ok(*first)
    }

    fn bytes(&mut self, len: u64) -> Result<&'de [u8]> {
        self.rest.split_off(..len.try_into().unwrap_or(usize::MAX)).ok_or_else(cut_short)
    }

    /// Bytes that follow their length.
    fn counted(&mut self) -> Result<&'de [u8]> {
        let len = match self.array()? {
            [LONG] => u64::from_le_bytes(self.array()?),
            [len] => len.into(),
        };
        self.bytes(len)
    }

    fn text(&mut self) -> Result<&'de str> {
        str::from_utf8(self.counted()?).map_err(Failure::custom)
    }

    #[inline(always)]
    fn marker(&mut self) -> Result<u8> {
        if self.known == END {
            [self.known] = self.array()?;
        }
        if self.known == END { Err(cut_short()) } else { Ok(self.known) }
    }

    /// The marker behind any `Some`, which a type that is no option does without.
    #[inline]
    fn plain_marker(&mut self) -> Result<u8> {
        while self.marker()? == SOME {
            self.known = END;
        }
        Ok(self.known)
    }

    /// Lends the items of a sequence or a map to `visit`, which must take all.
    fn items<T>(mut self, visit: impl FnOnce(Items<'_, 'de>) -> Result<T>) -> Result<T> {
        let mut run = &[][..];
        let mut marker = U8;
        if self.known == SEQUENCE && self.rest.first() == Some(&RUN) {
            [_, marker] = self.array()?;
            let size = number_size(marker).ok_or_else(|| Failure::custom("a run is damaged"))?;
            let count = u64::from_le_bytes(self.array()?);
            run = self.bytes(count.saturating_mul(size as u64))?;
        }
        let value = visit(Items { run, marker, rest: self.rest, depth: self.depth.nested()? })?;
        match self.array()? {
            [END] => Ok(value),
            _ => Err(Failure::custom("it has more items than the type takes")),
        }
    }
}

/// A run that is dropped before its end leaves no `END` to be found.
impl Drop for Items<'_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.run.is_empty() {
            *self.rest = &[RUN];
        }
    }
}

impl<'de> Items<'_, 'de> {
    /// It stays out of line, so that the loop over a run of numbers is short.
    #[inline(never)]
    fn next_other<T: de::Deserialize<'de>>(&mut self) -> Result<Option<T>> {
        if self.run.is_empty() && self.rest.first() != Some(&END) {
            return read(self.rest, self.depth).map(Some);
        }
        de::SeqAccess::next_element_seed(self, PhantomData)
    }

    #[inline(always)]
    fn value<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(Reader { rest: self.rest, depth: self.depth, known: END })
    }
}

macro_rules! read_numbers {
    ($($marker:literal $ty:ident $serialize:ident $deserialize:ident $visit:ident,)*) => {
        #[inline]
        fn number_size(marker: u8) -> Option<usize> {
            match marker {
                $($marker => Some(size_of::<$ty>()),)*
                _ => None,
            }
        }

        impl<'de> Reader<'_, 'de> {
            fn number<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
                match self.known {
                    $($marker => visitor.$visit($ty::from_le_bytes(self.array()?)),)*
                    other => Err(Failure::custom(format_args!("no value starts with the byte {other}"))),
                }
            }
        }
    };
}

numbers!(read_numbers);

macro_rules! expect_numbers {
    ($($marker:literal $ty:ident $serialize:ident $deserialize:ident $visit:ident,)*) => {$(
        #[inline(always)]
        fn $deserialize<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
            if self.marker()? == $marker {
                return visitor.$visit($ty::from_le_bytes(self.array()?));
            }
            self.deserialize_unit(visitor)
        }
    )*};
}

/// Methods that take any value but `Some`, and leave it to the visitor to turn the wrong ones down.
macro_rules! expect_others {
    ($($method:ident($($ty:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(mut self, $(_: $ty,)* visitor: V) -> Result<V::Value> {
            if self.plain_marker()? == NONE { visitor.visit_unit() } else { self.deserialize_any(visitor) }
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_, 'de> {
    type Error = Failure;

    numbers!(expect_numbers);

    expect_others! {
        deserialize_bool() deserialize_char() deserialize_str() deserialize_string()
        deserialize_bytes() deserialize_byte_buf() deserialize_unit() deserialize_unit_struct(Name)
        deserialize_map() deserialize_struct(Name, &'static [Name]) deserialize_identifier()
    }

    fn deserialize_any<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
        match self.marker()? {
            UNIT => visitor.visit_unit(),
            NONE => visitor.visit_none(),
            SOME => visitor.visit_some(Self { known: END, depth: self.depth.wrapped()?, ..self }),
            marker @ (FALSE | TRUE) => visitor.visit_bool(marker == TRUE),
            CHAR => visitor.visit_char(self.text()?.parse().map_err(Failure::custom)?),
            STRING => visitor.visit_borrowed_str(self.text()?),
            BYTES => visitor.visit_borrowed_bytes(self.counted()?),
            SEQUENCE => self.items(|items| visitor.visit_seq(items)),
            MAP => self.items(|items| visitor.visit_map(items)),
            _ => self.number(visitor),
        }
    }

    serde::forward_to_deserialize_any!(ignored_any);

    fn deserialize_option<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
        match self.marker()? {
            UNIT | NONE => visitor.visit_none(),
            SOME => self.deserialize_any(visitor),
            _ => visitor.visit_some(Self { depth: self.depth.wrapped()?, ..self }),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: Name, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(Self { depth: self.depth.wrapped()?, ..self })
    }

    fn deserialize_seq<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
        if self.plain_marker()? != BYTES {
            return self.deserialize_any(visitor);
        }
        let run = self.counted()?;
        let mut rest = &[END][..];
        let items = Items { run, marker: U8, rest: &mut rest, depth: self.depth.nested()? };
        let value = visitor.visit_seq(items)?;
        match rest {
            [END] => Ok(value),
            _ => Err(Failure::custom("it has more bytes than the type takes")),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V>(self, _: Name, _: usize, visitor: V) -> Result<V::Value>
    where
        V: Visitor<'de>,
    {
        self.deserialize_seq(visitor)
    }

    fn deserialize_enum<V>(mut self, _: Name, _: &'static [Name], visitor: V) -> Result<V::Value>
    where
        V: Visitor<'de>,
    {
        match self.plain_marker()? {
            MAP => {
                self.items(|items| visitor.visit_enum(de::value::MapAccessDeserializer::new(items)))
            }
            STRING => visitor.visit_enum(de::value::BorrowedStrDeserializer::new(self.text()?)),
            _ => self.deserialize_any(visitor),
        }
    }
}

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = Failure;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.run.is_empty() {
            let scalar = Reader { rest: &mut self.run, depth: self.depth, known: self.marker };
            return seed.deserialize(scalar).map(Some);
        }
        if self.rest.first() == Some(&END) { Ok(None) } else { self.value(seed).map(Some) }
    }

    #[inline(always)]
    fn next_element<T: de::Deserialize<'de>>(&mut self) -> Result<Option<T>> {
        if let Some(number) = bulk::read(&mut self.run, self.marker) {
            return Ok(Some(number));
        }
        // With a copy, the place in the run can stay in a register.
        let mut items = Items { run: mem::take(&mut self.run), rest: self.rest, ..*self };
        let item = items.next_other();
        self.run = mem::take(&mut items.run);
        item
    }

    /// Known if the run is all there is.
    fn size_hint(&self) -> Option<usize> {
        (self.rest.first() == Some(&END)).then_some(self.run.len() / number_size(self.marker)?)
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, 'de> {
    type Error = Failure;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.value(seed)
    }

    fn next_value<T: de::Deserialize<'de>>(&mut self) -> Result<T> {
        read(self.rest, self.depth)
    }

    fn next_entry<K, V>(&mut self) -> Result<Option<(K, V)>>
    where
        K: de::Deserialize<'de>,
        V: de::Deserialize<'de>,
    {
        self.next_key()?.map(|key| Ok((key, self.next_value()?))).transpose()
    }
}
