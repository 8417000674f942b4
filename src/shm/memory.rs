//! Access to the shared segment. Tests put a model in its place.

use std::slice;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::sys::Mapping;
use crate::types::{Byte, claim_lines, prefetch_for_read};

/// Bytes that start as zero, addressed from the start of the segment.
pub(crate) trait Memory {
    /// # Safety
    ///
    /// No rank may `read` or `write` these words meanwhile. Each is loaded atomically, but not all
    /// at once.
    unsafe fn load<const N: usize>(&self, at: usize, order: Ordering) -> [u64; N];

    /// # Safety
    ///
    /// As for `load`.
    unsafe fn store<const N: usize>(&self, at: usize, words: [u64; N], order: Ordering);

    /// Says that this rank is about to write the span, without touching it.
    fn prefetch(&self, _at: usize, _len: usize) {}

    /// Says that this rank is about to read the line, without touching it.
    fn watch(&self, _at: usize) {}

    /// Sets the word to `value` and returns true, if it is zero.
    ///
    /// # Safety
    ///
    /// As for `load`.
    unsafe fn claim(&self, at: usize, value: u64) -> bool;

    /// # Safety
    ///
    /// Every write of the span must happen before this call, or after it.
    unsafe fn read(&self, at: usize, len: usize, work: impl FnOnce(&[Byte]));

    /// # Safety
    ///
    /// Every other use of the span must happen before this call, or after it.
    unsafe fn write(&self, at: usize, len: usize, work: impl FnOnce(&mut [Byte]));
}

/// The real segment.
pub(crate) struct SharedSegment(pub(crate) Mapping);

impl SharedSegment {
    #[inline]
    fn locate(&self, at: usize, len: usize) -> *mut Byte {
        self.0.at(at, len).cast()
    }

    /// # Safety
    ///
    /// The words must only be used atomically.
    #[inline]
    unsafe fn atomics<const N: usize>(&self, at: usize) -> &[AtomicU64; N] {
        assert!(at.is_multiple_of(8));
        // SAFETY: they are aligned, and lie in the segment.
        unsafe { &*self.locate(at, 8 * N).cast() }
    }
}

impl Memory for SharedSegment {
    #[inline]
    unsafe fn load<const N: usize>(&self, at: usize, order: Ordering) -> [u64; N] {
        // SAFETY: the caller vouches that they are only used atomically.
        let shared = unsafe { self.atomics::<N>(at) };
        std::array::from_fn(|index| shared[index].load(order))
    }

    #[inline]
    unsafe fn store<const N: usize>(&self, at: usize, words: [u64; N], order: Ordering) {
        // SAFETY: as for `load`.
        for (shared, &word) in unsafe { self.atomics::<N>(at) }.iter().zip(&words) {
            shared.store(word, order);
        }
    }

    #[inline]
    fn prefetch(&self, at: usize, len: usize) {
        claim_lines(self.locate(at, len), len);
    }

    #[inline]
    fn watch(&self, at: usize) {
        prefetch_for_read(self.locate(at, 1));
    }

    unsafe fn claim(&self, at: usize, value: u64) -> bool {
        // SAFETY: as for `load`.
        let [shared] = unsafe { self.atomics(at) };
        shared.compare_exchange(0, value, Ordering::AcqRel, Ordering::Acquire).is_ok()
    }

    #[inline]
    unsafe fn read(&self, at: usize, len: usize, work: impl FnOnce(&[Byte])) {
        // SAFETY: the span lies in the segment, and no rank writes it now.
        work(unsafe { slice::from_raw_parts(self.locate(at, len), len) });
    }

    #[inline(always)]
    unsafe fn write(&self, at: usize, len: usize, work: impl FnOnce(&mut [Byte])) {
        // SAFETY: the span lies in the segment, and no other rank touches it now.
        work(unsafe { slice::from_raw_parts_mut(self.locate(at, len), len) });
    }
}
