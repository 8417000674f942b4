//! What is built on the core's public calls and on `extend`. Those that need more are named in
//! docs/architecture.md.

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
pub(crate) mod testing;
