//! What depends on the processor: vector instructions, picked at run time, and prefetches.
#![allow(unsafe_code)]

/// The cache lines that are fetched ahead of their use.
const AHEAD: usize = 16;

/// Runs `work` compiled for AVX2 where the processor has it.
///
/// Only inlined code is compiled that way, so mark `work` and its hot callees `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn wide<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has both features.
        return unsafe { wide(work) };
    }
    work()
}

/// Copies to or from memory that is probably in another core's cache.
///
/// It prefetches the target's cache lines. It also avoids the `rep movsb` in `memcpy`, which
/// on AMD Zen 3 is ten times slower when the target lies a few bytes behind the source's place in
/// its page (sourceware bug 30994), as happens between a large `Vec` and the shared segment.
#[inline]
pub(crate) fn copy<T: Copy>(to: &mut [T], from: &[T]) {
    if size_of_val(from) <= 128 {
        to.copy_from_slice(from);
    } else {
        copy_lines::<T, false>(to, from);
    }
}

/// As [`copy`], from lines that this rank is going to write next.
#[inline]
pub(crate) fn copy_claiming<T: Copy>(to: &mut [T], from: &[T]) {
    if size_of_val(from) <= 64 {
        to.copy_from_slice(from);
    } else {
        copy_lines::<T, true>(to, from);
    }
}

/// As [`copy`], for data that goes one way. `rep movsb` replaces whole lines without fetching them,
/// so this takes `memcpy` where its fault does not apply.
#[inline]
pub(crate) fn overwrite<T: Copy>(to: &mut [T], from: &[T]) {
    let behind = to.as_ptr().addr().wrapping_sub(from.as_ptr().addr()) % 4096;
    if size_of_val(from) < 4096 || (1..64).contains(&behind) {
        copy(to, from);
    } else {
        to.copy_from_slice(from);
    }
}

/// Prefetches the lines of the source if it is to `CLAIM` them, and otherwise those of the target.
fn copy_lines<T: Copy, const CLAIM: bool>(to: &mut [T], from: &[T]) {
    assert_eq!(to.len(), from.len());
    let ((to, to_rest), (from, from_rest)) = (to.as_chunks_mut::<64>(), from.as_chunks::<64>());
    if CLAIM { from } else { &*to }.iter().take(AHEAD).for_each(prefetch_for_write);
    vectorised(
        #[inline(always)]
        || {
            for at in 0..to.len().min(from.len()) {
                // Never past the end: another core may be using those lines.
                let ahead = (at + AHEAD).min(to.len().min(from.len()) - 1);
                prefetch_for_write(if CLAIM { &from[ahead] } else { &to[ahead] });
                to[at] = from[at];
            }
        },
    );
    to_rest.copy_from_slice(from_rest);
}

/// Starts to fetch the first lines of `span` all at once, to be read now and written later.
#[inline]
pub(crate) fn claim_start<T>(span: &[T]) {
    span.as_chunks::<64>().0.iter().take(AHEAD).for_each(prefetch_for_write);
}

/// Starts to fetch a cache line for writing.
#[inline(always)]
fn prefetch_for_write<T>(line: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing that a program can see, and every x86-64 accepts this one.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) line, options(readonly, nostack, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = line;
}
