//! Long integers as signed digits in `i64` words, least significant first.
//!
//! Word `i` weighs 2^(`i` × `width`). The spare bits of a word let many numbers be added word by
//! word before any carry is passed on.

use super::float;

/// Passes carries on until every word but the last is at most 2^(`width` - 1) in magnitude.
///
/// Digits of both signs keep the upper words of a small negative number zero.
pub(super) fn carry(words: &mut [i64], width: u32) {
    let Some((last, lower)) = words.split_last_mut() else { return };
    let mut carry = 0;
    for word in lower {
        let total = *word + carry;
        carry = (total + (1 << (width - 1))) >> width;
        *word = total - (carry << width);
    }
    *last += carry;
}

/// The range of `words` outside which they are zero, before and after [`carry`].
///
/// The range's own last word is a zero that takes the carry, unless `words` ends first.
pub(super) fn occupied(words: &[i64]) -> std::ops::Range<usize> {
    let start = words.iter().position(|&word| word != 0).unwrap_or(words.len());
    let end = words.iter().rposition(|&word| word != 0).map_or(start, |last| last + 1);
    start..words.len().min(end + 1)
}

/// [`round`] for two words, which need no carry.
#[inline]
pub(super) fn round_pair([low, high]: [i64; 2], width: u32, position: i32) -> f64 {
    float::nearest((i128::from(high) << (width % 64)) + i128::from(low), position)
}

/// The `f64` nearest to the number whose last bit is at `position`. Carries `words` in place.
pub(super) fn round(words: &mut [i64], width: u32, position: i32) -> f64 {
    carry(words, width);
    let mut head = 0_i128;
    let mut rest = &*words;
    while head.unsigned_abs() < 1 << 60
        && let [lower @ .., word] = rest
    {
        head = (head << width) + i128::from(*word);
        rest = lower;
    }
    // The rest is less than the head's last bit, which lies well below the rounding point, so only
    // its sign matters. That is the sign of its leading digit.
    let sticky = rest.iter().rfind(|&&word| word != 0).map_or(0, |word| word.signum());
    float::nearest(2 * head + i128::from(sticky), position + (rest.len() as u32 * width) as i32 - 1)
}
