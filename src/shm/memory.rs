//! Access to the shared segment. Tests put a model in its place.

use std::cell::Cell;
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::sys::Mapping;
use crate::types::{Byte, claim_lines};

/// Bytes that start as zero, addressed from the start of the segment.
pub(crate) trait Memory {
    /// # Safety
    ///
    /// No rank may `read` or `write` these words meanwhile. Each is loaded atomically, but not all
    /// at once.
    unsafe fn load(&self, at: usize, words: &mut [u64], order: Ordering);

    /// # Safety
    ///
    /// As for `load`.
    unsafe fn store(&self, at: usize, words: &[u64], order: Ordering);

    /// Says that this rank is about to write the span, without touching it.
    fn prefetch(&self, _at: usize, _len: usize) {}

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

/// The real segment. Its owner lives for ever, so it is unmapped by a call and not by a drop.
pub(crate) struct SharedSegment {
    start: *mut u8,
    len: usize,
    mapping: Cell<Option<Mapping>>,
}

impl SharedSegment {
    pub(crate) fn new(mapping: Mapping, len: usize) -> Self {
        Self { start: mapping.at(0, len), len, mapping: Cell::new(Some(mapping)) }
    }

    /// # Safety
    ///
    /// The segment must not be used afterwards.
    pub(crate) unsafe fn unmap(&self) {
        self.mapping.take();
    }
}

#[inline]
fn locate(segment: &SharedSegment, at: usize, len: usize) -> *mut Byte {
    let SharedSegment { start, len: size, .. } = *segment;
    assert!(at <= size && len <= size - at);
    start.wrapping_add(at).cast()
}

/// # Safety
///
/// The words must only be used atomically.
#[inline]
unsafe fn atomics(segment: &SharedSegment, at: usize, count: usize) -> &[AtomicU64] {
    assert!(at.is_multiple_of(8));
    // SAFETY: they are aligned, and lie in the segment.
    unsafe { slice::from_raw_parts(locate(segment, at, 8 * count).cast(), count) }
}

impl Memory for SharedSegment {
    #[inline]
    unsafe fn load(&self, at: usize, words: &mut [u64], order: Ordering) {
        // SAFETY: the caller vouches for that.
        let shared = unsafe { atomics(self, at, words.len()) };
        (0..words.len()).for_each(|index| words[index] = shared[index].load(order));
    }

    #[inline]
    unsafe fn store(&self, at: usize, words: &[u64], order: Ordering) {
        // SAFETY: as for `load`.
        let shared = unsafe { atomics(self, at, words.len()) };
        (0..words.len()).for_each(|index| shared[index].store(words[index], order));
    }

    #[inline]
    fn prefetch(&self, at: usize, len: usize) {
        claim_lines(locate(self, at, len), len);
    }

    unsafe fn claim(&self, at: usize, value: u64) -> bool {
        // SAFETY: as for `load`.
        let shared = unsafe { atomics(self, at, 1) };
        shared[0].compare_exchange(0, value, Ordering::AcqRel, Ordering::Acquire).is_ok()
    }

    #[inline(always)]
    unsafe fn read(&self, at: usize, len: usize, work: impl FnOnce(&[Byte])) {
        // SAFETY: the span lies in the segment, and no rank writes it now.
        work(unsafe { slice::from_raw_parts(locate(self, at, len), len) });
    }

    #[inline(always)]
    unsafe fn write(&self, at: usize, len: usize, work: impl FnOnce(&mut [Byte])) {
        // SAFETY: the span lies in the segment, and no other rank touches it now.
        work(unsafe { slice::from_raw_parts_mut(locate(self, at, len), len) });
    }
}
