//! Values as bytes and back. Everything that moves data works on [`Byte`]s.
//!
//! Two rules keep that sound. A `Byte` may be padding, so it is copied but never inspected, except
//! where a layout puts a `bool` or an enum. And bytes become values only after that inspection.
#![allow(unsafe_code)]

use std::any::{TypeId, type_name};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::{alloc, ptr, slice};

use crate::datatype::Datatype;
use crate::datatype::layout::{Layout, Scalar, Shape};
use crate::error::{Error, Result, error};

/// One byte of a value, which may be padding.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Byte(MaybeUninit<u8>);

impl Byte {
    pub(crate) const ZERO: Self = Self(MaybeUninit::new(0));
}

/// The bytes of `values`.
#[inline(always)]
pub(crate) fn of<T: Datatype>(values: &[T]) -> &[Byte] {
    // SAFETY: the same memory and lifetime; a `Byte` allows any content and alignment.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// The bytes of one value.
#[inline(always)]
pub(crate) fn of_one<T: Datatype>(value: &T) -> &[Byte] {
    of(slice::from_ref(value))
}

/// Lets `write` overwrite `values`. Invalid tags are then replaced, and reported as an error.
#[inline(always)]
pub(crate) fn overwrite<T: Datatype, R>(
    values: &mut [T],
    write: impl FnOnce(&mut [Byte]) -> Result<R>,
) -> Result<R> {
    struct Mend<'a>(&'a mut [Byte], &'static Layout);
    impl Drop for Mend<'_> {
        #[inline(always)]
        fn drop(&mut self) {
            if self.1.restricted && std::thread::panicking() {
                mend(self.1, self.0);
            }
        }
    }
    // SAFETY: the same memory, borrowed uniquely. It holds valid values again before the borrow
    // ends, also when `write` unwinds.
    let bytes =
        unsafe { slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) };
    let guard = Mend(bytes, T::LAYOUT);
    let outcome = write(guard.0);
    if T::LAYOUT.restricted && !mend(T::LAYOUT, guard.0) {
        return outcome.and(Err(invalid::<T>()));
    }
    outcome
}

/// The values in `bytes`, which must be aligned. Invalid tags are replaced without a report.
#[inline]
pub(crate) fn as_values<T: Datatype>(bytes: &mut [Byte], len: usize) -> &mut [T] {
    let start = bytes.as_ptr().cast::<T>();
    assert!(start.is_aligned() && Some(bytes.len()) == len.checked_mul(size_of::<T>()));
    if T::LAYOUT.restricted {
        mend(T::LAYOUT, bytes);
    }
    // SAFETY: the alignment, the length and the tags were just checked.
    unsafe { slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), len) }
}

/// `len` values whose bytes are zero, or the first variant where zero is none.
pub(crate) fn zeroed<T: Datatype>(len: usize) -> Result<Vec<T>> {
    let too_large = || error!(Argument, "no memory for {len} elements of {}", type_name::<T>());
    let layout = alloc::Layout::array::<T>(len).map_err(|_| too_large())?;
    // SAFETY: the allocator is asked only for a size above zero, and with the layout that a `Vec`
    // of this capacity has. Zeroed bytes are values once they are mended.
    unsafe {
        let start = match layout.size() {
            0 => ptr::dangling_mut::<T>(),
            _ => alloc::alloc_zeroed(layout).cast(),
        };
        if start.is_null() {
            return Err(too_large());
        }
        mend(T::LAYOUT, slice::from_raw_parts_mut(start.cast(), layout.size()));
        Ok(Vec::from_raw_parts(start, len, len))
    }
}

/// Gives `values` the length `len`, for a call that is about to overwrite them all.
pub(crate) fn resize<T: Datatype>(values: &mut Vec<T>, len: usize) -> Result<()> {
    match values.first() {
        _ if len > values.capacity() => *values = zeroed(len)?,
        Some(&any) => values.resize(len, any),
        None if len > 0 => values.resize(len, blank()),
        None => {}
    }
    Ok(())
}

/// Replaces `values` by `len` new ones. `write` must set every byte of them, or fail.
#[inline(always)]
pub(crate) fn refill<T: Datatype>(
    values: &mut Vec<T>,
    len: usize,
    write: impl FnOnce(&mut [Byte]) -> Result<()>,
) -> Result<()> {
    values.clear();
    values.reserve_exact(len);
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
    // SAFETY: these are the value's own bytes, and zeroed bytes are a value once they are mended.
    unsafe {
        mend(T::LAYOUT, slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<T>()));
        value.assume_init()
    }
}

/// Whether `bytes` hold only valid values of `T`.
#[inline(always)]
pub(crate) fn is_valid<T: Datatype>(bytes: &[Byte]) -> bool {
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
fn mend(layout: &Layout, bytes: &mut [Byte]) -> bool {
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
fn invalid<T>() -> Error {
    error!(Data, "received bytes that are not a valid {}", type_name::<T>())
}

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
    #[inline]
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
/// Invalid operands never reach `f`. They are left in `out`, where [`overwrite`] reports them.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn zip<T: Datatype>(out: &mut [Byte], inputs: Inputs<'_>, f: impl Fn(T, T) -> T) {
    let (first, second) = match inputs {
        Inputs::Left(other) | Inputs::Right(other) => (other, None),
        Inputs::Both(left, right) => (left, Some(right)),
    };
    assert!(first.len() == out.len() && second.is_none_or(|right| right.len() == out.len()));
    match second {
        _ if !is_valid::<T>(first) => return out.copy_from_slice(first),
        Some(right) if !is_valid::<T>(right) => return out.copy_from_slice(right),
        None if !is_valid::<T>(out) => return,
        _ => {}
    }
    let len = out.len().checked_div(size_of::<T>()).unwrap_or(0);
    let out = out.as_mut_ptr().cast::<T>();
    // SAFETY: all three spans hold `len` values, and those that are read are valid.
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
    match (is_valid::<T>(left), is_valid::<T>(right)) {
        (false, _) => return right.copy_from_slice(left),
        (_, false) => return left.copy_from_slice(right),
        _ => {}
    }
    let len = left.len().checked_div(size_of::<T>()).unwrap_or(0);
    let (left, right) = (left.as_mut_ptr().cast::<T>(), right.as_mut_ptr().cast::<T>());
    for i in 0..len {
        // SAFETY: both spans hold `len` valid values, and are borrowed uniquely.
        unsafe {
            let result = f(left.add(i).read_unaligned(), right.add(i).read_unaligned());
            left.add(i).write_unaligned(result);
            right.add(i).write_unaligned(result);
        }
    }
}

/// The value in `bytes`, which need not be aligned.
#[inline(always)]
pub(crate) fn read<T: Datatype>(bytes: &[Byte]) -> Result<T> {
    if bytes.len() != size_of::<T>() || !is_valid::<T>(bytes) {
        return Err(invalid::<T>());
    }
    // SAFETY: the length and the tags were just checked.
    Ok(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

/// A `Vec` of any datatype, seen as bytes. Its memory stays where it is when it moves.
pub(crate) struct Owned {
    start: *mut Byte,
    len: usize,
    capacity: usize,
    size: usize,
    element: TypeId,
    free: unsafe fn(&mut Self),
}

impl Owned {
    #[inline]
    pub(crate) fn new<T: Datatype>(values: Vec<T>) -> Self {
        let mut values = ManuallyDrop::new(values);
        Self {
            start: values.as_mut_ptr().cast(),
            len: values.len(),
            capacity: values.capacity(),
            size: size_of_val(values.as_slice()),
            element: TypeId::of::<T>(),
            free: |own| {
                // SAFETY: only `drop` calls this, with the parts of this `Vec`. No element is read.

                drop(unsafe { Vec::<T>::from_raw_parts(own.start.cast(), 0, own.capacity) })
            },
        }
    }

    #[inline]
    pub(crate) fn bytes(&mut self) -> &mut [Byte] {
        // SAFETY: these are the `Vec`'s elements, which `self` owns.
        unsafe { slice::from_raw_parts_mut(self.start, self.size) }
    }

    /// The start and the size, without a borrow of memory that MPI may be using.
    #[inline]
    pub(crate) fn span(&self) -> (*mut Byte, usize) {
        (self.start, self.size)
    }

    /// The `Vec` again, and an error beside it if invalid tags had to be replaced.
    #[inline]
    pub(crate) fn into_vec<T: Datatype>(mut self) -> (Vec<T>, Result<()>) {
        assert_eq!(self.element, TypeId::of::<T>());
        let valid = !T::LAYOUT.restricted || mend(T::LAYOUT, self.bytes());
        let own = ManuallyDrop::new(self);
        // SAFETY: these are the parts of a `Vec<T>`, and its elements are valid.
        let values = unsafe { Vec::from_raw_parts(own.start.cast(), own.len, own.capacity) };
        (values, if valid { Ok(()) } else { Err(invalid::<T>()) })
    }
}

impl Default for Owned {
    #[inline]
    fn default() -> Self {
        Self::new(Vec::<u8>::new())
    }
}

impl Drop for Owned {
    #[inline]
    fn drop(&mut self) {
        if self.capacity > 0 {
            // SAFETY: `free` was made for this `Vec`, which is not used again.
            unsafe { (self.free)(self) }
        }
    }
}
