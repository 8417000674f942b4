//! Halo exchange: each rank copies the edges of its neighbours' blocks into the rim of its array.

mod check;
mod face;
mod options;
mod plan;

pub use options::Halo;
pub use plan::HaloPlan;
