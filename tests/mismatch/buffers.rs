//! Buffers that show any write, inside them or next to them.

use rankwise::{Datatype, Ragged};

/// The elements before and after every buffer.
const GUARD: usize = 256;

pub trait Element: Datatype + PartialEq + From<u8> {}
impl<T: Datatype + PartialEq + From<u8>> Element for T {}

/// Memory filled with one value, from which a buffer of any length is lent between two guards.
pub struct Guarded<T> {
    fill: T,
    memory: Vec<T>,
    /// The longest buffer that was lent since the last check.
    lent: usize,
}

impl<T: Element> Guarded<T> {
    pub fn new(fill: usize) -> Self {
        Self { fill: T::from(fill as u8), memory: Vec::new(), lent: 0 }
    }

    pub fn lend(&mut self, len: usize) -> &mut [T] {
        if self.memory.len() < len + 2 * GUARD {
            self.memory = [self.fill].repeat(len + 2 * GUARD);
        }
        self.lent = self.lent.max(len);
        &mut self.memory[GUARD..][..len]
    }

    /// Whether the buffers lent since the last check, and their guards, still hold the fill.
    pub fn is_untouched(&mut self) -> bool {
        self.lend(0);
        let used = &self.memory[..std::mem::take(&mut self.lent) + 2 * GUARD];
        used[0] == self.fill && used[1..] == used[..used.len() - 1]
    }
}

/// All that a call can write to. No two ranks, and no two buffers, have the same fill.
pub struct Buffers<T> {
    pub input: Guarded<T>,
    pub output: Guarded<T>,
    /// The outputs that a call may resize.
    pub vec: Vec<T>,
    pub ragged: Ragged<T>,
    pub text: String,
    rank: usize,
}

impl<T: Element> Buffers<T> {
    pub fn new(rank: usize) -> Self {
        let vec = vec![T::from(200 + rank as u8); 3];
        Self {
            input: Guarded::new(1 + rank),
            output: Guarded::new(100 + rank),
            ragged: Ragged::from_iter([&vec[..1], &vec[1..]]),
            vec,
            text: rank.to_string(),
            rank,
        }
    }

    pub fn is_untouched(&mut self) -> bool {
        let new = Self::new(self.rank);
        (self.input.is_untouched() && self.output.is_untouched())
            && (self.vec == new.vec && self.ragged == new.ragged && self.text == new.text)
    }
}
