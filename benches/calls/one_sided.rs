//! Distributed arrays against MPI's windows, and tasks against an even share of their time.

use std::hint::black_box;
use std::time::{Duration, Instant};

use rankwise::op::Sum;

use crate::Outcome;
use crate::bench::Bench;

/// As in `baseline.c`: the doubles of each rank, and the accesses of an epoch if each is for one.
const BLOCK: usize = 1 << 20;
const SINGLES: usize = 1000;

/// Each rank of a pair uses the other's block. A turn is one epoch.
pub fn one_sided(bench: &Bench<'_>) -> Outcome {
    let pair = bench.world.split(bench.world.rank() / 2)?;
    let (mut array, theirs) = (pair.distributed_array(2 * BLOCK)?, BLOCK * (1 - pair.rank()));
    for n in [1, 64, 8192, BLOCK] {
        let count = (SINGLES / n).max(1);
        let places = |turn: usize| {
            (0..count).map(move |at| {
                (theirs + (turn + at) * 7919 % (BLOCK / n) * n, at * n..(at + 1) * n)
            })
        };
        let (name, lengths) = (|call| format!("{count} × {call} of {n}"), [count * n, 0]);
        bench.compare(&name("get"), ("window_get", n), lengths, |it, turn| {
            array.read(|epoch| places(turn).try_for_each(|(at, own)| epoch.get(at, &mut it.a[own])))
        })?;
        bench.compare(&name("put"), ("window_put", n), lengths, |it, turn| {
            array.write(|epoch| places(turn).try_for_each(|(at, own)| epoch.put(at, &it.a[own])))
        })?;
        bench.compare(&name("accumulate"), ("window_accumulate", n), lengths, |it, turn| {
            let mut places = places(turn);
            array.update(Sum, |epoch| {
                places.try_for_each(|(at, own)| epoch.accumulate(at, &it.a[own]))
            })
        })?;
    }
    let mut counter = pair.distributed_array::<u64>(2)?;
    bench.compare("1000 × fetch_and_op on one counter", ("window_fetch", 0), [0; 2], |_, _| {
        counter
            .update(Sum, |epoch| (0..SINGLES).try_for_each(|_| epoch.fetch_and_op(0, 1).map(drop)))
    })?;
    bench.compare("1000 × claim", ("window_fetch", 0), [0; 2], {
        let mut tasks = pair.tasks(usize::MAX)?;
        move |_, _| (0..SINGLES).try_for_each(|_| black_box(tasks.claim()).map(drop))
    })
}

fn compute(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// The baseline is the ideal: each rank computes for an equal share of the time.
pub fn tasks(bench: &Bench<'_>) -> Outcome {
    let (world, mut rng) = (bench.world, fastrand::Rng::with_seed(1));
    let each = |count: usize, is_long: &mut dyn FnMut(usize) -> bool| {
        let millis = (0..count * world.size()).map(|at| if is_long(at) { 100 } else { 1 });
        Vec::from_iter(millis.map(Duration::from_millis))
    };
    for (name, times, first_speed) in [
        ("all of 100 ms", each(15, &mut |_| true), 1),
        ("1 ms, and at random one in ten of 100 ms", each(140, &mut |_| rng.u8(..10) == 0), 1),
        ("1 ms and 100 ms in turn", each(30, &mut |at| at % 2 == 0), 1),
        ("100 ms in the first half, then 1 ms", each(30, &mut |at| at < 15 * world.size()), 1),
        ("1 ms on rank 0, and 100 ms elsewhere", each(700, &mut |_| true), 100),
    ] {
        let speed = |rank: usize| if rank == 0 { first_speed } else { 1 };
        let ideal = times.iter().sum::<Duration>() / (0..world.size()).map(speed).sum::<u32>();
        bench.alternate(&format!("tasks: {name}"), |is_ours, turns| {
            for _ in 0..turns {
                if !is_ours {
                    compute(ideal);
                    continue;
                }
                let mut tasks = world.tasks(times.len())?;
                while let Some(task) = tasks.claim()? {
                    compute(times[task] / speed(world.rank()));
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}
