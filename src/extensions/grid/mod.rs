//! Ranks arranged in a grid.

mod both;
mod halo;
mod shape;
mod topology;
mod transpose;

#[cfg(feature = "ndarray")]
pub use halo::HaloPlan;
pub use halo::{Halo, HaloFields};
pub use topology::Grid;
pub use transpose::Transpose;
