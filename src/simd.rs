//! Picks the vector instructions at run time, so that a portable build gets them.
#![allow(unsafe_code)]

/// Runs `work` compiled for AVX2 where the processor has it. Mark `work` `#[inline(always)]`.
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
