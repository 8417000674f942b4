//! `Comm` and its public calls. Each checks its arguments, describes itself in a signature, lends
//! its buffers as bytes, and leaves the rest to `algorithm`.

mod collective;
mod comm;
mod nonblocking;
mod p2p;
mod region;
mod report;

pub use collective::{Batch, Counts};
pub use comm::Comm;
pub use nonblocking::{Plan, Request, Scope, wait_all, wait_any};
pub use p2p::{AnyTag, Envelope, Tag};
pub use region::Region;
pub use report::Report;
