//! What every level uses: errors, fingerprints, lists of ranks, and code that depends on the processor.

mod error;
mod hash;
mod runs;
mod simd;

pub use error::{Error, ErrorKind, Result};
pub(crate) use error::{error, require};
pub(crate) use hash::{Name, mix, name};
pub(crate) use runs::Runs;
pub(crate) use simd::{
    claim_lines, claim_start, copy, copy_rows, drain, fetching_ahead, vectorised,
};
