//! Collectives among the ranks of one host, through shared memory.
//!
//! All communicators share one window. That works because ranks make blocking collectives one at a
//! time, and any two of them make the calls that they have in common in the same order.

mod fold;
mod geometry;
mod group;
mod meet;
mod memory;
mod rounds;
mod spread;
#[cfg(test)]
mod tests;
mod window;

pub(crate) use geometry::Geometry;
pub(crate) use group::Group;
pub(crate) use meet::{Discord, Idle, Node, Party};
