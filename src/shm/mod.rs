#![doc = include_str!("README.md")]
#![allow(unsafe_code)]

mod geometry;
mod mailbox;
mod memory;
mod moves;
mod reduce;
mod stages;

pub(crate) use geometry::Geometry;
pub(crate) use mailbox::{Node, Pair};
pub(crate) use memory::Memory;
pub(crate) use stages::{HostRanks, ShmCall};
