//! Collectives and messages that differ between ranks: every call, kind of mismatch, route and size.
//!
//! Each must be an error on all ranks concerned, write to no buffer, and leave the communicator usable.

#![forbid(unsafe_code)]

mod buffers;
mod calls;
#[allow(dead_code, reason = "only the paths and the assertions are shared with the suite")]
#[path = "../suite/common.rs"]
mod common;
mod matrix;
mod messages;
mod special;
