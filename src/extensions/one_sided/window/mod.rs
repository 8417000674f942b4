//! One-sided access to an array that is cut into one block for each rank.
//!
//! The blocks of a host lie in shared memory, where its ranks reach them directly. Any other block is
//! reached through its owner, which serves requests whenever it waits. No window of MPI's is used.
#![allow(unsafe_code)]

mod batches;
mod blocks;
mod epoch;
mod server;

pub(crate) use blocks::Window;
pub(crate) use epoch::{Access, Epoch};
