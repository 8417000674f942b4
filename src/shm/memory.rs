//! What the protocol needs of shared memory. Tests put a model in the window's place.

use std::sync::atomic::Ordering;

use crate::data::bytes::Byte;

/// Bytes that start as zero, addressed from the start of the window.
///
/// While `write` lends a span, no rank may touch it; while `read` does, none may write it. The
/// protocol in `meet` and `rounds` sees to that, and nothing else calls these.
pub(crate) trait Memory {
    fn load(&self, at: usize, order: Ordering) -> u64;
    fn store(&self, at: usize, value: u64, order: Ordering);
    fn read(&self, at: usize, len: usize, work: impl FnOnce(&[Byte]));
    fn write(&self, at: usize, len: usize, work: impl FnOnce(&mut [Byte]));
}
