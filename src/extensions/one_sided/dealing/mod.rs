//! Deals out tasks on demand.
//!
//! Ranks that share memory take tasks from one counter. If those are not all ranks, each such group starts
//! with its share of the tasks, and a rank that has none left asks its neighbours for some.

mod balance;
mod queue;

pub(crate) use balance::Balancer;
pub(crate) use queue::Queue;
