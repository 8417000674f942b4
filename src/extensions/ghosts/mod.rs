//! Copies of other ranks' elements, by global index.

mod links;
mod plan;

pub use plan::Ghosts;
