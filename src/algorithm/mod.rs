//! The one place that picks how the bytes of a blocking collective move.
//!
//! Short data travels in the exchange that compares the calls. Long data goes through the stages of
//! a host, or once the ranks have agreed, through its mailboxes or MPI. Every choice here, the form of an MPI call
//! included, depends only on values that all ranks share.

mod announce;
mod compressed;
mod cyclic;
mod flat;
mod moves;
mod pairs;
mod prefix;
mod ragged;
mod records;
mod reduce;
mod ring;
mod slots;
mod spans;
mod sparse;

pub(crate) use announce::Announcement;
pub(crate) use pairs::cut;
