//! Every result is compared, bit for bit, with big-integer arithmetic.

use fastrand::Rng;
use num_bigint::{BigInt, Sign};

use super::{DotAccumulator, MAX_RANKS, Narrow, Span, SumAccumulator};

const INF: f64 = f64::INFINITY;
const MAX: f64 = f64::MAX;
const NAN: f64 = f64::from_bits(0x7ff8 << 48);
const TINY: f64 = f64::from_bits(1);
/// Lengths that reach each method: term by term, sliced, several blocks and the table.
const LENGTHS: [usize; 6] = [3, 17, 70, 300, 2100, 4500];

/// 2^`exponent`, subnormals included.
fn two(exponent: i32) -> f64 {
    let normal = exponent >= -1022;
    f64::from_bits(if normal { ((exponent + 1023) as u64) << 52 } else { 1 << (exponent + 1074) })
}

/// A finite `x` as an integer and a shift, in units of 2^-1074.
fn parts(x: f64) -> (i128, u64) {
    let (exponent, fraction) = (x.to_bits() >> 52 & 0x7ff, x.to_bits() & ((1 << 52) - 1));
    let value = i128::from(if exponent == 0 { fraction } else { fraction + (1 << 52) });
    (if x < 0.0 { -value } else { value }, exponent.max(1) - 1)
}

/// The correctly rounded sum of finite products.
fn model(pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (mut total, mut zero) = (BigInt::ZERO, None);
    for (x, y) in pairs {
        let ((m, p), (n, q)) = (parts(x), parts(y));
        total += BigInt::from(m * n) << (p + q);
        let negative_zero = m * n == 0 && (x * y).is_sign_negative();
        zero = Some(zero.unwrap_or(true) && negative_zero);
    }
    let (sign, total) = total.into_parts();
    let dropped = total.bits().saturating_sub(53).max(1074);
    let kept = u64::try_from(&total >> dropped).unwrap();
    let tie = total.trailing_zeros() == Some(dropped - 1);
    let up = total.bit(dropped - 1) && (!tie || kept % 2 == 1);
    let scale = dropped as i32 - 2148;
    let value = if scale > 1023 { INF } else { (kept + u64::from(up)) as f64 * two(scale) };
    if sign == Sign::Minus || zero == Some(true) { -value } else { value }
}

fn model_sum(terms: &[f64]) -> f64 {
    model(terms.iter().map(|&x| (x, 1.0)))
}

fn add_words(total: &mut [i64], words: &[i64]) {
    total.iter_mut().zip(words).for_each(|(total, word)| *total = total.wrapping_add(*word));
}

/// Cuts `0..len` into `count` ranges, some of which may be empty.
fn cut(rng: &mut Rng, len: usize, count: usize) -> Vec<std::ops::Range<usize>> {
    let mut ends: Vec<_> = (1..count).map(|_| rng.usize(..=len)).chain([0, len]).collect();
    ends.sort_unstable();
    ends.windows(2).map(|ends| ends[0]..ends[1]).collect()
}

/// Checks the sum on one rank, and in pieces spread over several.
#[track_caller]
fn check_sum(terms: &[f64], expected: f64) {
    let rng = &mut Rng::with_seed(expected.to_bits());
    for (ranks, pieces) in [(1, 1), (rng.usize(1..6), 7)] {
        let mut sums = vec![SumAccumulator::new(); ranks];
        for piece in cut(rng, terms.len(), pieces) {
            sums[rng.usize(..ranks)].add(&terms[piece]);
        }
        let mut words = SumAccumulator::new().to_words();
        sums.iter().for_each(|sum| add_words(&mut words, &sum.to_words()));
        same(SumAccumulator::round(words), expected);
    }
}

/// Checks the dot product on one rank, and in pieces spread over several.
#[track_caller]
fn check_dot(a: &[f64], b: &[f64], expected: f64) {
    let rng = &mut Rng::with_seed(expected.to_bits());
    for (ranks, pieces) in [(1, 1), (rng.usize(1..6), 7)] {
        let mut dots = vec![DotAccumulator::new(); ranks];
        for piece in cut(rng, a.len(), pieces) {
            dots[rng.usize(..ranks)].add_products(&a[piece.clone()], &b[piece]);
        }
        let mut words = DotAccumulator::new().to_words();
        dots.iter().for_each(|dot| add_words(&mut words, &dot.to_words()));
        same(DotAccumulator::round(words), expected);
    }
}

/// The element-by-element sum of one array for each rank.
fn narrow_sums(arrays: &[Vec<f64>]) -> Vec<f64> {
    let widen = |a: Span, b: Span| std::array::from_fn(|i| a[i].max(b[i]));
    let span = arrays.iter().map(|values| Narrow::span(values)).fold(Narrow::span(&[]), widen);
    let narrow = Narrow::new(span, arrays.len());
    let mut sums = vec![1.0; arrays[0].len()];
    let mut total = vec![0; sums.len() * narrow.words_per_element()];
    let mut words = vec![-1; total.len()];
    for values in arrays {
        narrow.encode(values, &mut words);
        add_words(&mut total, &words);
    }
    narrow.decode(&mut total, &mut sums);
    sums
}

#[track_caller]
fn same(got: f64, expected: f64) {
    assert_eq!(got.to_bits(), expected.to_bits(), "got {got:e}, expected {expected:e}");
}

/// Values with biased exponents in `low..=low + range`, rich in zeros and extreme significands.
fn values(rng: &mut Rng, len: usize, low: u64, range: u64) -> Vec<f64> {
    let signs = rng.u64(..3);
    let value = |_| {
        let fraction = [0, 1, u64::MAX, rng.u64(..), rng.u64(..)][rng.usize(..5)] % (1 << 52);
        let exponent = (low + [0, range, rng.u64(..=range)][rng.usize(..3)]).min(2046);
        let magnitude = if rng.u8(..16) == 0 { 0 } else { exponent << 52 | fraction };
        f64::from_bits([0, 1, rng.u64(..2)][signs as usize] << 63 | magnitude)
    };
    (0..len).map(value).collect()
}

#[test]
fn edge_cases_hold_in_every_form() {
    let cases: &[(&[f64], f64)] = &[
        (&[-0.0, -0.0], -0.0),
        (&[-0.0, 0.0], 0.0),
        (&[-1.0, 1.0, -0.0], 0.0),
        (&[1e300, 1.0, -1e300], 1.0),
        (&[1.0, two(-53)], 1.0),
        (&[1.0, two(-53), TINY], 1.0 + two(-52)),
        (&[1.0, two(-52), two(-53)], 1.0 + two(-51)),
        (&[1.0, two(-52), two(-53), -TINY], 1.0 + two(-52)),
        (&[-1.0, two(-54)], -1.0),
        (&[-1.0, two(-54), TINY], -1.0 + two(-53)),
        (&[TINY, TINY, TINY], 3.0 * TINY),
        (&[two(-1022), -TINY], f64::from_bits((1 << 52) - 1)),
        (&[MAX, MAX, -MAX], MAX),
        (&[MAX, two(970), -TINY], MAX),
        (&[MAX, two(970)], INF),
        (&[-MAX, -MAX], -INF),
        (&[MAX, MAX, -INF], -INF),
        (&[INF, INF, TINY, 1.0], INF),
        (&[INF, -INF], NAN),
        (&[TINY, 1.0, f64::from_bits(u64::MAX)], NAN),
    ];
    let rng = &mut Rng::with_seed(1);
    for &(terms, expected) in cases {
        let arrays: Vec<_> = terms.iter().map(|&x| vec![x]).collect();
        same(narrow_sums(&arrays)[0], expected);
        for len in [terms.len(), 70, 4500] {
            let mut padded = terms.to_vec();
            padded.resize(len, -0.0);
            rng.shuffle(&mut padded);
            check_sum(&padded, expected);
            check_dot(&padded, &vec![1.0; len], expected);
        }
    }
    check_sum(&[], 0.0);
    check_dot(&[], &[], 0.0);
}

#[test]
fn specials_count_once_the_table_is_in_use() {
    for (last, expected) in [([INF, 1.0], INF), ([1.0, -INF], -INF), ([-NAN, 1.0], NAN)] {
        check_sum(&[[1e-200, 1e200].repeat(2100), last.repeat(1100)].concat(), expected);
    }
}

#[test]
fn products_are_exact_beyond_the_range_of_f64() {
    let cases: &[(&[f64], &[f64], f64)] = &[
        (&[MAX, MAX, 1.0], &[MAX, -MAX, 3.0], 3.0),
        (&[MAX], &[-MAX], -INF),
        (&[TINY], &[0.5], 0.0),
        (&[TINY, TINY], &[0.5, TINY], TINY),
        (&[TINY], &[-TINY], -0.0),
        (&[TINY, TINY], &[-TINY, TINY], 0.0),
        (&[0.0, -1.0], &[-1.0, 0.0], -0.0),
        (&[-0.0], &[-1.0], 0.0),
        (&[1.0 + two(-52), -1.0], &[1.0 - two(-52), 1.0], -two(-104)),
        (&[0.0], &[INF], NAN),
        (&[MAX, TINY], &[MAX, -INF], -INF),
    ];
    for &(a, b, expected) in cases {
        check_dot(a, b, expected);
        check_dot(&[a, &[0.0; 50]].concat(), &[b, &[-1.0; 50]].concat(), expected);
    }
}

#[test]
fn sums_match_big_integers() {
    let rng = &mut Rng::with_seed(2);
    // The ranges lie on both sides of each limit of the sliced method.
    for range in [0, 49, 50, 51, 101, 102, 103, 205, 206, 207, 2046] {
        for len in LENGTHS {
            for low in [0, rng.u64(..=2046 - range), (2046 - range).saturating_sub(rng.u64(..60))] {
                let mut terms = values(rng, len, low, range);
                // Subtracting the rounded sum exposes the bits that rounding dropped.
                let sum = model_sum(&terms);
                check_sum(&terms, sum);
                terms.push(-sum.clamp(-MAX, MAX));
                check_sum(&terms, model_sum(&terms));
            }
        }
    }
}

#[test]
fn large_terms_cancel_to_the_last_bit() {
    let rng = &mut Rng::with_seed(3);
    for range in [0, 50, 102, 206, 2046] {
        for len in LENGTHS {
            let low = rng.u64(..=2046 - range);
            let (mut a, mut b) = (values(rng, len, low, range), values(rng, len, 1000, 40));
            a.extend(a.clone().iter().rev().map(|x| -x).chain([TINY]));
            b.extend(b.clone().iter().rev().chain(&[1.0]));
            check_sum(&a, TINY);
            check_dot(&a, &b, TINY);
        }
    }
}

#[test]
fn dots_match_big_integers() {
    let rng = &mut Rng::with_seed(4);
    // Products that are ordinary, that straddle underflow or overflow, and that lie anywhere.
    for (low, range) in [(1020, 5), (900, 200), (480, 30), (535, 8), (1520, 14), (0, 1500)] {
        for len in LENGTHS {
            let (mut a, mut b) = (values(rng, len, low, range), values(rng, len, low, range));
            for _ in 0..2 {
                let dot = model(a.iter().copied().zip(b.iter().copied()));
                check_dot(&a, &b, dot);
                a.push(dot.clamp(-MAX, MAX));
                b.push(-1.0);
            }
        }
    }
}

#[test]
fn long_runs_of_one_value_do_not_overflow_a_word() {
    for x in (0..42).map(|shift| (2.0 - two(-52)) * two(shift)).chain([MAX, -MAX]) {
        let mut sum = SumAccumulator::new();
        (0..512).for_each(|_| sum.add(&[x; 8]));
        sum.add(&[&[TINY, -TINY], &vec![-x; 4097][..]].concat());
        same(SumAccumulator::round(sum.to_words()), -x);
    }
}

#[test]
fn the_words_of_the_most_ranks_add_up() {
    let ranks = MAX_RANKS as i64;
    let ordinary = (0..42).map(|shift| (2.0 - two(-52)) * two(shift));
    for x in ordinary.chain([0.0, -0.0, -TINY, -1.0 / 3.0, MAX, INF, -INF, NAN]) {
        let expected = if x.is_nan() { NAN } else { x * ranks as f64 };
        let mut sum = SumAccumulator::new();
        sum.add(&[x]);
        same(SumAccumulator::round(sum.to_words().map(|word| word * ranks)), expected);

        let narrow = Narrow::new(Narrow::span(&[x]), MAX_RANKS);
        let (mut words, mut total) = (vec![0; narrow.words_per_element()], [1.0]);
        narrow.encode(&[x], &mut words);
        words.iter_mut().for_each(|word| *word *= ranks);
        narrow.decode(&mut words, &mut total);
        same(total[0], expected);
    }
}

#[test]
fn narrow_sums_match_big_integers() {
    let rng = &mut Rng::with_seed(5);
    for range in [0, 30, 65, 67, 69, 70, 71, 72, 127, 130, 133, 600, 2046] {
        for ranks in [1, 2, 3, 4, 9] {
            for low in [0, rng.u64(..=2046 - range), 2046 - range] {
                let mut arrays: Vec<_> = (0..ranks).map(|_| values(rng, 20, low, range)).collect();
                if rng.bool() {
                    // Without -0.0 the format has no special counts.
                    arrays.iter_mut().flatten().for_each(|x| *x += 0.0);
                }
                for (i, sum) in narrow_sums(&arrays).into_iter().enumerate() {
                    same(sum, model(arrays.iter().map(|values| (values[i], 1.0))));
                }
            }
        }
    }
}

#[test]
fn formats_are_small() {
    assert_eq!(size_of_val(&SumAccumulator::new().to_words()), 424);
    assert_eq!(size_of_val(&DotAccumulator::new().to_words()), 832);
    let words =
        |values: &[f64], ranks| Narrow::new(Narrow::span(values), ranks).words_per_element();
    assert_eq!(words(&[], 4), 2);
    assert_eq!(words(&[0.0, 1e-10, -1e10], 4), 2);
    assert_eq!(words(&[1.0, INF], 4), 3);
    assert_eq!(words(&[TINY, MAX, NAN], MAX_RANKS), 53);
}

#[test]
fn product_errors_below_the_subnormals_add_up() {
    for exponent in -490..-480 {
        let x = (1.0 + two(-52)) * two(exponent);
        let (a, b) = ([x, -(x * x)].repeat(64), [x, 1.0].repeat(64));
        check_dot(&a, &b, model(a.iter().copied().zip(b.iter().copied())));
    }
}

#[test]
fn slices_do_not_overflow_near_the_largest_exponent() {
    for exponent in 1018..=1023 {
        for range in 48..=52 {
            let (large, small) = ((2.0 - two(-52)) * two(exponent), 1.5 * two(exponent - range));
            check_sum(&[large, -large, small].repeat(8), 8.0 * small);
        }
    }
}
