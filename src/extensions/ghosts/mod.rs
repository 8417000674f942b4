//! Copies of other ranks' elements, by global index.

mod indices;
mod links;
mod plan;

pub use plan::Ghosts;
