//! What is built on the public calls.

pub(crate) mod ghosts;
pub(crate) mod grid;
mod migrate;
mod plan;
