//! Halo exchange: each rank copies the edges of its neighbours' blocks into its ghost cells.

#[cfg(feature = "ndarray")]
mod array;
mod exchange;
mod face;
mod fields;
mod options;

#[cfg(feature = "ndarray")]
pub use array::HaloPlan;
pub use fields::HaloFields;
pub use options::Halo;
