//! Collectives among the ranks of one host, through shared memory.
//!
//! All communicators share one window. That works because ranks make blocking collectives one at a
//! time, and any two of them make the calls that they have in common in the same order.

mod geometry;
mod host_ranks;
mod meet;
mod memory;
mod moves;
mod reduce;
mod rounds;
#[cfg(test)]
mod tests;
mod window;

pub(crate) use geometry::Geometry;
pub(crate) use host_ranks::HostRanks;
pub(crate) use meet::{Idle, Mismatch, Node, ShmCall};
