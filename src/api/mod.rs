//! `Comm` and its public calls. Each checks its arguments, describes itself in a signature, lends
//! its buffers as bytes, and leaves the rest to `algorithm`.

// The reference shows the calls of `Comm` in this order.
mod comm;

mod p2p;

mod collective;

mod nonblocking;

mod report;

mod region;

pub use collective::{Batch, Counts};
pub use comm::Comm;
pub use nonblocking::{Plan, Request, Scope, wait_all, wait_any};
pub use p2p::{AnyTag, Envelope, Tag};
pub use region::Region;
pub use report::Report;
