//! Halo exchange: each rank copies the edges of its neighbours' blocks into its ghost cells.

mod check;
mod face;
mod options;
mod plan;

pub use options::Halo;
pub use plan::HaloPlan;
