//! `Comm` and its public calls. Each checks its arguments, describes itself in a signature, lends
//! its buffers as bytes, and leaves the rest to `algorithm`.

pub(crate) mod collective;
pub(crate) mod comm;
pub(crate) mod nonblocking;
#[cfg(feature = "serde")]
mod object;
pub(crate) mod p2p;
pub(crate) mod report;
