//! Nonblocking calls, and the requests and plans that stand for them.

// The reference shows the calls of `Comm` in this order.
mod start;

mod scope;

mod plan;

mod request;

pub use plan::Plan;
pub use request::{Request, wait_all, wait_any};
pub use scope::Scope;
