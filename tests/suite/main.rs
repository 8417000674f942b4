//! Right results: every call against a serial model, on every path, in real launches.

mod common;

mod arithmetic;
#[cfg(feature = "ndarray")]
mod arrays;
mod batch;
mod counted;
mod datatype;
mod distributed;
mod exact;
mod ghosts;
mod grid;
#[cfg(feature = "ndarray")]
mod halo;
mod halo_fields;
mod interleaved;
mod known_faults;
mod message;
mod moves;
mod neighbors;
mod nonblocking;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "serde")]
mod objects;
mod one_sided;
#[cfg(feature = "ndarray")]
mod plans;
#[cfg(feature = "bytemuck")]
mod pod;
mod recipes;
mod reduce;
mod scan;
mod scope;
mod sparse;
mod split;
mod transpose;
mod wire;
