//! The only code that touches the shared window.
#![allow(unsafe_code)]

use std::slice;
use std::sync::atomic::{AtomicU64, Ordering};

use super::memory::Memory;
use crate::data::bytes::Byte;
use crate::sys::SharedSegment;

#[inline(always)]
fn locate(window: &SharedSegment, at: usize, len: usize) -> *mut Byte {
    let (start, size) = window.span();
    assert!(at <= size && len <= size - at);
    start.wrapping_add(at).cast()
}

#[inline(always)]
fn word(window: &SharedSegment, at: usize) -> &AtomicU64 {
    assert!(at.is_multiple_of(8));
    // SAFETY: the word is aligned, lies in the window, and is only ever used atomically. No call
    // gets this far once MPI has ended and unmapped it.
    unsafe { AtomicU64::from_ptr(locate(window, at, 8).cast()) }
}

impl Memory for SharedSegment {
    #[inline(always)]
    fn load(&self, at: usize, order: Ordering) -> u64 {
        word(self, at).load(order)
    }

    #[inline(always)]
    fn store(&self, at: usize, value: u64, order: Ordering) {
        word(self, at).store(value, order);
    }

    #[inline(always)]
    fn read(&self, at: usize, len: usize, work: impl FnOnce(&[Byte])) {
        // SAFETY: the span lies in the window, and by the protocol no rank writes it now.
        work(unsafe { slice::from_raw_parts(locate(self, at, len), len) });
    }

    #[inline(always)]
    fn write(&self, at: usize, len: usize, work: impl FnOnce(&mut [Byte])) {
        // SAFETY: the span lies in the window, and by the protocol no other rank touches it now.
        work(unsafe { slice::from_raw_parts_mut(locate(self, at, len), len) });
    }
}
