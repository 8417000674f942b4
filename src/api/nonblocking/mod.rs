//! Nonblocking calls, and the requests and plans that stand for them.

mod plan;
mod request;
mod scope;
mod start;

pub use plan::Plan;
pub use request::{Request, wait_all, wait_any};
pub use scope::Scope;
