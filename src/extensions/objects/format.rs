//! How values are written as bytes. Nothing is stored in this format, so it may change.
//!
//! `flatten` and untagged enums need a format that describes itself. They also read their contents
//! as if it were human-readable, so it must say that it is, or an IP address in a flattened struct
//! would not come back. The common formats that describe themselves turn `Some(None)` into `None`,
//! and spend a marker on each number of a `Vec`. This one keeps serde's data model:
//!
//! | Value | Bytes |
//! |---|---|
//! | A scalar | its marker, and its bytes in little-endian order |
//! | A string, bytes | the marker, the length, the bytes |
//! | `Some` | the marker, the value |
//! | A sequence or tuple | `SEQUENCE`, perhaps a run, more items, `END` |
//! | A run of scalars | `RUN`, their marker, their number in 8 bytes, their bytes |
//! | A map or struct | `MAP`, keys and values in turn, `END` |
//! | A variant | its name, or a map from that to its data |
//!
//! A length is one byte, or `LONG` and 8 more.

use serde::de::Error;

/// Why a value cannot be written or read.
pub(super) type Failure = serde::de::value::Error;

pub(super) type Result<T = ()> = std::result::Result<T, Failure>;

/// That of a type, a field or a variant.
pub(super) type Name = &'static str;

pub(super) const END: u8 = 0;
pub(super) const UNIT: u8 = 1;
pub(super) const NONE: u8 = 2;
pub(super) const SOME: u8 = 3;
pub(super) const FALSE: u8 = 4;
pub(super) const TRUE: u8 = 5;
pub(super) const CHAR: u8 = 6;
pub(super) const STRING: u8 = 7;
pub(super) const BYTES: u8 = 8;
pub(super) const SEQUENCE: u8 = 9;
pub(super) const RUN: u8 = 10;
pub(super) const MAP: u8 = 11;
pub(super) const LONG: u8 = u8::MAX;

/// Calls `$with` with each number type: its marker, and serde's three methods for it.
macro_rules! numbers {
    ($with:ident) => {
        $with! {
            16 u8 serialize_u8 deserialize_u8 visit_u8,
            17 u16 serialize_u16 deserialize_u16 visit_u16,
            18 u32 serialize_u32 deserialize_u32 visit_u32,
            19 u64 serialize_u64 deserialize_u64 visit_u64,
            20 u128 serialize_u128 deserialize_u128 visit_u128,
            21 i8 serialize_i8 deserialize_i8 visit_i8,
            22 i16 serialize_i16 deserialize_i16 visit_i16,
            23 i32 serialize_i32 deserialize_i32 visit_i32,
            24 i64 serialize_i64 deserialize_i64 visit_i64,
            25 i128 serialize_i128 deserialize_i128 visit_i128,
            26 f32 serialize_f32 deserialize_f32 visit_f32,
            27 f64 serialize_f64 deserialize_f64 visit_f64,
        }
    };
}

pub(super) use numbers;

/// The marker of `u8`.
pub(super) const U8: u8 = 16;

/// How deep a place in a value is. It is checked on the way down, before the stack can run out.
#[derive(Clone, Copy, Default)]
pub(super) struct Depth {
    levels: u16,
    wrappers: u16,
}

impl Depth {
    /// Inside a sequence or a map.
    pub(super) fn nested(self) -> Result<Self> {
        match self.levels {
            256.. => Err(Failure::custom("the value is nested more than 256 levels deep")),
            levels => Ok(Self { levels: levels + 1, ..self }),
        }
    }

    /// Inside `Some` or a newtype.
    pub(super) fn wrapped(self) -> Result<Self> {
        match self.wrappers {
            1024.. => {
                Err(Failure::custom("the value is nested in more than 1024 options and newtypes"))
            }
            wrappers => Ok(Self { wrappers: wrappers + 1, ..self }),
        }
    }
}
