//! Ranks arranged in a grid.

mod both;
#[cfg(feature = "ndarray")]
mod halo;
mod shape;
mod topology;

#[cfg(feature = "ndarray")]
pub use halo::{Halo, HaloPlan};
pub use topology::Grid;
