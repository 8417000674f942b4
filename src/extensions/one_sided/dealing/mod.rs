//! Deals out tasks on demand.
//!
//! Ranks that share memory form a *group*, and take tasks from one counter. If there are several groups,
//! each starts with its share of the tasks, and a rank that has none left asks its neighbours for some.

mod balance;
mod dispatch;
mod queue;

pub(super) use balance::Balancer;
pub(super) use queue::Queue;
