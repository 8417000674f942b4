//! Buffers that are used again, so that a repeated message allocates nothing.

use crate::types::{Byte, Result, bytes};

/// The capacities of the buffers that are kept are the powers of two from the one to the other.
const SMALLEST: usize = 64;
const LARGEST: usize = 16 << 20;
/// The most bytes that are kept. If more come back, that is a flood, and all go back to the system.
const KEPT: usize = 24 << 20;

#[derive(Default)]
pub(super) struct Pool {
    /// By the logarithm of their capacity.
    spare: [Vec<Vec<Byte>>; LARGEST.ilog2() as usize + 1],
    /// The bytes that have come back and not been taken again.
    returned: usize,
}

impl Pool {
    /// An empty buffer with the capacity for `len` bytes.
    #[inline]
    pub(super) fn take(&mut self, len: usize) -> Result<Vec<Byte>> {
        if self.returned > KEPT {
            // The flood is over, and nothing of it was kept.
            self.returned = 0;
        }
        if len > LARGEST {
            return bytes::room(len);
        }
        let capacity = len.max(SMALLEST).next_power_of_two();
        let Some(buffer) = self.spare[capacity.ilog2() as usize].pop() else {
            return bytes::room(capacity);
        };
        self.returned -= buffer.capacity();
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
        if !(SMALLEST..=LARGEST).contains(&buffer.capacity()) {
            return;
        }
        self.returned += buffer.capacity();
        if self.returned <= KEPT {
            buffer.clear();
            self.spare[buffer.capacity().ilog2() as usize].push(buffer);
        } else {
            self.spare.fill_with(Vec::new);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Pool;

    #[test]
    fn a_flood_goes_back_to_the_system_and_later_buffers_are_kept() {
        let mut pool = Pool::default();
        let kept = |pool: &Pool| pool.spare.iter().map(Vec::len).sum::<usize>();
        for (count, expected) in [(3, 3), (40, 0), (2, 2)] {
            let buffers = Vec::from_iter((0..count).map(|_| pool.take(1 << 20).unwrap()));
            buffers.into_iter().for_each(|buffer| pool.keep(buffer));
            assert_eq!(kept(&pool), expected);
        }
    }
}
