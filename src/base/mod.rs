//! What every level uses: errors, fingerprints, and code that depends on the processor.

pub(crate) mod error;
pub(crate) mod hash;
pub(crate) mod simd;
