//! The collectives whose lengths are the same on all ranks.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use rankwise::op::{self, Max, Sum};

use crate::case::{
    BUFFERS, Case, KIB, LONG, MIB_IN_ALL, NO_DATA, Outcome, PARTS, SHORT, SHORT_AND_LONG, Size,
    Trial, check, sums, value, values,
};
use crate::cost::{Shape, bruck, fits_on_all, parts, tree};
use crate::simulator;

pub const CASES: &[Case] = &[
    Case::new("barrier", NO_DATA, tree, barrier).beside(c"MPI_Barrier"),
    Case::new("agree", NO_DATA, tree, agree).beside(c"MPI_Barrier"),
    Case::new("broadcast", BUFFERS, tree, broadcast).beside(c"MPI_Bcast").check_also(LONG),
    Case::new("all_reduce", BUFFERS, tree, all_reduce).beside(c"MPI_Allreduce").check_also(LONG),
    Case::new("all_reduce, a closure", SHORT_AND_LONG, tree, closure).beside(c"MPI_Allreduce"),
    Case::new("batch of two", SHORT, tree, batch).beside(c"MPI_Allreduce"),
    Case::new("exact_sum", SHORT, tree, exact_sum).beside(c"MPI_Allreduce"),
    Case::new("exact_all_reduce", SHORT_AND_LONG, tree, exact_all_reduce).beside(c"MPI_Allreduce"),
    Case::new("reduce", BUFFERS, tree, reduce).beside(c"MPI_Reduce").check_also(LONG),
    Case::new("scan", BUFFERS, tree, scan).beside(c"MPI_Scan").check_also(LONG),
    Case::new("exclusive_scan", SHORT_AND_LONG, tree, exclusive_scan).beside(c"MPI_Exscan"),
    Case::new("gather", PARTS, parts, gather).beside(c"MPI_Gather").check_also(MIB_IN_ALL),
    Case::new("scatter", PARTS, parts, scatter).beside(c"MPI_Scatter").check_also(MIB_IN_ALL),
    Case::new("all_gather", PARTS, parts, all_gather)
        .beside(c"MPI_Allgather")
        .check_also(MIB_IN_ALL)
        .only_if(fits_on_all),
    Case::new("all_gather_interleaved", PARTS, parts, interleaved)
        .beside(c"MPI_Allgather")
        .only_if(fits_on_all),
    Case::new("all_to_all", PARTS, bruck, all_to_all)
        .beside(c"MPI_Alltoall")
        .check_also(MIB_IN_ALL)
        .only_if(fits_on_all),
    Case::new("reduce_scatter", SHORT_PARTS, parts, reduce_scatter)
        .beside(c"MPI_Reduce_scatter_block")
        .check_also(MIB_IN_ALL)
        .only_if(fits_on_all),
    Case::new("reduce_scatter", LONG_PARTS, parts, reduce_scatter)
        .beside_the_floor()
        .only_if(fits_once),
    Case::new("start_barrier", NO_DATA, tree, start_barrier).beside(c"MPI_Barrier"),
    Case::new("start_broadcast", SHORT_AND_LONG, tree, start_broadcast).beside(c"MPI_Bcast"),
    Case::new("start_all_reduce", SHORT_AND_LONG, tree, start_all_reduce)
        .beside(c"MPI_Allreduce")
        .check_also(LONG),
    Case::new("start_reduce", SHORT_AND_LONG, tree, start_reduce).beside(c"MPI_Reduce"),
    Case::new("plan_all_reduce", SHORT_AND_LONG, tree, planned).beside(c"MPI_Allreduce"),
];

const SHORT_PARTS: &[Size] = &[Size::Each(8), Size::Each(KIB), MIB_IN_ALL];
const LONG_PARTS: &[Size] = &[Size::Each(16 * KIB), LONG];

/// Whether all ranks can have a buffer with a part for each, if nothing copies it.
fn fits_once(shape: Shape) -> bool {
    shape.ranks * shape.ranks * shape.part <= 4 << 30
}

fn barrier(it: &Trial<'_>) -> Outcome {
    it.time(|| it.world.barrier())?;
    holds_back(it, || it.world.barrier())
}

fn start_barrier(it: &Trial<'_>) -> Outcome {
    it.time(|| it.world.start_barrier()?.wait())?;
    holds_back(it, || it.world.start_barrier()?.wait())
}

/// A barrier has no values, so this checks that no rank leaves it before a late one has come.
fn holds_back(it: &Trial<'_>, barrier: impl FnOnce() -> rankwise::Result<()>) -> Outcome {
    let (start, late) = (simulator::meet(), Duration::from_micros(20));
    if it.rank == it.ranks - 1 {
        thread::sleep(late);
    }
    barrier()?;
    // The margin is for the rounding of the clock.
    if simulator::now() - start < 0.99 * late.as_secs_f64() {
        return Err("this rank has left before the last one came".into());
    }
    Ok(())
}

fn agree(it: &Trial<'_>) -> Outcome {
    check(&[it.time(|| it.world.agree(Ok::<_, String>(it.rank)))?], [it.rank])
}

fn broadcast(it: &Trial<'_>) -> Outcome {
    let mut data = it.own(it.len);
    it.time(|| it.world.broadcast(0, &mut data))?;
    check(&data, values(0, 0..it.len))
}

fn all_reduce(it: &Trial<'_>) -> Outcome {
    let mut data = it.own(it.len);
    it.time(|| it.world.all_reduce(&mut data, Sum))?;
    check(&data, sums(it.ranks, 0..it.len))
}

fn closure(it: &Trial<'_>) -> Outcome {
    let mut data = it.own(it.len);
    it.time(|| it.world.all_reduce(&mut data, op::from_fn(|a: f64, b: f64| a + b)))?;
    check(&data, sums(it.ranks, 0..it.len))
}

fn batch(it: &Trial<'_>) -> Outcome {
    let (mut sum, mut most) = (it.own(it.len), it.own(it.len));
    it.time(|| it.world.batch().with(&mut sum, Sum).with(&mut most, Max).all_reduce())?;
    check(&sum, sums(it.ranks, 0..it.len))?;
    check(&most, values(it.ranks - 1, 0..it.len))
}

fn exact_sum(it: &Trial<'_>) -> Outcome {
    check(&[it.time(|| it.world.exact_sum(&[value(it.rank, 0)]))?], sums(it.ranks, 0..1))
}

fn exact_all_reduce(it: &Trial<'_>) -> Outcome {
    let mut data = it.own(it.len);
    it.time(|| it.world.exact_all_reduce(&mut data))?;
    check(&data, sums(it.ranks, 0..it.len))
}

fn reduce(it: &Trial<'_>) -> Outcome {
    let mut data = it.own(it.len);
    it.time(|| it.world.reduce(0, &mut data, Sum))?;
    check_reduced(it, &data)
}

fn check_reduced(it: &Trial<'_>, data: &[f64]) -> Outcome {
    match it.rank {
        0 => check(data, sums(it.ranks, 0..it.len)),
        rank => check(data, values(rank, 0..it.len)),
    }
}

fn scan(it: &Trial<'_>) -> Outcome {
    let mut data = it.own(it.len);
    it.time(|| it.world.scan(&mut data, Sum))?;
    check(&data, sums(it.rank + 1, 0..it.len))
}

fn exclusive_scan(it: &Trial<'_>) -> Outcome {
    let mut data = it.own(it.len);
    it.time(|| it.world.exclusive_scan(&mut data, Sum))?;
    // Rank 0 keeps its own values.
    check(&data, sums(it.rank.max(1), 0..it.len))
}

fn all_parts(it: &Trial<'_>) -> impl Iterator<Item = f64> {
    (0..it.ranks).flat_map(|rank| values(rank, 0..it.len))
}

/// The places of this rank's part, in a buffer that has one for each.
fn own_part(it: &Trial<'_>) -> Range<usize> {
    it.rank * it.len..(it.rank + 1) * it.len
}

fn gather(it: &Trial<'_>) -> Outcome {
    let all = it.time(|| it.world.gather(0, &it.own(it.len)))?;
    check(&all.unwrap_or_default(), all_parts(it).take_while(|_| it.rank == 0))
}

fn scatter(it: &Trial<'_>) -> Outcome {
    let all = (it.rank == 0).then(|| it.own(it.ranks * it.len));
    check(&it.time(|| it.world.scatter(0, all.as_ref()))?, values(0, own_part(it)))
}

fn all_gather(it: &Trial<'_>) -> Outcome {
    check(&it.time(|| it.world.all_gather(&it.own(it.len)))?, all_parts(it))
}

fn interleaved(it: &Trial<'_>) -> Outcome {
    let mut all = it.own(it.ranks * it.len);
    it.time(|| it.world.all_gather_interleaved(&mut all))?;
    check(&all, (0..it.ranks * it.len).map(|at| value(at % it.ranks, at)))
}

fn all_to_all(it: &Trial<'_>) -> Outcome {
    let got = it.time(|| it.world.all_to_all(&it.own(it.ranks * it.len)))?;
    check(&got, (0..it.ranks).flat_map(|rank| values(rank, own_part(it))))
}

fn reduce_scatter(it: &Trial<'_>) -> Outcome {
    let got = it.time(|| it.world.reduce_scatter(&it.own(it.ranks * it.len), Sum))?;
    check(&got, sums(it.ranks, own_part(it)))
}

fn start_broadcast(it: &Trial<'_>) -> Outcome {
    check(&it.time(|| it.world.start_broadcast(0, it.own(it.len))?.wait())?, values(0, 0..it.len))
}

fn start_all_reduce(it: &Trial<'_>) -> Outcome {
    let got = it.time(|| it.world.start_all_reduce(it.own(it.len), Sum)?.wait())?;
    check(&got, sums(it.ranks, 0..it.len))
}

fn start_reduce(it: &Trial<'_>) -> Outcome {
    check_reduced(it, &it.time(|| it.world.start_reduce(0, it.own(it.len), Sum)?.wait())?)
}

fn planned(it: &Trial<'_>) -> Outcome {
    let mut plan = it.world.plan_all_reduce(it.own(it.len), Sum)?;
    let got = it.time(|| plan.start().and_then(|()| plan.wait().map(|got| got.to_vec())))?;
    check(&got, sums(it.ranks, 0..it.len))
}
