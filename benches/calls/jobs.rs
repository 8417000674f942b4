//! The five jobs, and the limits of the machine.

use std::hint::black_box;

use rankwise::op::{self, Sum};
use rankwise::{Comm, Datatype, Interleaving, Settings};

use crate::Outcome;
use crate::bench::Bench;

pub const SUM_LENGTHS: [usize; 7] = [1, 40, 506, 8192, 131_072, 1_000_000, 8 << 20];

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Step {
    dt: f64,
    flag: i32,
}

pub fn jobs(bench: &Bench<'_>, comm: &Comm) -> Outcome {
    for n in SUM_LENGTHS {
        bench.compare(&format!("sum of {n}"), ("all_reduce", n), [n, 0], |it, _| {
            comm.all_reduce(&mut it.a, Sum)
        })?;
    }
    bench.compare("batch of 4 × 10", ("four_sums", 10), [40, 0], |it, _| {
        let [a, b, c, d] =
            it.a.get_disjoint_mut([0..10, 10..20, 20..30, 30..40]).expect("four parts");
        comm.batch().with(a, Sum).with(b, Sum).with(c, Sum).with(d, Sum).all_reduce()
    })?;
    let n = 131_072;
    bench.compare("interleaved gather of 131072", ("zero_filled_sum", n), [n, 0], |it, _| {
        comm.all_gather_interleaved(&mut it.a)
    })?;

    let least = op::min_by_key(|step: &Step| step.dt);
    let mut step = Step { dt: 1.0, flag: 0 };
    bench.compare("smallest step", ("smallest_by_gather", 1), [2, 2 * comm.size()], |_, _| {
        comm.all_reduce_value(step, least).map(|found| step = found)
    })?;
    let mut steps = vec![step; 100_000];
    bench.compare(
        "100000 smallest steps",
        ("min_loc", steps.len()),
        [2 * steps.len(), 0],
        |_, _| comm.all_reduce(&mut steps, least),
    )?;
    let n = 1_000_000;
    bench.compare("reduce of 1000000", ("reduce_to_first", n), [n, 0], |it, _| {
        comm.reduce(0, &mut it.a, Sum)
    })
}

/// Here the baseline is a limit, or another way to do the same, and no call of MPI.
pub fn limits(bench: &Bench<'_>) -> Outcome {
    let world = bench.world;
    bench.compare(
        "sum of 1 against one exchange of cache lines",
        ("line_exchange", 1),
        [1, 0],
        |it, _| world.all_reduce(&mut it.a, Sum),
    )?;
    for n in [8192, 131_072, 1_000_000, 8 << 20] {
        bench.compare(
            &format!("sum of {n} against one memcpy"),
            ("copy", n),
            [n + 512; 2],
            |it, _| world.all_reduce(&mut it.a[..n], Sum),
        )?;
    }

    let mut values = vec![1.0; 131_072];
    let form = |form| world.with_settings(Settings::new().node(false).interleaving(form));
    let forms = [form(Interleaving::Strided)?, form(Interleaving::Packed)?];
    bench.alternate(
        "interleaved gather through MPI, packed against strided",
        |packed, turns| {
            (0..turns)
                .try_for_each(|_| forms[usize::from(packed)].all_gather_interleaved(&mut values))
        },
    )?;

    let mut rng = fastrand::Rng::with_seed(1);
    let terms: Vec<f64> =
        (0..1_000_000).map(|_| (rng.f64() - 0.5) * 2_f64.powi(rng.i32(-40..40))).collect();
    bench.alternate("exact sum of 1000000 against a plain loop", |exact, turns| {
        (0..turns).try_for_each(|_| match exact {
            true => world.exact_sum(black_box(&terms)).map(drop),
            false => world.all_reduce(&mut black_box(&terms).iter().sum::<f64>(), Sum),
        })
    })
}
