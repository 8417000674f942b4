//! What goes before a point-to-point message that is framed.

use std::any::type_name;

use rankwise_derive::Datatype;

use crate::base::{Result, error};
use crate::data::{Datatype, Text};

/// Tells a header from stray data.
const MARK: u64 = u64::from_be_bytes(*b"rankwise");

/// The pieces of the message follow with the same tag.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(crate) struct MessageHeader {
    mark: u64,
    fingerprint: u64,
    pub(crate) len: usize,
    pub(crate) bytes: usize,
    element: Text<64>,
}

impl MessageHeader {
    pub(crate) fn new<T: Datatype>(len: usize) -> Self {
        let (fingerprint, bytes) = (T::__fingerprint(), len * size_of::<T>());
        Self { mark: MARK, fingerprint, len, bytes, element: Text::new(type_name::<T>()) }
    }

    pub(crate) fn is_genuine(&self) -> bool {
        self.mark == MARK
    }

    /// Whether the message from `source` is the one that the receiver has room for.
    pub(crate) fn fits(&self, wanted: &Self, source: usize) -> Result<()> {
        if !self.is_genuine() {
            return Err(error!(Data, "rank {source} sent data that is not the start of a message"));
        }
        if (self.fingerprint, self.len) == (wanted.fingerprint, wanted.len) {
            return Ok(());
        }
        Err(error!(
            Data,
            "rank {source} sent {} × {}, which does not fit {} × {}",
            self.len,
            self.element,
            wanted.len,
            wanted.element
        ))
    }
}
