//! The fixed-point accumulator and the words that it exports.

use super::special::{self, Counts};
use super::{block, digits, float};
use crate::extend::vectorised;

/// The bits of a digit. An exported digit is at most 2^41, so those of 2^21 ranks fit in a word.
const WIDTH: u32 = 42;
/// Each addition changes a word by at most 2^52, so this many fit between two carries.
const ADDITIONS: usize = 2000;

/// The exact sum of up to 2^64 terms, over all ranks. It exports 424 bytes.
pub(crate) type SumAccumulator = Accumulator<53, 0>;

/// An exact total in `WORDS` words, of which the first `BELOW` lie below 2^-1074.
#[derive(Clone, Debug)]
pub(crate) struct Accumulator<const WORDS: usize, const BELOW: usize> {
    words: [i64; WORDS],
    /// Additions since the last carry.
    pending: usize,
}

impl<const WORDS: usize, const BELOW: usize> Accumulator<WORDS, BELOW> {
    const DIGITS: usize = WORDS - 2;
    /// The words after the digits: the special counts, and the count of ranks that have terms.
    const SPECIAL: usize = Self::DIGITS;
    const HAS_TERMS: usize = Self::DIGITS + 1;
    /// The bit of the accumulator that weighs 2^-1074.
    pub(super) const ORIGIN: u32 = BELOW as u32 * WIDTH;

    /// The empty sum.
    pub(crate) const fn new() -> Self {
        Self { words: [0; WORDS], pending: 0 }
    }

    /// Adds every term.
    pub(crate) fn add(&mut self, terms: &[f64]) {
        self.record_zero_sign(terms.iter().map(|&x| float::is_negative_zero(x)));
        self.with_table(terms.len(), |this, mut table| {
            vectorised(
                #[inline(always)]
                || {
                    for terms in terms.chunks(block::LEN) {
                        this.add_block(terms, table.as_deref_mut());
                    }
                },
            );
        });
    }

    /// The state as words. The word-by-word sum of those of up to
    /// [`MAX_RANKS`](super::MAX_RANKS) accumulators is the state of all their terms together.
    pub(crate) fn to_words(&self) -> [i64; WORDS] {
        let mut words = self.words;
        let occupied = digits::occupied(&words[..Self::DIGITS]);
        digits::carry(&mut words[occupied], WIDTH);
        words
    }

    /// The correctly rounded total of exported words, or of their sum over ranks.
    pub(crate) fn round(mut words: [i64; WORDS]) -> f64 {
        if words[Self::HAS_TERMS] == 0 {
            return 0.0;
        }
        special::sum(words[Self::SPECIAL]).unwrap_or_else(|| {
            let occupied = digits::occupied(&words[..Self::DIGITS]);
            let position = (occupied.start as u32 * WIDTH) as i32 - Self::ORIGIN as i32;
            digits::round(&mut words[occupied], WIDTH, position)
        })
    }

    /// Records what decides the sign of a zero total, given which terms are -0.0.
    pub(super) fn record_zero_sign(
        &mut self,
        mut negative_zeros: impl ExactSizeIterator<Item = bool>,
    ) {
        self.words[Self::HAS_TERMS] |= i64::from(negative_zeros.len() != 0);
        if !negative_zeros.all(|is| is) {
            self.record_special(special::NOT_NEGATIVE_ZERO);
        }
    }

    /// Adds to this rank's special counts.
    pub(super) fn record_special(&mut self, counts: Counts) {
        self.words[Self::SPECIAL] |= counts;
    }

    /// The digits, with room for `additions` calls of [`add_at`].
    #[inline(always)]
    pub(super) fn reserve(&mut self, additions: usize) -> &mut [i64] {
        debug_assert!(additions <= ADDITIONS);
        let words = &mut self.words[..Self::DIGITS];
        self.pending += additions;
        if self.pending > ADDITIONS {
            digits::carry(words, WIDTH);
            self.pending = additions;
        }
        words
    }
}

/// Adds `value`, below 2^53, at `bit` and with the sign of `sign`.
#[inline(always)]
pub(super) fn add_at(words: &mut [i64], value: u64, sign: f64, bit: u32) {
    let index = (bit / WIDTH) as usize;
    let shift = bit % WIDTH;
    let value = float::with_sign(value, sign);
    words[index + 1] += value >> (WIDTH - shift);
    words[index] += (value << shift) & ((1 << WIDTH) - 1);
}
