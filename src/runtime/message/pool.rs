//! Buffers that are used again, so that a repeated message allocates nothing.

use crate::types::{Byte, Result, bytes};

/// The most bytes that are kept. The rest of a flood goes back to the system.
const KEPT: usize = 16 << 20;
/// The capacities of buffers are powers of two from this one on, as far as they can be kept.
const SMALLEST: usize = 64;

#[derive(Default)]
pub(super) struct Pool {
    /// By the logarithm of their capacity.
    spare: [Vec<Vec<Byte>>; KEPT.ilog2() as usize + 1],
    kept: usize,
}

impl Pool {
    /// An empty buffer with the capacity for `len` bytes.
    #[inline]
    pub(super) fn take(&mut self, len: usize) -> Result<Vec<Byte>> {
        if len > KEPT {
            return bytes::room(len);
        }
        let capacity = len.max(SMALLEST).next_power_of_two();
        let Some(buffer) = self.spare[capacity.ilog2() as usize].pop() else {
            return bytes::room(capacity);
        };
        self.kept -= buffer.capacity();
        Ok(buffer)
    }

    #[inline]
    pub(super) fn copy_of(&mut self, data: &[Byte]) -> Result<Vec<Byte>> {
        let mut copy = self.take(data.len())?;
        bytes::append(&mut copy, data);
        Ok(copy)
    }

    #[inline]
    pub(super) fn keep(&mut self, mut buffer: Vec<Byte>) {
        if buffer.capacity() >= SMALLEST && self.kept + buffer.capacity() <= KEPT {
            buffer.clear();
            self.kept += buffer.capacity();
            self.spare[buffer.capacity().ilog2() as usize].push(buffer);
        }
    }
}
