//! What ranks must have in common in a call, and the reports when they do not.

pub(crate) mod comparison;
pub(crate) mod message_header;
pub(crate) mod signature;
