//! The exchange with which every collective opens, over any link.
//!
//! Ranks pass a header and a short payload along one schedule. At its end all know whether their
//! calls match, and a short call has its result.

mod call_groups;
mod comparison;
mod machine;
mod schedule;
mod signature;
#[cfg(test)]
mod tests;
mod workspace;

pub(crate) use call_groups::{CallGroup, CallGroups, Sample};
pub(crate) use comparison::CallComparison;
pub(crate) use machine::{Exchange, Link, Payload};
pub(crate) use schedule::{Radix, Role, Step, recursive_doubling};
pub(crate) use signature::{Header, Place, Shape, Signature, Site, signature, site};
pub(crate) use workspace::Workspace;
