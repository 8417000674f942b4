//! Adds a block of terms by the fastest method that its range of exponents allows.
//!
//! Every method is exact, so the choice never shows in the result. All of this is inlined into the
//! caller's `vectorised` closure, which is what compiles it for wider vectors.

use super::accumulator::{Accumulator, add_at};
use super::float::{self, FRACTION_BITS, MAX_POSITION};
use super::special;
use super::table::Table;

/// The most terms in a block. The significands of this many fit in 63 bits.
pub(super) const LEN: usize = 1024;
/// Fewer terms than this are faster to add one by one than to scan for their exponents.
pub(super) const MIN_SLICED: usize = 16;

impl<const WORDS: usize, const BELOW: usize> Accumulator<WORDS, BELOW> {
    /// Adds at most [`LEN`] terms. The sign of zero is left to the caller.
    #[inline(always)]
    pub(super) fn add_block(&mut self, terms: &[f64], table: Option<&mut Table>) {
        let table = match table {
            // Once it has to be emptied anyway, the table is as fast as any other method.
            Some(table) if table.in_use => return self.add_tabled(terms, table),
            unused => unused,
        };
        if terms.len() < MIN_SLICED {
            return self.add_each(terms);
        }
        let (low, high) = float::positions(terms);
        if high > MAX_POSITION {
            // The finite terms no longer matter.
            return terms.iter().for_each(|&x| self.record_special(special::of(x)));
        }
        let fits = |slices: u32| {
            let top = low + (slices - 1) * FRACTION_BITS;
            high + 2 <= top && top < MAX_POSITION
        };
        if low > high {
            // All terms are zero.
        } else if fits(2) {
            self.add_sliced::<2>(terms, low);
        } else if let Some(table) = table {
            self.add_tabled(terms, table);
        } else if fits(3) {
            self.add_sliced::<3>(terms, low);
        } else if fits(5) {
            self.add_sliced::<5>(terms, low);
        } else {
            self.add_each(terms);
        }
    }

    /// Adds any terms, one at a time.
    #[inline(always)]
    fn add_each(&mut self, terms: &[f64]) {
        let words = &mut self.reserve(terms.len())[BELOW..];
        let mut counts = 0;
        for &x in terms {
            if x.is_finite() {
                let (value, position) = float::magnitude(x);
                add_at(words, value, x, position);
            } else {
                counts |= special::of(x);
            }
        }
        self.record_special(counts);
    }

    /// Cuts each term into `N` slices of 52 bits, upwards from position `low`, and sums each slice.
    ///
    /// Adding 1.5 × 2^52 units to a value of at most 2^51 units rounds it to whole units, and the
    /// bits of that sum exceed those of the constant by their number. What the rounding left over
    /// is exact and at most half a unit, which is 2^51 units of the next slice down.
    #[inline(always)]
    fn add_sliced<const N: usize>(&mut self, terms: &[f64], low: u32) {
        let position = |slice: usize| low + slice as u32 * FRACTION_BITS;
        let anchors: [f64; N] = std::array::from_fn(|slice| {
            f64::from_bits(u64::from(position(slice) + 1) << FRACTION_BITS | 1 << 51)
        });
        let mut sums = [0u64; N];
        for &x in terms {
            let mut rest = x;
            for slice in (0..N).rev() {
                let rounded = rest + anchors[slice];
                sums[slice] = sums[slice].wrapping_add(rounded.to_bits());
                rest -= rounded - anchors[slice];
            }
        }
        let words = &mut self.reserve(2 * N)[BELOW..];
        for slice in 0..N {
            let offset = anchors[slice].to_bits().wrapping_mul(terms.len() as u64);
            let units = sums[slice].wrapping_sub(offset) as i64;
            let value = units.unsigned_abs();
            add_at(words, value & 0xffff_ffff, units as f64, position(slice));
            add_at(words, value >> 32, units as f64, position(slice) + 32);
        }
    }
}
