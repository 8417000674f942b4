//! Plans: channels between pairs of ranks that are matched once, and then used many times.
//!
//! To a rank of the same host a channel is two slots in the segment. To any other rank, or when the
//! segment is full, it is a message in each direction.
#![allow(unsafe_code)]

mod channels;
mod messages;
mod refusal;
mod run;
mod setup;

pub(crate) use channels::{Channels, Pack, Packer, Unpack, Wanted};
use setup::Neighbour;
