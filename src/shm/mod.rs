#![doc = include_str!("README.md")]
#![allow(unsafe_code)]

mod channel;
mod geometry;
mod groups;
mod memory;
mod moves;
mod node;
mod reduce;
mod ring;
mod slots;
mod stages;
mod stream;

pub(crate) use channel::{Channel, Mailbox};
pub(crate) use geometry::{Geometry, LINE};
pub(crate) use groups::{Groups, Place};
pub(crate) use memory::{Memory, SharedSegment};
pub(crate) use node::Node;
pub(crate) use ring::{RingReader, RingWriter};
pub(crate) use slots::Slot;
pub(crate) use stages::{HostRanks, ShmCall};
pub(crate) use stream::Stream;
