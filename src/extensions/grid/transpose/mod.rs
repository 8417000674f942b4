//! Moves an array of 2 or 3 axes between slabs or pencils.

mod plan;
mod region;

pub use plan::Transpose;
