//! The calls for any value that serde can serialise.
//!
//! Each encodes, moves bytes in one call, and decodes. So the user's `Serialize` and `Deserialize`
//! code never runs while a protocol is half done.

mod bulk;
mod collective;
mod decode;
mod encode;
mod format;
mod message;
