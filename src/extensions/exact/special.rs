//! What a fixed-point number cannot hold: infinities, NaN and the sign of zero.

use super::float::is_negative_zero;

const FIELD_BITS: u32 = 21;

/// The most ranks whose words may be added together.
pub(crate) const MAX_RANKS: usize = (1 << FIELD_BITS) - 1;

/// How many ranks have a term that is +inf, -inf, or other than -0.0, packed in one word.
/// A rank combines its own terms with `|`, and the words of different ranks are added.
pub(super) type Counts = i64;

const PLUS_INFINITY: Counts = 1;
const MINUS_INFINITY: Counts = 1 << FIELD_BITS;
/// A term other than -0.0.
pub(super) const NOT_NEGATIVE_ZERO: Counts = 1 << (2 * FIELD_BITS);

/// The quiet NaN without sign or payload. The bits of `f64::NAN` are not guaranteed.
const NAN: f64 = f64::from_bits(0x7ff8 << 48);

/// The counts of one term. A NaN counts as both infinities, which has the same effect on any sum.
pub(super) fn of(x: f64) -> Counts {
    let count = |field, seen| field * Counts::from(seen);
    count(PLUS_INFINITY, x.is_nan() || x == f64::INFINITY)
        | count(MINUS_INFINITY, x.is_nan() || x == f64::NEG_INFINITY)
        | count(NOT_NEGATIVE_ZERO, !is_negative_zero(x))
}

/// The sum of one or more terms, if their counts alone decide it.
pub(super) fn sum(counts: Counts) -> Option<f64> {
    let seen = |field: Counts| counts & (field * MAX_RANKS as Counts) != 0;
    match (seen(PLUS_INFINITY), seen(MINUS_INFINITY)) {
        (true, true) => Some(NAN),
        (true, false) => Some(f64::INFINITY),
        (false, true) => Some(f64::NEG_INFINITY),
        (false, false) => (!seen(NOT_NEGATIVE_ZERO)).then_some(-0.0),
    }
}
