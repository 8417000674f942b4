//! Values as bytes and back. Everything that moves data works on [`Byte`]s.
//!
//! Three rules keep that sound, and all of the crate must follow them:
//!
//! 1. A `Byte` may be padding, so it is copied but never inspected, except where a layout puts a `bool`
//!    or an enum.
//! 2. Bytes become values only after that inspection.
//! 3. Bytes are read as a type only where values of that type have been copied, or MPI has written.
//!    New scratch holds no values yet.
#![allow(unsafe_code)]

mod byte;
mod owned;
mod tags;
mod values;
mod zip;

pub use byte::Byte;
pub(crate) use byte::{of, of_one};
pub(crate) use owned::Owned;
#[cfg(feature = "npy")]
pub(crate) use tags::{all_valid, low_bytes};
pub(crate) use tags::{make_valid, repair};
pub(crate) use values::{
    append, as_numbers, as_values, blank, collect, extend, no_memory, of_numbers, overwrite, read,
    room, zeroed,
};
pub use zip::Inputs;
pub(crate) use zip::{zip, zip_both};
