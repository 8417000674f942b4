//! Zip's CRC-32 of bytes that the ranks have in pieces, in any order.
//!
//! A CRC whose register starts at zero is linear. So each rank works out that of all bytes with zeros in
//! the place of the others', and an exclusive or joins the results.

use crc32fast::Hasher;

use crate::Result;
use crate::extend::Call;
use crate::op::BitXor;

pub(super) struct Checksum {
    /// The number of all ranks' bytes.
    len: usize,
    register: u32,
}

impl Checksum {
    pub(super) fn new(len: usize) -> Self {
        Self { len, register: 0 }
    }

    /// Adds the `bytes` that begin `at` this place. Zeros change nothing, and so may stand for gaps.
    pub(super) fn add(&mut self, at: usize, bytes: &[u8]) {
        // A hasher inverts its register at the start and at the end.
        let mut hasher = Hasher::new_with_initial(!0);
        hasher.update(bytes);
        self.register ^= after_zeros(!hasher.finalize(), self.len - at - bytes.len());
    }

    /// The checksum of all bytes, each of which exactly one rank must have added.
    pub(super) fn total(&self, call: &Call<'_>) -> Result<u32> {
        Ok(call.all_reduce_few(self.register, BitXor)? ^ !after_zeros(!0, self.len))
    }
}

/// What a `register` holds after so many more zeros. It takes time only for the digits of `count`.
fn after_zeros(register: u32, count: usize) -> u32 {
    let mut hasher = Hasher::new_with_initial(register);
    hasher.combine(&Hasher::new_with_initial_len(0, count as u64));
    hasher.finalize()
}
