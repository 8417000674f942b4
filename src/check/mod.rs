//! What ranks must have in common in a call, and the reports when they do not.

mod comparison;
mod deadlock;
mod signature;

pub(crate) use comparison::CallComparison;
pub(crate) use deadlock::{DeadlockReport, Waiter};
pub(crate) use signature::{Header, Place, Shape, Signature, Site};
