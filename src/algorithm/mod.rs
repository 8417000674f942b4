//! The one place that picks how bytes move. All of it works on erased bytes, inside a `Call`.
//!
//! Every choice here depends only on values that all ranks of the call share.

mod compressed;
mod cyclic;
mod exchange;
mod flat;
pub(crate) mod link;
mod message;
mod moves;
mod prefix;
mod reduce;
mod ring;
mod sparse;
