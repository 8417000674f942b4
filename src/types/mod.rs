//! What every level uses: errors, the types and buffers that can travel, their bytes, and distributions.

#[cfg(feature = "ndarray")]
pub(crate) mod array;
pub(crate) mod buffer;
pub(crate) mod bytes;
pub(crate) mod counts;
pub(crate) mod datatype;
mod distribution;
mod error;
mod hash;
mod pieces;
mod ragged;
mod runs;
mod scratch;
mod simd;
pub(crate) mod text;

pub use buffer::{Buffer, BufferMut, Elements};
pub(crate) use bytes::{Byte, Inputs, Owned};
#[cfg(feature = "bytemuck")]
pub use datatype::AsPod;
pub use datatype::Datatype;
pub(crate) use datatype::layout::{Layout, Scalar, Shape};
pub use distribution::Distribution;
pub(crate) use distribution::{Blocks, Cyclic, Scheme, StridedRun};
pub use error::{Error, ErrorKind, Result};
pub(crate) use error::{error, require};
pub(crate) use hash::{Name, mix, name};
pub(crate) use pieces::{fitting, in_bytes, nth, pieces, pieces_of};
pub use ragged::Ragged;
pub(crate) use runs::Runs;
pub(crate) use scratch::{PIECE, Scratch};
pub(crate) use simd::{
    claim_lines, claim_start, copy, copy_rows, drain, fetching_ahead, vectorised,
};
pub(crate) use text::Text;
