//! The byte that may be padding.

use std::mem::MaybeUninit;
use std::slice;

use crate::types::Datatype;

/// One byte of a value, which may be padding.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Byte(pub(super) MaybeUninit<u8>);

impl Byte {
    pub(crate) const ZERO: Self = Self(MaybeUninit::new(0));
}

/// The bytes of `values`.
pub(crate) fn of<T: Datatype>(values: &[T]) -> &[Byte] {
    // SAFETY: the same memory and lifetime; a `Byte` allows any content and alignment.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// The bytes of one value.
pub(crate) fn of_one<T: Datatype>(value: &T) -> &[Byte] {
    of(slice::from_ref(value))
}
