//! The types and buffers that can travel, and their bytes.

#[cfg(feature = "ndarray")]
pub(crate) mod array;
pub(crate) mod buffer;
pub(crate) mod bytes;
pub(crate) mod datatype;
pub(crate) mod pieces;
pub(crate) mod ragged;
pub(crate) mod scratch;
pub(crate) mod text;
