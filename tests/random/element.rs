//! The element types. They are few, since each one compiles every call again.

use std::fmt::Debug;

use rankwise::Datatype;

pub trait Element: Datatype + PartialEq + Debug {
    fn from_bits(bits: u64) -> Self;

    /// What outputs and their surroundings hold before a call.
    fn filler() -> Self {
        Self::from_bits(0xA5A5_A5A5_A5A5_A5A5)
    }
}

impl Element for u8 {
    fn from_bits(bits: u64) -> Self {
        bits as u8
    }
}

impl Element for u64 {
    fn from_bits(bits: u64) -> Self {
        bits
    }
}

/// Small whole numbers, whose sums are exact in any order, also as `f32`.
impl Element for f64 {
    fn from_bits(bits: u64) -> Self {
        (bits % 2001) as f64 - 1000.0
    }
}

/// Twelve bytes, which divide few thresholds, with padding and a field that has invalid values.
#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C)]
pub struct Record {
    pub key: u8,
    value: u32,
    flag: bool,
}

impl Element for Record {
    fn from_bits(bits: u64) -> Self {
        Self { key: bits as u8 % 4, value: (bits >> 32) as u32, flag: bits & 256 != 0 }
    }
}

pub type ZeroSized = [u8; 0];

impl Element for ZeroSized {
    fn from_bits(_: u64) -> Self {
        []
    }
}

/// As `assert_eq!`, but names only the first difference.
#[track_caller]
pub fn same<T: Element>(got: &[T], expected: &[T]) {
    assert_eq!(got.len(), expected.len(), "the lengths differ");
    if got != expected {
        let at = got.iter().zip(expected).position(|(got, expected)| got != expected).unwrap();
        panic!("element {at} of {} is {:?}, not {:?}", got.len(), got[at], expected[at]);
    }
}
