//! Makes values of bytes that a call has written.

use std::mem::MaybeUninit;
use std::{alloc, ptr, slice};

use super::byte::Byte;
use super::tags::{invalid, is_valid, make_valid, repair};
use crate::types::{Datatype, Element, ElementsMut, Error, Result, Writer, copy, error};

/// Lets `write` overwrite `values`. Invalid tags are then replaced, and reported as an error.
pub(crate) fn overwrite<T: Datatype, R>(
    values: &mut [T],
    write: impl FnOnce(&mut [Byte]) -> Result<R>,
) -> Result<R> {
    let len = values.len();
    ElementsMut::of(values).fill(0..len, write)
}

/// The bytes of `values`, to be changed. Their type must have no `bool` or enum, and no padding.
pub(crate) fn of_numbers<T: Datatype>(values: &mut [T]) -> &mut [Byte] {
    const { assert!(!T::LAYOUT.restricted) };
    // SAFETY: the same memory, borrowed uniquely. By rule 3 of this module it gets only bytes of such
    // values, and any of those are valid.
    unsafe { slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) }
}

/// Gives every byte a defined value, which is whatever its memory holds.
///
/// Reused memory may have been padding, and Rust forbids reading that as a number. Assembly that gets
/// the address counts as having written all bytes, although this is none at all.
#[inline]
fn initialise(bytes: &mut [Byte]) {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: it does nothing, and may count as writing memory that is borrowed uniquely.
    unsafe {
        std::arch::asm!("/* {} */", in(reg) bytes.as_mut_ptr(), options(nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    // SAFETY: the call of a function that the compiler cannot know has the same effect.
    unsafe {
        static NOTHING: fn(&mut [Byte]) = |_| {};
        ptr::read_volatile(&NOTHING)(bytes);
    }
}

/// The values in `bytes`, which must be aligned. Invalid tags are replaced without a report.
pub(crate) fn as_values<T: Datatype>(bytes: &mut [Byte], len: usize) -> &mut [T] {
    let start = bytes.as_ptr().cast::<T>();
    assert!(start.is_aligned() && Some(bytes.len()) == len.checked_mul(size_of::<T>()));
    initialise(bytes);
    if T::LAYOUT.restricted {
        repair(T::LAYOUT, bytes);
    }
    // SAFETY: all bytes are initialised, and the alignment, the length and the tags were just checked.
    unsafe { slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), len) }
}

/// The numbers in `bytes`, which must be aligned, and of which none may be padding.
pub(crate) fn as_numbers<T: Datatype>(bytes: &[Byte]) -> &[T] {
    const { assert!(!T::LAYOUT.restricted) };
    let start = bytes.as_ptr().cast::<T>();
    assert!(start.is_aligned());
    // SAFETY: they are aligned, any bytes are such a number, and by rule 3 they are initialised.
    unsafe { slice::from_raw_parts(start, bytes.len() / size_of::<T>()) }
}

/// `len` values whose bytes are zero, or the first variant where zero is none.
pub(crate) fn zeroed<T: Datatype>(len: usize) -> Result<Vec<T>> {
    let layout = alloc::Layout::array::<T>(len).map_err(|_| no_memory(Element::of::<T>(), len))?;
    // SAFETY: the allocator is asked only for a size above zero, and with the layout that a `Vec`
    // of this capacity has. Zeroed bytes are values once they are repaired.
    unsafe {
        let start = match layout.size() {
            0 => ptr::dangling_mut::<T>(),
            _ => alloc::alloc_zeroed(layout).cast(),
        };
        if start.is_null() {
            return Err(no_memory(Element::of::<T>(), len));
        }
        repair(T::LAYOUT, slice::from_raw_parts_mut(start.cast(), layout.size()));
        Ok(Vec::from_raw_parts(start, len, len))
    }
}

#[cold]
pub(crate) fn no_memory(element: Element, len: usize) -> Error {
    error!(Memory, "no memory for {len} elements of {}", (element.name)())
}

/// No bytes, with the capacity for `len`.
pub(crate) fn room(len: usize) -> Result<Vec<Byte>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map(|()| bytes).map_err(|_| no_memory(Element::of::<u8>(), len))
}

/// A `Vec` of all `values`, for which there may be no memory.
pub(crate) fn collect<T: Datatype>(values: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut all = Vec::new();
    all.try_reserve_exact(values.len()).map_err(|_| no_memory(Element::of::<T>(), values.len()))?;
    all.extend(values);
    Ok(all)
}

/// Appends `more` with the speed of [`copy`]. `bytes` must have the capacity.
#[inline]
pub(crate) fn append(bytes: &mut Vec<Byte>, more: &[Byte]) {
    let (start, end) = (bytes.len(), bytes.len() + more.len());
    assert!(end <= bytes.capacity());
    // SAFETY: the capacity holds them, and a `Byte` may have any content.
    unsafe { bytes.set_len(end) };
    copy(&mut bytes[start..], more);
}

/// Appends the `len` values whose bytes `write` sets, or none if that fails.
pub(crate) fn extend<T: Datatype>(
    values: &mut Vec<T>,
    len: usize,
    write: &mut Writer<'_>,
) -> Result<()> {
    values.try_reserve_exact(len).map_err(|_| no_memory(Element::of::<T>(), len))?;
    let room = values.spare_capacity_mut().as_mut_ptr();
    // SAFETY: the capacity holds `len` more elements. They count only once their bytes are defined and valid.
    unsafe {
        let bytes = slice::from_raw_parts_mut(room.cast(), len * size_of::<T>());
        write(bytes)?;
        initialise(bytes);
        make_valid(Element::of::<T>(), bytes)?;
        values.set_len(values.len() + len);
    }
    Ok(())
}

/// One value as in [`zeroed`].
pub(crate) fn blank<T: Datatype>() -> T {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: these are the value's own bytes, and zeroed bytes are a value once they are repaired.
    unsafe {
        repair(T::LAYOUT, slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<T>()));
        value.assume_init()
    }
}

/// The value in `bytes`, which need not be aligned.
pub(crate) fn read<T: Datatype>(bytes: &[Byte]) -> Result<T> {
    if bytes.len() != size_of::<T>() || !is_valid::<T>(bytes) {
        return Err(invalid(Element::of::<T>()));
    }
    // SAFETY: the length and the tags were just checked, and by rule 3 the bytes are initialised.
    Ok(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}
