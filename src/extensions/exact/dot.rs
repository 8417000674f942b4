//! Exact products, for dot products.

use super::accumulator::{Accumulator, add_at};
use super::table::Table;
use super::{block, float, special};
use crate::extend::vectorised;

/// The exact sum of up to 2^64 products, each between 2^-2148 and 2^2048. It exports 832 bytes.
pub(crate) type DotAccumulator = Accumulator<104, 26>;

/// The most products in a block.
const LEN: usize = 256;
/// From 2^-968 up, the rounding error of a product has no bit below 2^-1074.
const MIN_SPLIT: f64 = f64::from_bits((1023 - 968) << float::FRACTION_BITS);

impl DotAccumulator {
    /// Adds the exact product of each pair.
    ///
    /// # Panics
    /// If the lengths differ.
    pub(crate) fn add_products(&mut self, a: &[f64], b: &[f64]) {
        assert_eq!(a.len(), b.len(), "the factors of a dot product differ in length");
        // A negative product that underflows is not -0.0.
        let negative_zero =
            |x: f64, y: f64| (x == 0.0 || y == 0.0) && float::is_negative_zero(x * y);
        self.record_zero_sign(a.iter().zip(b).map(|(&x, &y)| negative_zero(x, y)));
        if a.len() < 2 * block::MIN_SLICED {
            return self.add_each_product(a, b);
        }
        self.with_table(a.len(), |this, table| {
            vectorised(
                #[inline(always)]
                || this.add_product_blocks(a, b, table),
            );
        });
    }

    /// Adds each product as two `f64`, in the blocks where that is exact.
    #[inline(always)]
    fn add_product_blocks(&mut self, a: &[f64], b: &[f64], mut table: Option<&mut Table>) {
        let mut parts = [[0.0; LEN]; 2];
        for (a, b) in a.chunks(LEN).zip(b.chunks(LEN)) {
            if split(a, b, &mut parts) {
                for part in &parts {
                    self.add_block(&part[..a.len()], table.as_deref_mut());
                }
            } else {
                self.add_each_product(a, b);
            }
        }
    }

    /// Adds at most [`LEN`] products of any factors, by multiplying their significands.
    #[inline(always)]
    fn add_each_product(&mut self, a: &[f64], b: &[f64]) {
        let words = self.reserve(2 * a.len());
        let mut counts = 0;
        for (&x, &y) in a.iter().zip(b) {
            if x.is_finite() && y.is_finite() {
                let (x_value, x_position) = float::magnitude(x);
                let (y_value, y_position) = float::magnitude(y);
                let product = u128::from(x_value) * u128::from(y_value);
                let sign = f64::from_bits(x.to_bits() ^ y.to_bits());
                let bit = x_position + y_position + Self::ORIGIN - 1074;
                add_at(words, product as u64 & ((1 << 53) - 1), sign, bit);
                add_at(words, (product >> 53) as u64, sign, bit + 53);
            } else {
                counts |= special::of(x * y);
            }
        }
        self.record_special(counts);
    }
}

/// Writes the rounded products and their errors. Returns whether every such pair is exact.
#[inline(always)]
fn split(a: &[f64], b: &[f64], [products, errors]: &mut [[f64; LEN]; 2]) -> bool {
    let mut inexact = 0;
    for (((&x, &y), product), error) in a.iter().zip(b).zip(products).zip(errors) {
        *product = x * y;
        *error = x.mul_add(y, -*product);
        let underflows = (product.abs() < MIN_SPLIT) & (x != 0.0) & (y != 0.0);
        inexact |= u64::from(underflows | !product.is_finite());
    }
    inexact == 0
}
