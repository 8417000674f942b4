//! Between an `f64` and an integer times a power of two.
//!
//! A *position* counts bits upwards from 2^-1074, the smallest subnormal.

/// The bits that an `f64` stores of its significand.
pub(super) const FRACTION_BITS: u32 = 52;
/// The position of the last bit of the largest finite values.
pub(super) const MAX_POSITION: u32 = 2045;

/// The significand of a finite `x`, below 2^53, and the position of its last bit.
pub(super) fn magnitude(x: f64) -> (u64, u32) {
    let bits = x.abs().to_bits();
    let position = ((bits >> FRACTION_BITS) as u32).saturating_sub(1);
    (bits - (u64::from(position) << FRACTION_BITS), position)
}

/// `value`, below 2^63, with the sign of `x`.
pub(super) fn with_sign(value: u64, x: f64) -> i64 {
    let sign = x.to_bits() as i64 >> 63;
    (value as i64 ^ sign) - sign
}

/// Whether `x` is -0.0.
pub(super) fn is_negative_zero(x: f64) -> bool {
    x.to_bits() == (-0.0f64).to_bits()
}

/// Bounds on the positions of the last bits of the non-zero values, lowest first.
///
/// The upper bound exceeds [`MAX_POSITION`] exactly when a value is not finite. The lower bound
/// exceeds the upper when all values are zero.
#[inline(always)]
pub(super) fn positions(values: &[f64]) -> (u32, u32) {
    let (mut low, mut high) = (u32::MAX, 0);
    for x in values {
        let unsigned = x.to_bits() << 1;
        // Taking one off wraps a zero out of the minimum, and loosens the bound by a bit at most.
        low = low.min((unsigned.wrapping_sub(1) >> 32) as u32);
        high = high.max((unsigned >> 32) as u32);
    }
    ((low >> 21).saturating_sub(1), (high >> 21).saturating_sub(1))
}

/// The `f64` nearest to `value` with its last bit at `position`, ties to even.
#[inline]
pub(super) fn nearest(value: i128, position: i32) -> f64 {
    if value == 0 {
        return 0.0;
    }
    let zeros = value.unsigned_abs().leading_zeros();
    let aligned = value.unsigned_abs() << zeros;
    // The leading 63 bits. The last of them also stands for all that follow.
    let head = (aligned >> 65) as u64 | u64::from(aligned << 63 != 0);
    let head_position = position + 65 - zeros as i32;
    let last = (head_position + 10).max(0);
    let dropped = last - head_position;
    let bits = if last > MAX_POSITION as i32 {
        f64::INFINITY.to_bits()
    } else if dropped > 63 {
        0
    } else {
        let odd = (head >> dropped) & 1;
        let significand = (head + (1 << (dropped - 1)) - 1 + odd) >> dropped;
        // The leading bit and any carry from rounding run into the exponent, up to infinity.
        ((last as u64) << FRACTION_BITS) + significand
    };
    f64::from_bits(bits | u64::from(value < 0) << 63)
}
