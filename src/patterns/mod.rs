//! What is built on the public calls.

pub(crate) mod ghosts;
pub(crate) mod grid;
mod migrate;
#[cfg(feature = "npy")]
mod npy;
mod plan;
