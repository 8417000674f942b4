//! Plans: channels between pairs of ranks that are matched once, and then used many times.
//!
//! To a rank of the same host a channel is two slots in the segment. To any other rank, or when the
//! segment is full, it is an MPI message in each direction.
#![allow(unsafe_code)]

#[cfg_attr(
    not(feature = "ndarray"),
    allow(dead_code, reason = "only halos have their own channels")
)]
mod channels;
#[cfg_attr(not(feature = "ndarray"), allow(dead_code, reason = "as above"))]
mod run;
mod setup;

#[cfg(feature = "ndarray")]
pub(crate) use channels::{Channels, Packer};
use setup::Neighbour;
