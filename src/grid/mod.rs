//! Ranks arranged in a grid.

mod both;
mod shape;
mod topology;

pub use topology::Grid;
