//! What every level uses: errors, the types and buffers that can travel, their bytes, and distributions.

pub(crate) mod binomial;
mod buffer;
pub(crate) mod bytes;
pub(crate) mod counts;
pub(crate) mod datatype;
mod distribution;
mod element;
mod elements;
mod error;
mod hash;
mod output;
mod pieces;
mod ragged;
mod runs;
mod scratch;
mod simd;
mod strided;
pub(crate) mod text;

pub(crate) use buffer::Room;
pub use buffer::{Buffer, BufferMut};
pub(crate) use bytes::{Byte, Inputs, Owned};
pub use datatype::Datatype;
pub(crate) use datatype::layout::{Layout, Scalar, Shape};
#[cfg(feature = "bytemuck")]
pub use datatype::{AsNumbers, AsPod};
pub use distribution::Distribution;
pub(crate) use distribution::{Blocks, Cyclic, Scheme};
pub(crate) use element::Element;
pub(crate) use elements::{Edit, Elements, ElementsMut, Packed};
pub use error::{Error, ErrorKind, Result};
pub(crate) use error::{error, require};
pub(crate) use hash::{Name, mix, name};
pub(crate) use output::{Demands, Destination, Output, Writer};
pub(crate) use pieces::{PIECE, nth, pieces};
pub use ragged::Ragged;
pub(crate) use runs::Runs;
pub(crate) use scratch::{Scratch, Spare};
pub(crate) use simd::{
    claim_lines, claim_start, copy, drain, fetching_ahead, prefetch_for_read, vectorised,
};
pub(crate) use strided::{Axis, Offsets, Part, Strided};
pub(crate) use text::Text;
