//! Checks and repairs the bytes of `bool`s and enums.

use std::slice;

use super::byte::{Byte, of};
use crate::types::{Datatype, Element, Error, Layout, Result, Scalar, Shape, error};

/// Whether `bytes` hold only valid values of `T`.
pub(super) fn is_valid<T: Datatype>(bytes: &[Byte]) -> bool {
    !T::LAYOUT.restricted || all_valid(T::LAYOUT, bytes)
}

/// Whether all `bool`s and enums in `bytes` are valid.
pub(crate) fn all_valid(layout: &Layout, bytes: &[Byte]) -> bool {
    if let Shape::Scalar(Scalar::Bool) = layout.shape {
        // SAFETY: these bytes stand for `bool`s, not for padding.
        return bytes.iter().fold(0, |bits, byte| bits | unsafe { byte.0.assume_init() }) < 2;
    }
    !layout.restricted
        || bytes.chunks_exact(layout.size).all(|value| match layout.shape {
            Shape::Scalar(_) => true,
            Shape::Enum(_) => variant(layout, value).is_some(),
            Shape::Array(item, _) => all_valid(item, value),
            Shape::Struct(fields) => {
                fields.iter().all(|it| all_valid(it.layout, &value[it.offset..][..it.layout.size]))
            }
            Shape::Variants(tag, all) => {
                variant(tag, value).is_some_and(|at| all_valid(&all[at], value))
            }
        })
}

/// Replaces each invalid `bool` and enum by its first value. Returns whether all were valid.
pub(crate) fn repair(layout: &Layout, bytes: &mut [Byte]) -> bool {
    if !layout.restricted || all_valid(layout, bytes) {
        return true;
    }
    for value in bytes.chunks_exact_mut(layout.size) {
        match layout.shape {
            _ if all_valid(layout, value) => {}
            Shape::Scalar(_) => value.fill(Byte::ZERO),
            Shape::Enum(values) => value.copy_from_slice(&of(&values[..1])[low_bytes(layout.size)]),
            Shape::Array(item, _) => {
                repair(item, value);
            }
            Shape::Struct(fields) => {
                for it in fields {
                    repair(it.layout, &mut value[it.offset..][..it.layout.size]);
                }
            }
            Shape::Variants(tag, all) => {
                let at = variant(tag, value).unwrap_or_else(|| {
                    // What is a field of the first variant may have been padding.
                    value[tag.size..].fill(Byte::ZERO);
                    repair(tag, &mut value[..tag.size]);
                    0
                });
                repair(&all[at], value);
            }
        }
    }
    false
}

/// As [`repair`], with an error if anything had to be replaced.
#[inline]
pub(crate) fn make_valid(element: Element, bytes: &mut [Byte]) -> Result<()> {
    if !element.layout.restricted || repair(element.layout, bytes) {
        Ok(())
    } else {
        Err(invalid(element))
    }
}

/// The bytes of a `bool` or a tag.
fn stored(tag: &[Byte]) -> &[u8] {
    // SAFETY: a tag is not padding. Bytes that came from another rank or a file are initialised here,
    // whatever they were there.
    unsafe { slice::from_raw_parts(tag.as_ptr().cast(), tag.len()) }
}

/// Which value of the fieldless enum `tag` the `bytes` start with.
fn variant(tag: &Layout, bytes: &[Byte]) -> Option<usize> {
    let Shape::Enum(values) = tag.shape else { unreachable!("a tag is a fieldless enum") };
    let stored = stored(&bytes[..tag.size]);
    values.iter().position(|value| value.to_ne_bytes()[low_bytes(tag.size)].iter().eq(stored))
}

/// Where an integer of `size` bytes lies in one of 16.
pub(crate) fn low_bytes(size: usize) -> std::ops::Range<usize> {
    if cfg!(target_endian = "big") { 16 - size..16 } else { 0..size }
}

/// Data is checked when it has come, and by then the other ranks may have left the call.
#[cold]
pub(super) fn invalid(element: Element) -> Error {
    error!(Data, "received bytes that are not a valid {}", (element.name)()).settled()
}

#[cfg(test)]
mod tests {
    use rankwise_derive::Datatype;

    use crate::types::{Datatype, bytes};

    #[derive(Clone, Copy, Debug, PartialEq, Datatype)]
    #[repr(i8)]
    enum Wall {
        Heated { lit: bool, kelvin: f64 } = -128,
        Open = 3,
        Rough(u8, bool),
    }

    #[derive(Clone, Copy, Debug, PartialEq, Datatype)]
    #[repr(C)]
    enum Maybe {
        Flag(bool),
        Some(f64),
    }

    #[derive(Clone, Copy, Debug, PartialEq, Datatype)]
    #[repr(C, i16)]
    enum Both {
        Short(u8, bool) = -2,
        Wide(i128),
    }

    /// Overwrites `value` by zeros with these `changes`. Returns what is left, and whether that was valid.
    fn after<T: Datatype>(value: T, changes: &[(usize, u8)]) -> (T, bool) {
        let (mut values, mut new) = ([value], vec![0; size_of::<T>()]);
        changes.iter().for_each(|&(at, byte)| new[at] = byte);
        let outcome = bytes::overwrite(&mut values, |room| {
            room.copy_from_slice(bytes::of(&new));
            Ok(())
        });
        (values[0], outcome.is_ok())
    }

    #[test]
    fn only_the_variant_that_is_there_must_be_valid() {
        let (old, cold) = (Wall::Rough(1, true), Wall::Heated { lit: false, kelvin: 0.0 });
        assert_eq!(after(old, &[(0, 3), (1, 9), (2, 9)]), (Wall::Open, true));
        assert_eq!(after(old, &[(0, 4), (1, 9), (2, 1)]), (Wall::Rough(9, true), true));
        assert_eq!(after(old, &[(0, 4), (1, 9), (2, 2)]), (Wall::Rough(9, false), false));
        assert_eq!(after(old, &[(0, 128), (1, 2)]), (cold, false));
        assert_eq!(after(old, &[(0, 5), (9, 1)]), (cold, false));
        assert_eq!(after(Maybe::Some(1.0), &[(4, 9), (8, 1)]), (Maybe::Flag(true), true));
        assert_eq!(after(Maybe::Some(1.0), &[(8, 2)]), (Maybe::Flag(false), false));
        let changes = [(0, 0xfe), (1, 0xff), (16, 7), (17, 1)];
        assert_eq!(after(Both::Wide(1), &changes), (Both::Short(7, true), true));
    }
}
