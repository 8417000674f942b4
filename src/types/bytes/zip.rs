//! Applies an op to spans of bytes, element by element.

use super::byte::Byte;
use super::tags::is_valid;
use crate::types::Datatype;

/// Where the two operands of [`zip`] lie.
#[derive(Clone, Copy)]
pub enum Inputs<'a> {
    /// The left ones lie here, and the output holds the right ones.
    Left(&'a [Byte]),
    /// The right ones lie here, and the output holds the left ones.
    Right(&'a [Byte]),
    /// Left and right both lie outside the output.
    Both(&'a [Byte], &'a [Byte]),
}

impl Inputs<'_> {
    /// The inputs for a range of the bytes.
    pub(crate) fn part(self, range: std::ops::Range<usize>) -> Self {
        match self {
            Self::Left(left) => Self::Left(&left[range]),
            Self::Right(right) => Self::Right(&right[range]),
            Self::Both(left, right) => Self::Both(&left[range.clone()], &right[range]),
        }
    }
}

/// Sets each `T` in `out` to `f(left, right)`. Nothing needs to be aligned.
///
/// Invalid operands never reach `f`. They are left in `out`, where `overwrite` reports them.
// It must be inlined into `vectorised`. In a debug build that would add up the frames of large elements.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn zip<T: Datatype>(out: &mut [Byte], inputs: Inputs<'_>, f: impl Fn(T, T) -> T) {
    let (first, second) = match inputs {
        Inputs::Left(other) | Inputs::Right(other) => (other, None),
        Inputs::Both(left, right) => (left, Some(right)),
    };
    assert!(first.len() == out.len() && second.is_none_or(|right| right.len() == out.len()));
    if !is_valid::<T>(first) {
        return out.copy_from_slice(first);
    }
    match second {
        Some(right) if !is_valid::<T>(right) => return out.copy_from_slice(right),
        None if !is_valid::<T>(out) => return,
        _ => {}
    }
    let len = out.len().checked_div(size_of::<T>()).unwrap_or(0);
    let out = out.as_mut_ptr().cast::<T>();
    // SAFETY: all three spans have room for `len` values. Those that are read are initialised, by rule 3
    // of this module, and their tags were just checked.
    let get = |from: *const Byte, i: usize| unsafe { from.cast::<T>().add(i).read_unaligned() };
    // SAFETY: `out` has room for `len` values and is borrowed uniquely.
    let set = |i: usize, value: T| unsafe { out.add(i).write_unaligned(value) };
    // One loop for each case, so that each knows what overlaps and becomes vector code.
    match inputs {
        Inputs::Left(a) => {
            for i in 0..len {
                set(i, f(get(a.as_ptr(), i), get(out.cast(), i)));
            }
        }
        Inputs::Right(b) => {
            for i in 0..len {
                set(i, f(get(out.cast(), i), get(b.as_ptr(), i)));
            }
        }
        Inputs::Both(a, b) => {
            for i in 0..len {
                set(i, f(get(a.as_ptr(), i), get(b.as_ptr(), i)));
            }
        }
    }
}

/// As [`zip`], with the results in both operands.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn zip_both<T: Datatype>(left: &mut [Byte], right: &mut [Byte], f: impl Fn(T, T) -> T) {
    assert_eq!(left.len(), right.len());
    if !is_valid::<T>(left) {
        return right.copy_from_slice(left);
    }
    if !is_valid::<T>(right) {
        return left.copy_from_slice(right);
    }
    let len = left.len().checked_div(size_of::<T>()).unwrap_or(0);
    let (left, right) = (left.as_mut_ptr().cast::<T>(), right.as_mut_ptr().cast::<T>());
    for i in 0..len {
        // SAFETY: both spans are borrowed uniquely, and by rule 3 hold `len` values, whose tags were checked.
        unsafe {
            let result = f(left.add(i).read_unaligned(), right.add(i).read_unaligned());
            left.add(i).write_unaligned(result);
            right.add(i).write_unaligned(result);
        }
    }
}
