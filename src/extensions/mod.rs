//! What is built on the core's calls.

mod distributed;
mod exact;
#[cfg(feature = "npy")]
mod files;
pub(crate) mod ghosts;
pub(crate) mod grid;
mod migrate;
#[cfg(feature = "serde")]
mod objects;
pub(crate) mod one_sided;
mod plan;
pub(crate) mod testing;
