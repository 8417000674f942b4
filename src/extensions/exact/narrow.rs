//! A few words for each element of an array that is summed across ranks, element by element.
//!
//! For each piece of the array, ranks agree on a [`Span`], encode their values in the [`Narrow`]
//! form that follows from it, add the words, and decode the totals.

use super::float::{self, MAX_POSITION};
use super::{MAX_RANKS, digits, special};
use crate::extend::vectorised;

/// The range of exponents that a format must cover. The span of all ranks' values is the
/// element-by-element maximum of their spans.
///
/// It holds minus the lowest position of a last bit, the highest such position, and whether there
/// is an infinity, a NaN or a -0.0.
pub(crate) type Span = [i32; 3];

/// A fixed-point format just wide enough for the values of a [`Span`] and their sums.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Narrow {
    /// The position of the last bit.
    low: u32,
    /// The bits of a digit: as many as leave room in a word for the sum over all ranks.
    width: u32,
    digits: usize,
    /// Whether a word of special counts follows the digits.
    has_special: bool,
}

impl Narrow {
    /// The span of all values that there are.
    pub(crate) const FULL_SPAN: Span = [0, MAX_POSITION as i32, 1];

    /// The span of this rank's values.
    pub(crate) fn span(values: &[f64]) -> Span {
        vectorised(
            #[inline(always)]
            || {
                let mut low = MAX_POSITION;
                let mut high = 0;
                let mut has_special = 0;
                for &x in values {
                    let (_, position) = float::magnitude(x);
                    let has_digits = x.is_finite() & (x != 0.0);
                    low = low.min(if has_digits { position } else { MAX_POSITION });
                    high = high.max(if has_digits { position } else { 0 });
                    has_special |= i32::from(!has_digits & (x.to_bits() != 0));
                }
                [-(low as i32), high as i32, has_special]
            },
        )
    }

    /// The format for sums of one value from each of `ranks` ranks, all within `span`.
    ///
    /// # Panics
    /// If `ranks` exceeds [`MAX_RANKS`].
    pub(crate) fn new([minus_low, high, has_special]: Span, ranks: usize) -> Self {
        assert!(ranks <= MAX_RANKS, "an exact sum takes at most {MAX_RANKS} ranks, not {ranks}");
        let low = minus_low.unsigned_abs();
        let width = 62 - ranks.next_power_of_two().ilog2();
        let bits = high.unsigned_abs().saturating_sub(low) + f64::MANTISSA_DIGITS;
        // Two digits are the fewest, and have a fast path.
        let digits = bits.div_ceil(width).max(2) as usize;
        Self { low, width, digits, has_special: has_special != 0 }
    }

    /// The words of one element: from 2, for values of like size, to 53.
    pub(crate) fn words_per_element(&self) -> usize {
        self.digits + usize::from(self.has_special)
    }

    /// Overwrites `words` with `values`, which must lie within the span.
    ///
    /// # Panics
    /// Unless there are [`words_per_element`](Self::words_per_element) words for each value.
    pub(crate) fn encode(&self, values: &[f64], words: &mut [i64]) {
        assert_eq!(words.len(), values.len() * self.words_per_element());
        let mask = (1 << self.width) - 1;
        if self.words_per_element() == 2 {
            return vectorised(
                #[inline(always)]
                || {
                    for (&x, words) in values.iter().zip(words.as_chunks_mut().0) {
                        let (value, position) = float::magnitude(x);
                        let wide = u128::from(value) << (position.saturating_sub(self.low) % 128);
                        let digits = [wide as u64 & mask, (wide >> (self.width % 64)) as u64];
                        *words = digits.map(|digit| float::with_sign(digit, x));
                    }
                },
            );
        }
        words.fill(0);
        for (&x, words) in values.iter().zip(words.chunks_exact_mut(self.words_per_element())) {
            if self.has_special {
                words[self.digits] = special::of(x);
            }
            if x.is_finite() {
                let (value, position) = float::magnitude(x);
                let bit = position.saturating_sub(self.low);
                let mut wide = u128::from(value) << (bit % self.width);
                for word in words[(bit / self.width) as usize..self.digits].iter_mut().take(3) {
                    *word = float::with_sign(wide as u64 & mask, x);
                    wide >>= self.width;
                }
            }
        }
    }

    /// Rounds the ranks' summed `words` into `sums`, using `words` as scratch.
    ///
    /// # Panics
    /// Unless there are [`words_per_element`](Self::words_per_element) words for each sum.
    pub(crate) fn decode(&self, words: &mut [i64], sums: &mut [f64]) {
        assert_eq!(words.len(), sums.len() * self.words_per_element());
        if self.words_per_element() == 2 {
            for (sum, words) in sums.iter_mut().zip(words.as_chunks_mut::<2>().0) {
                *sum = digits::round_pair(*words, self.width, self.low as i32);
            }
            return;
        }
        for (sum, words) in sums.iter_mut().zip(words.chunks_exact_mut(self.words_per_element())) {
            let (words, counts) = words.split_at_mut(self.digits);
            let decided = counts.first().and_then(|&counts| special::sum(counts));
            *sum = decided.unwrap_or_else(|| digits::round(words, self.width, self.low as i32));
        }
    }
}
