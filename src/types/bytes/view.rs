//! Makes values of bytes that a call has written.

use std::any::type_name;
use std::mem::MaybeUninit;
use std::{alloc, ptr, slice};

use super::byte::{Byte, of};
use super::tags::{invalid, is_valid, make_valid, repair};
use crate::types::{Datatype, Error, Layout, Result, copy, copy_rows, error};

/// Lets `write` overwrite `values`. Invalid tags are then replaced, and reported as an error.
#[inline(always)]
pub(crate) fn overwrite<T: Datatype, R>(
    values: &mut [T],
    write: impl FnOnce(&mut [Byte]) -> Result<R>,
) -> Result<R> {
    struct Repair<'a>(&'a mut [Byte], &'static Layout);
    impl Drop for Repair<'_> {
        #[inline(always)]
        fn drop(&mut self) {
            if self.1.restricted && std::thread::panicking() {
                repair(self.1, self.0);
            }
        }
    }
    // SAFETY: the same memory, borrowed uniquely. It holds valid values again before the borrow
    // ends, also when `write` unwinds.
    let bytes =
        unsafe { slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) };
    let guard = Repair(bytes, T::LAYOUT);
    let outcome = write(guard.0);
    if let Err(invalid) = make_valid::<T>(guard.0) {
        return outcome.and(Err(invalid));
    }
    outcome
}

/// Gives every byte a defined value, which is whatever its memory holds.
///
/// Reused memory may have been padding, and Rust forbids reading that as a number. Assembly that gets
/// the address counts as having written all bytes, although this is none at all.
#[inline(always)]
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

/// `len` values whose bytes are zero, or the first variant where zero is none.
pub(crate) fn zeroed<T: Datatype>(len: usize) -> Result<Vec<T>> {
    let layout = alloc::Layout::array::<T>(len).map_err(|_| no_memory::<T>(len))?;
    // SAFETY: the allocator is asked only for a size above zero, and with the layout that a `Vec`
    // of this capacity has. Zeroed bytes are values once they are repaired.
    unsafe {
        let start = match layout.size() {
            0 => ptr::dangling_mut::<T>(),
            _ => alloc::alloc_zeroed(layout).cast(),
        };
        if start.is_null() {
            return Err(no_memory::<T>(len));
        }
        repair(T::LAYOUT, slice::from_raw_parts_mut(start.cast(), layout.size()));
        Ok(Vec::from_raw_parts(start, len, len))
    }
}

#[cold]
pub(crate) fn no_memory<T>(len: usize) -> Error {
    error!(Argument, "no memory for {len} elements of {}", type_name::<T>()).unshared()
}

/// No bytes, with the capacity for `len`.
pub(crate) fn room(len: usize) -> Result<Vec<Byte>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map(|()| bytes).map_err(|_| no_memory::<u8>(len))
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

/// Gives `values` the length `len`, for a call that is about to overwrite them all.
pub(crate) fn resize<T: Datatype>(values: &mut Vec<T>, len: usize) -> Result<()> {
    if len > values.capacity() {
        *values = zeroed(len)?;
    }
    values.truncate(len);
    // SAFETY: the capacity holds `len` elements, and zeroed bytes are values once they are repaired.
    // No element passes through the stack, which may be too small for it.
    unsafe {
        let (start, added) = (values.as_mut_ptr().add(values.len()), len - values.len());
        start.write_bytes(0, added);
        repair(T::LAYOUT, slice::from_raw_parts_mut(start.cast(), added * size_of::<T>()));
        values.set_len(len);
    }
    Ok(())
}

/// Replaces `values` by `len` new ones, for which they must have the capacity.
///
/// # Safety
///
/// `write` must set every byte that it is given, or fail.
pub(crate) unsafe fn refill<T: Datatype>(
    values: &mut Vec<T>,
    len: usize,
    write: impl FnOnce(&mut [Byte]) -> Result<()>,
) -> Result<()> {
    values.clear();
    assert!(len <= values.capacity());
    // SAFETY: the capacity holds `len` elements. They count only once they are written and valid.
    unsafe {
        let bytes = slice::from_raw_parts_mut(values.as_mut_ptr().cast(), len * size_of::<T>());
        write(bytes)?;
        if !is_valid::<T>(bytes) {
            return Err(invalid::<T>());
        }
        values.set_len(len);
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
        return Err(invalid::<T>());
    }
    // SAFETY: the length and the tags were just checked.
    Ok(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

/// [`copy`] for values of any size.
#[inline(always)]
pub(crate) fn copy_values<T: Datatype>(to: &mut [T], from: &[T]) {
    // SAFETY: the same memory, borrowed uniquely. It only gets the bytes of whole values.
    copy(unsafe { slice::from_raw_parts_mut(to.as_mut_ptr().cast(), size_of_val(to)) }, of(from));
}

/// [`copy_rows`] likewise.
pub(crate) fn copy_value_rows<T: Datatype>(
    (to, to_step): (&mut [T], usize),
    (from, from_step): (&[T], usize),
    [rows, len]: [usize; 2],
) {
    let [to_step, from_step, len] = [to_step, from_step, len].map(|it| it * size_of::<T>());
    // SAFETY: as for `copy_values`.
    let to = unsafe { slice::from_raw_parts_mut(to.as_mut_ptr().cast(), size_of_val(to)) };
    copy_rows((to, to_step), (of(from), from_step), [rows, len]);
}
