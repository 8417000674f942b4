//! One integer for each sign and exponent: the method for long inputs of any range.
//!
//! This is the large superaccumulator of Radford Neal. A term costs one addition, but clearing and
//! emptying the table costs as much as a few thousand terms.

use super::accumulator::{Accumulator, add_at};
use super::float::FRACTION_BITS;
use super::special;

/// Fewer terms than this are faster to add without a table.
const MIN_TERMS: usize = 4096;
const EXPONENTS: usize = 2048;
const LEADING_BIT: u64 = 1 << FRACTION_BITS;

/// Sums of significands, by the upper 12 bits of their terms. It takes 32 KiB of stack.
pub(super) struct Table {
    rows: [u64; 2 * EXPONENTS],
    pub(super) in_use: bool,
}

impl<const WORDS: usize, const BELOW: usize> Accumulator<WORDS, BELOW> {
    /// Runs `add`, with a table if there are enough `terms`, and then adds the table to the total.
    pub(super) fn with_table(
        &mut self,
        terms: usize,
        add: impl FnOnce(&mut Self, Option<&mut Table>),
    ) {
        if terms < MIN_TERMS { add(self, None) } else { self.with_new_table(add) }
    }

    /// Not inlined, so that short inputs do not reserve the stack for it.
    #[inline(never)]
    fn with_new_table(&mut self, add: impl FnOnce(&mut Self, Option<&mut Table>)) {
        let mut table = Table { rows: [0; 2 * EXPONENTS], in_use: false };
        add(self, Some(&mut table));
        if table.in_use {
            for row in 1..EXPONENTS - 1 {
                let (plus, minus) = (table.rows[row], table.rows[row + EXPONENTS]);
                if plus != minus {
                    let row = if plus > minus { row } else { row + EXPONENTS };
                    self.add_row(row, plus.abs_diff(minus).into());
                }
            }
        }
    }

    /// Adds a block of any terms to the table.
    #[inline(always)]
    pub(super) fn add_tabled(&mut self, terms: &[f64], table: &mut Table) {
        table.in_use = true;
        let mut add = |x: &f64| {
            let row = row_of(*x);
            let significand = x.to_bits() & (LEADING_BIT - 1) | LEADING_BIT;
            let wrapped;
            (table.rows[row], wrapped) = table.rows[row].overflowing_add(significand);
            if wrapped {
                self.add_wrap(row);
            }
        };
        let (unrolled, rest) = terms.as_chunks::<8>();
        for terms in unrolled {
            for x in terms {
                add(x);
            }
        }
        rest.iter().for_each(add);

        // The loop took every term for a normal number. The rows of the others are emptied after
        // each block, which is too short to make them wrap.
        for first in [0, EXPONENTS] {
            let sum = std::mem::take(&mut table.rows[first]);
            if sum != 0 {
                let count = terms.iter().filter(|&&x| row_of(x) == first).count() as u64;
                self.add_row(first, (sum - count * LEADING_BIT).into());
            }
            if std::mem::take(&mut table.rows[first + EXPONENTS - 1]) != 0 {
                terms.iter().for_each(|&x| self.record_special(special::of(x)));
            }
        }
    }

    /// Adds the 2^64 that a row lost when it overflowed.
    #[cold]
    #[inline(never)]
    fn add_wrap(&mut self, row: usize) {
        self.add_row(row, 1 << u64::BITS);
    }

    /// Adds `sum`, at most 2^64, with the sign and the weight of `row`.
    #[inline]
    fn add_row(&mut self, row: usize, sum: u128) {
        let sign = if row < EXPONENTS { 1.0 } else { -1.0 };
        let position = ((row % EXPONENTS) as u32).saturating_sub(1);
        let words = &mut self.reserve(2)[BELOW..];
        add_at(words, sum as u64 & 0xffff_ffff, sign, position);
        add_at(words, (sum >> 32) as u64, sign, position + 32);
    }
}

#[inline(always)]
fn row_of(x: f64) -> usize {
    (x.to_bits() >> FRACTION_BITS) as usize
}
