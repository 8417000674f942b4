//! Access to the shared segment. Tests put a model in its place.

use std::slice;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::data::Byte;
use crate::sys::SharedSegment;

/// Bytes that start as zero, addressed from the start of the segment.
pub(crate) trait Memory {
    /// # Safety
    ///
    /// No rank may `read` or `write` this word.
    unsafe fn load(&self, at: usize, order: Ordering) -> u64;

    /// # Safety
    ///
    /// As for `load`.
    unsafe fn store(&self, at: usize, value: u64, order: Ordering);

    /// # Safety
    ///
    /// Every write of the span must happen before this call, or after it.
    unsafe fn read(&self, at: usize, len: usize, work: impl FnOnce(&[Byte]));

    /// # Safety
    ///
    /// Every other use of the span must happen before this call, or after it.
    unsafe fn write(&self, at: usize, len: usize, work: impl FnOnce(&mut [Byte]));
}

/// The segment is mapped until MPI ends, and no call gets this far after that.
#[inline]
fn locate(segment: &SharedSegment, at: usize, len: usize) -> *mut Byte {
    let (start, size) = segment.span();
    assert!(at <= size && len <= size - at);
    start.wrapping_add(at).cast()
}

impl Memory for SharedSegment {
    #[inline]
    unsafe fn load(&self, at: usize, order: Ordering) -> u64 {
        assert!(at.is_multiple_of(8));
        // SAFETY: the word is aligned, lies in the segment, and is only used atomically.
        unsafe { AtomicU64::from_ptr(locate(self, at, 8).cast()) }.load(order)
    }

    #[inline]
    unsafe fn store(&self, at: usize, value: u64, order: Ordering) {
        assert!(at.is_multiple_of(8));
        // SAFETY: as for `load`.
        unsafe { AtomicU64::from_ptr(locate(self, at, 8).cast()) }.store(value, order);
    }

    #[inline]
    unsafe fn read(&self, at: usize, len: usize, work: impl FnOnce(&[Byte])) {
        // SAFETY: the span lies in the segment, and no rank writes it now.
        work(unsafe { slice::from_raw_parts(locate(self, at, len), len) });
    }

    #[inline]
    unsafe fn write(&self, at: usize, len: usize, work: impl FnOnce(&mut [Byte])) {
        // SAFETY: the span lies in the segment, and no other rank touches it now.
        work(unsafe { slice::from_raw_parts_mut(locate(self, at, len), len) });
    }
}
