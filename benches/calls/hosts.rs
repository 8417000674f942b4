//! Reductions between hosts.

use rankwise::op::{SparseSum, Sum, SumAsF32};

use crate::Outcome;
use crate::bench::Bench;

pub fn hosts(bench: &Bench<'_>) -> Outcome {
    let world = bench.world;
    for (n, bytes) in [
        (40, "320 B"),
        (32 << 10, "256 KiB"),
        (128 << 10, "1 MiB"),
        (512 << 10, "4 MiB"),
        (2 << 20, "16 MiB"),
    ] {
        bench.compare(&format!("sum, {bytes}"), ("all_reduce", n), [n, 0], |it, _| {
            world.all_reduce(&mut it.a, Sum)
        })?;
    }

    let grid = world.grid([world.size() / 2, 2])?;
    bench.compare(
        "row and column at once against two C calls, 320 B",
        ("row_then_column", 40),
        [40, 40],
        |it, _| grid.all_reduce_row_and_column(&mut it.a, &mut it.b, Sum),
    )?;

    let mut rng = fastrand::Rng::with_seed(world.rank() as u64);
    let input: Vec<f64> =
        (0..512 << 10).map(|_| if rng.u8(..100) == 0 { 1.0 } else { 0.0 }).collect();
    let mut out = input.clone();
    bench.alternate("1% non-zero against the dense sum, 4 MiB", |sparse, turns| {
        (0..turns).try_for_each(|_| match sparse {
            true => world.all_reduce_into(&input, &mut out, SparseSum),
            false => world.all_reduce_into(&input, &mut out, Sum),
        })
    })?;
    bench.alternate("as f32 against the dense sum, 4 MiB", |narrow, turns| {
        (0..turns).try_for_each(|_| match narrow {
            true => world.all_reduce_into(&input, &mut out, SumAsF32),
            false => world.all_reduce_into(&input, &mut out, Sum),
        })
    })
}
