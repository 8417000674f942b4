//! Blocking point-to-point calls.

mod message;
mod tag;

pub use message::Envelope;
pub use tag::{AnyTag, Tag};
