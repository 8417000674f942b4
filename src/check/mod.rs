//! What ranks must have in common in a call, and the reports when they do not.

mod comparison;
mod message_header;
mod signature;

pub(crate) use comparison::CallComparison;
pub(crate) use message_header::MessageHeader;
pub(crate) use signature::{Header, Place, Signature, Site};
