//! The exchange with which every collective opens, over any link.
//!
//! Ranks pass a header and a short payload along one schedule. At its end all know whether their
//! calls match, and a short call has its result.

mod exchange;
mod schedule;
mod setup;
#[cfg(test)]
mod tests;

pub(crate) use exchange::{Exchange, Link, Payload};
pub(crate) use schedule::{Role, Step, recursive_doubling};
pub(crate) use setup::{agree_on, all_reduce_one, barrier};
