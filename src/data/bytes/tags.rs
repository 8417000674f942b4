//! Checks and repairs the bytes of `bool`s and enums.

use std::any::type_name;
use std::slice;

use super::byte::{Byte, of};
use crate::base::{Error, error};
use crate::data::{Datatype, Layout, Scalar, Shape};

/// Whether `bytes` hold only valid values of `T`.
pub(super) fn is_valid<T: Datatype>(bytes: &[Byte]) -> bool {
    !T::LAYOUT.restricted || all_valid(T::LAYOUT, bytes)
}

fn all_valid(layout: &Layout, bytes: &[Byte]) -> bool {
    if let Shape::Scalar(Scalar::Bool) = layout.shape {
        // SAFETY: these bytes stand for `bool`s, not for padding.
        return bytes.iter().fold(0, |bits, byte| bits | unsafe { byte.0.assume_init() }) < 2;
    }
    bytes.chunks_exact(layout.size).all(|value| {
        layout.all_tags(0, &mut |at, size, allowed| is_one_of(&value[at..at + size], allowed))
    })
}

/// Replaces each invalid tag by a valid one. Returns whether all were valid.
pub(super) fn repair(layout: &Layout, bytes: &mut [Byte]) -> bool {
    if !layout.restricted || all_valid(layout, bytes) {
        return true;
    }
    for value in bytes.chunks_exact_mut(layout.size) {
        layout.all_tags(0, &mut |at, size, allowed| {
            let tag = &mut value[at..at + size];
            if !is_one_of(tag, allowed) {
                tag.copy_from_slice(&of(&allowed[..1])[low_bytes(size)]);
            }
            true
        });
    }
    false
}

fn is_one_of(tag: &[Byte], allowed: &[i128]) -> bool {
    // SAFETY: a tag is not padding. Bytes that came from another rank are initialised here,
    // whatever they were there.
    let tag: &[u8] = unsafe { slice::from_raw_parts(tag.as_ptr().cast(), tag.len()) };
    allowed.iter().any(|value| value.to_ne_bytes()[low_bytes(tag.len())].iter().eq(tag))
}

fn low_bytes(size: usize) -> std::ops::Range<usize> {
    if cfg!(target_endian = "big") { 16 - size..16 } else { 0..size }
}

#[cold]
pub(super) fn invalid<T>() -> Error {
    error!(Data, "received bytes that are not a valid {}", type_name::<T>())
}
