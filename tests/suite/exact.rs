use num_bigint::{BigInt, Sign};
use rankwise::{Comm, Distribution, ErrorKind, Settings};

use crate::common::*;

/// A finite `x` as an integer and a shift, in units of 2^-1074.
fn parts(x: f64) -> (i128, u64) {
    let (exponent, fraction) = (x.to_bits() >> 52 & 0x7ff, x.to_bits() % (1 << 52));
    let value = i128::from(fraction + (exponent.min(1) << 52));
    (if x < 0.0 { -value } else { value }, exponent.max(1) - 1)
}

/// The bits of the `f64` nearest to a sum of products, for totals that do not overflow.
fn model(pairs: impl Iterator<Item = (f64, f64)>) -> u64 {
    let products = pairs.map(|(x, y)| (parts(x), parts(y)));
    let total: BigInt = products.map(|((m, p), (n, q))| BigInt::from(m * n) << (p + q)).sum();
    let (sign, total) = total.into_parts();
    let dropped = total.bits().saturating_sub(53).max(1074);
    let kept = u64::try_from(&total >> dropped).unwrap();
    let tie = total.trailing_zeros() == Some(dropped - 1);
    let up = total.bit(dropped - 1) && (!tie || kept % 2 == 1);
    (u64::from(sign == Sign::Minus) << 63) + ((dropped - 1074) << 52) + kept + u64::from(up)
}

/// Values of either sign with one of `range` biased exponents from `low` on.
fn spread(low: u64, range: u64) -> impl Fn(u64) -> f64 {
    move |bits| f64::from_bits(bits & !(0x7ff << 52) | (low + (bits >> 20) % range) << 52)
}

fn bits(values: &[f64]) -> Vec<u64> {
    values.iter().map(|x| x.to_bits()).collect()
}

#[rankwise::test(ranks = [1, 2, 3, 5])]
fn any_split_gives_the_bits_of_big_integers(world: &Comm) -> Outcome {
    let (rank, size) = (world.rank(), world.size());
    let cases = [(0, 1023, 1), (2, 1023, 1), (300, 0, 3), (5000, 1000, 40), (700, 0, 1990)];
    let cases = cases.map(|(len, low, range)| {
        let (a, b) = (input(1, 0, len, spread(low, range)), input(2, 0, len, spread(1010, 20)));
        let sum = model(a.iter().map(|&x| (x, 1.0)));
        let dot = model(a.iter().copied().zip(b.iter().copied()));
        (a, b, sum, dot)
    });
    on_every_path(world, |comm| {
        for (a, b, sum, dot) in &cases {
            // The last leaves all ranks but one empty.
            for block in [1, 97, usize::MAX] {
                let split = Distribution::block_cyclic(a.len(), size, block)?;
                let own = |all: &[f64]| split.indices(rank).map(|i| all[i]).collect::<Vec<_>>();
                assert_eq!(comm.exact_sum(&own(a))?.to_bits(), *sum);
                assert_eq!(comm.exact_dot(&own(a), &own(b))?.to_bits(), *dot);
            }
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [1, 3, 4, 5])]
fn each_element_has_the_bits_of_big_integers(world: &Comm) -> Outcome {
    // Up to eight values may take the widest format. The last case is too wide for one piece of words.
    let cases = [
        (0, 1023, 1),
        (1, 0, 2),
        (8, 0, 2040),
        (9, 0, 2040),
        (600, 1000, 40),
        (90, 900, 200),
        (8000, 0, 2040),
    ];
    let cases = cases.map(|(len, low, range)| {
        let of = |rank| input(3, rank, len, spread(low, range));
        let all: Vec<_> = (0..world.size()).map(of).collect();
        let sums = (0..len).map(|i| model(all.iter().map(|values| (values[i], 1.0))));
        (of(world.rank()), sums.collect::<Vec<_>>())
    });
    on_every_path(world, |comm| {
        for (own, sums) in &cases {
            let mut values = own.clone();
            comm.exact_all_reduce(&mut values)?;
            same(&bits(&values), sums);
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [5])]
fn special_values_in_the_widest_format(world: &Comm) -> Outcome {
    let (inf, max, tiny) = (f64::INFINITY, f64::MAX, 5e-324);
    let sign = [1.0, 1.0, -1.0, -1.0, 1.0][world.rank()];
    let only_last = if world.rank() == 4 { tiny } else { sign * max };
    let mut values = [-0.0, 0.0, max, sign * max, only_last, -inf, sign * inf];
    world.with_settings(Settings::new().node(false))?.exact_all_reduce(&mut values)?;
    same(&bits(&values), &bits(&[-0.0, 0.0, inf, max, tiny, -inf, f64::from_bits(0x7ff8 << 48)]));
    Ok(())
}

#[rankwise::test(ranks = [5])]
fn lengths_that_differ_are_a_mismatch_in_any_format(world: &Comm) -> Outcome {
    let comm = world.with_settings(Settings::new().node(false).check(true))?;
    for (last, others) in [(0, 1), (8, 9)] {
        let mut values = vec![1.0; if comm.rank() == 4 { last } else { others }];
        refused(comm.exact_all_reduce(&mut values), ErrorKind::Mismatch, &["exact_all_reduce"]);
        assert_eq!(comm.exact_sum(&1.0)?, 5.0);
    }
    Ok(())
}

#[rankwise::test(ranks = [3])]
fn special_values_and_long_buffers_span_ranks(world: &Comm) -> Outcome {
    let (inf, max, nan) = (f64::INFINITY, f64::MAX, f64::from_bits(0x7ff8 << 48));
    let cases = [
        ([max, max, -max], max),
        ([max, max, 0.0], inf),
        ([max, max, -inf], -inf),
        ([inf, 1.0, -inf], nan),
        ([1.0, -f64::NAN, 1.0], nan),
        ([-0.0, -0.0, -0.0], -0.0),
        ([-0.0, 0.0, -0.0], 0.0),
        ([1e300, 5e-324, -1e300], 5e-324),
    ];
    let (own, sums) = (cases.map(|case| case.0[world.rank()]), cases.map(|case| case.1));
    on_every_path(world, |comm| {
        for (term, sum) in own.iter().zip(sums) {
            assert_eq!(comm.exact_sum(term)?.to_bits(), sum.to_bits());
            assert_eq!(comm.exact_dot(term, &1.0)?.to_bits(), sum.to_bits());
        }
        let mut values = own;
        comm.exact_all_reduce(&mut values)?;
        same(&bits(&values), &bits(&sums));
        refused(comm.exact_dot(&[1.0; 2], &[1.0; 3]), ErrorKind::Argument, &["2 and 3"]);
        Ok(())
    })?;

    // Longer than a piece. Only rank 1's values survive.
    let len = 270_000;
    let value = |i: usize| [1e20, i as f64, -1e20][world.rank()];
    let mut values: Vec<_> = (0..len).map(value).collect();
    let total = (len * (len - 1) / 2) as f64;
    assert_eq!(world.exact_sum(&values)?, total);
    assert_eq!(world.exact_dot(&values, &vec![2.0; len])?, 2.0 * total);
    world.exact_all_reduce(&mut values)?;
    assert!(values.iter().enumerate().all(|(i, &sum)| sum == i as f64));
    Ok(())
}
