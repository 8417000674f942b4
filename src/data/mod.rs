//! The types and buffers that can travel, and their bytes.

#[cfg(feature = "ndarray")]
pub(crate) mod array;
pub(crate) mod buffer;
pub(crate) mod bytes;
pub(crate) mod counts;
pub(crate) mod datatype;
mod pieces;
mod ragged;
mod scratch;
pub(crate) mod text;

pub use buffer::{Buffer, BufferMut, Elements};
pub(crate) use bytes::{Byte, Inputs, Owned};
#[cfg(feature = "bytemuck")]
pub use datatype::AsPod;
pub use datatype::Datatype;
pub(crate) use datatype::layout::{Layout, Scalar, Shape};
pub(crate) use pieces::{fitting, in_bytes, nth, pieces, pieces_of};
pub use ragged::Ragged;
pub(crate) use scratch::{PIECE, Scratch};
pub(crate) use text::Text;
