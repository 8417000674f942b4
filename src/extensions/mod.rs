//! What is built on the core's public calls and on `extend`. Those that need more are named in
//! docs/architecture.md.

// The reference shows the calls of `Comm` in this order.
pub(crate) mod grid;

mod distributed;

pub(crate) mod neighbors;

pub(crate) mod ghosts;

mod migrate;

mod exact;

#[cfg(feature = "serde")]
mod objects;

#[cfg(feature = "npy")]
pub(crate) mod files;

pub(crate) mod one_sided;

pub(crate) mod testing;
