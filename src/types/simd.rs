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
/// Zen 5 has no such fault, and there that instruction is the fastest way for a long copy.
#[inline]
pub(crate) fn copy<T: Copy>(to: &mut [T], from: &[T]) {
    if size_of_val(from) == 8 {
        // One number is common, and with a known length it needs no call.
        to.copy_from_slice(&from[..8 / size_of::<T>().max(1)]);
    } else if size_of_val(from) <= 128 {
        to.copy_from_slice(from);
    } else {
        copy_lines(to, from);
    }
}

/// As [`copy`], from lines that no other rank reads, and puts `blank` into each of them.
///
/// A line that has been changed moves on to its next writer faster than one that was only read: on
/// AMD Zen 4 data that goes one way then takes a third of the time, and a sixth between two caches.
#[inline]
pub(crate) fn drain<T: Copy>(to: &mut [T], from: &mut [T], blank: T) {
    if size_of_val(from) <= 64 {
        return copy(to, from);
    }
    assert_eq!(to.len(), from.len());
    let (to, to_rest) = to.as_chunks_mut::<64>();
    let (from, from_rest) = from.as_chunks_mut::<64>();
    claim_start(from);
    vectorised(
        #[inline(always)]
        || {
            for at in 0..to.len().min(from.len()) {
                prefetch_for_write(&from[(at + AHEAD).min(from.len() - 1)]);
                to[at] = from[at];
                from[at][0] = blank;
            }
        },
    );
    to_rest.copy_from_slice(from_rest);
}

#[cfg(target_arch = "x86_64")]
static IS_ZEN_5: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
    #[allow(unused_unsafe, reason = "newer compilers take it as safe")]
    // SAFETY: every x86-64 has this instruction and this leaf.
    let version = unsafe { std::arch::x86_64::__cpuid(1) }.eax;
    let family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
    family == 0x1a
});

#[cfg(target_arch = "x86_64")]
fn rep_movsb<T: Copy>(to: &mut [T], from: &[T]) {
    assert_eq!(to.len(), from.len());
    // SAFETY: it copies so many bytes forwards, which both slices have, and they cannot overlap.
    unsafe {
        std::arch::asm!(
            "rep movsb",
            inout("rcx") size_of_val(from) => _,
            inout("rsi") from.as_ptr() => _,
            inout("rdi") to.as_mut_ptr() => _,
            options(nostack, preserves_flags),
        );
    }
}

fn copy_lines<T: Copy>(to: &mut [T], from: &[T]) {
    // Debug builds take the other way, whose accesses AddressSanitizer can see.
    #[cfg(target_arch = "x86_64")]
    if !cfg!(debug_assertions) && size_of_val(from) >= 2 << 10 && *IS_ZEN_5 {
        return rep_movsb(to, from);
    }
    assert_eq!(to.len(), from.len());
    let ((to, to_rest), (from, from_rest)) = (to.as_chunks_mut::<64>(), from.as_chunks::<64>());
    claim_start(to);
    vectorised(
        #[inline(always)]
        || {
            for at in 0..to.len().min(from.len()) {
                // Never past the end: another core may be using those lines.
                prefetch_for_write(&to[(at + AHEAD).min(to.len() - 1)]);
                to[at] = from[at];
            }
        },
    );
    to_rest.copy_from_slice(from_rest);
}

/// Starts to fetch the next row of a strided copy, which the processor does not foresee.
#[inline]
pub(super) fn prefetch_row<T>(from: *const T, to: *const T, len: usize) {
    claim_lines(to, len);
    (0..AHEAD.min(len / 64)).for_each(|line| prefetch_for_read(from.wrapping_byte_add(64 * line)));
}

/// Starts to fetch the first lines of `span` all at once, to be read now and written later.
#[inline]
pub(crate) fn claim_start<T>(span: &[T]) {
    claim_lines(span.as_ptr(), size_of_val(span));
}

/// The same for `len` bytes that this rank may not touch yet.
#[inline]
pub(crate) fn claim_lines<T>(start: *const T, len: usize) {
    (0..AHEAD.min(len / 64))
        .for_each(|line| prefetch_for_write(start.wrapping_byte_add(64 * line)));
}

/// Starts to fetch a cache line for writing.
#[inline]
fn prefetch_for_write<T>(line: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing that a program can see, and every x86-64 accepts this one.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) line, options(readonly, nostack, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = line;
}

/// Lets `work` set `to` from `from` in pieces of whole elements of `size` bytes, and fetches ahead of it.
/// The processor's own prefetches stop at the end of each page.
pub(crate) fn fetching_ahead<T>(
    to: &mut [T],
    from: &[T],
    size: usize,
    work: impl Fn(&mut [T], &[T]),
) {
    // More at once would stall the processor.
    const LINES: usize = 8;
    const DISTANCE: usize = 4 * 64 * LINES;
    if from.len() <= DISTANCE {
        return work(to, from);
    }
    let step = (64 * LINES / size).max(1) * size;
    for start in (0..from.len()).step_by(step) {
        let (end, ahead) = (from.len().min(start + step), from.len().min(start + DISTANCE));
        prefetch_row(
            from[ahead..].as_ptr(),
            to[ahead..].as_ptr(),
            (from.len() - ahead).min(64 * LINES),
        );
        work(&mut to[start..end], &from[start..end]);
    }
}

#[inline]
pub(crate) fn prefetch_for_read<T>(line: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as for `prefetch_for_write`.
    unsafe {
        std::arch::asm!("prefetcht0 [{}]", in(reg) line, options(readonly, nostack, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = line;
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    #[test]
    fn both_long_copies_move_their_elements_and_no_others() {
        let from = Vec::from_iter(1..=3000_u16);
        for copy in [super::rep_movsb, super::copy_lines] {
            for (start, len) in [(0, 1023), (1, 1024), (7, 1025), (33, 2900)] {
                let (mut to, mut expected) = (vec![0; 3000], vec![0; 3000]);
                copy(&mut to[start + 2..][..len], &from[start..][..len]);
                expected[start + 2..][..len].copy_from_slice(&from[start..][..len]);
                assert_eq!(to, expected);
            }
        }
    }
}
