//! Nonblocking calls, and the requests and plans that stand for them.

mod plan;
mod request;
mod start;

pub use plan::Plan;
pub use request::{Request, wait_all, wait_any};
