//! Halos of several fields with components, and `accumulate`, against the whole domain.

use std::array::from_fn;

use rankwise::ErrorKind::{Argument, Mismatch};
use rankwise::op::Sum;
use rankwise::{Comm, Grid, Halo};

use crate::common::*;

fn check<const N: usize>(grid: &Grid<N>, seed: u64) -> Outcome {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let widths: [usize; N] = from_fn(|_| [0, 1, 1, 2][rng.usize(..4)]);
    let whole: [usize; N] = from_fn(|axis| widths[axis] * grid.shape()[axis] + rng.usize(..6));
    let (periodic, corners): ([bool; N], _) = (from_fn(|_| rng.u8(..3) > 0), rng.bool());
    let (count, components, block) = (rng.usize(..4), rng.usize(1..4), grid.block(whole));
    let mut shape = Vec::from_iter((0..N).map(|axis| block[axis].len() + 2 * widths[axis]));
    // For each value: its place in the whole domain, unless the halo leaves it out, and whether it is ours.
    let mirror = |place: usize| {
        let (mut cell, mut index, mut outside) = (place / components, 0, 0);
        for axis in (0..N).rev() {
            let global = (block[axis].start + cell % shape[axis]).wrapping_sub(widths[axis]);
            (cell, outside) =
                (cell / shape[axis], outside + usize::from(!block[axis].contains(&global)));
            (periodic[axis] || global < whole[axis]).then_some(())?;
            index = index * whole[axis] + global.wrapping_add(whole[axis]) % whole[axis];
        }
        (outside < 2 || corners).then_some((index * components + place % components, outside == 0))
    };
    let mirrors = Vec::from_iter((0..shape.iter().product::<usize>() * components).map(mirror));
    shape.extend((components > 1).then_some(components));
    let halo = Halo::with_widths(widths).periodic(periodic).corners(corners);
    let mut plan = grid.halo_fields(&shape, count, halo)?;
    let fields = |value: &dyn Fn(usize, usize) -> usize| {
        Vec::from_iter(
            (0..count).map(|field| Vec::from_iter((0..mirrors.len()).map(|at| value(field, at)))),
        )
    };
    let filled = |all: bool| {
        fields(&|field, at| {
            mirrors[at].filter(|it| it.1 || all).map_or(0, |it| 1 + 4 * it.0 + field)
        })
    };

    let (mut once, mut split) = (filled(false), filled(false));
    plan.exchange(&mut Vec::from_iter(&mut once))?;
    plan.start(&Vec::from_iter(&split))?;
    plan.finish(&mut Vec::from_iter(split.iter_mut().map(|field| &mut field[..])))?;
    assert!(once == filled(true) && split == once, "{halo} on {:?}", grid.shape());

    let deposits = input(seed, grid.comm().rank(), mirrors.len(), |bits| bits as usize % 1000);
    let mut totals = vec![0; whole.iter().product::<usize>() * components];
    mirrors
        .iter()
        .zip(&deposits)
        .for_each(|(it, own)| it.iter().for_each(|it| totals[it.0] += own));
    grid.comm().all_reduce(&mut totals, Sum)?;
    for _ in 0..2 {
        let mut sums = fields(&|field, at| field * deposits[at]);
        plan.accumulate(&mut Vec::from_iter(&mut sums), Sum)?;
        let expected =
            |at: usize| mirrors[at].filter(|it| it.1).map_or(deposits[at], |it| totals[it.0]);
        assert!(sums == fields(&|field, at| field * expected(at)), "{halo} on {:?}", grid.shape());
    }
    Ok(())
}

#[rankwise::test(ranks = [1, 2, 3, 4, 6])]
fn they_match_the_whole_domain(world: &Comm) -> Outcome {
    let mut seeds = 1000 * world.size() as u64..;
    on_every_path(world, |comm| {
        let (line, square, cube) =
            (comm.balanced_grid::<1>()?, comm.balanced_grid::<2>()?, comm.balanced_grid::<3>()?);
        seeds.by_ref().take(3).try_for_each(|seed| {
            check(&line, seed).and_then(|()| check(&square, seed)).and_then(|()| check(&cube, seed))
        })
    })
}

#[cfg(feature = "ndarray")]
#[rankwise::test(ranks = [2])]
fn arrays_in_any_order_accumulate_and_have_components(world: &Comm) -> Outcome {
    use ndarray::{Array2, Array3, ShapeBuilder, array};
    let (grid, halo) = (world.grid([2, 1])?, Halo::with_widths([1, 0]).periodic([true, false]));
    let of = |rank: usize| Array2::from_shape_fn((3, 2).f(), |at| 100 * rank + 10 * at.0 + at.1);
    let (mut own, theirs) = (of(world.rank()), of(1 - world.rank()));
    let middle = &own.row(1) + &theirs.row(0) + theirs.row(2);
    grid.halo(&own, halo)?.accumulate(&mut own, Sum)?;
    assert!(own.row(1) == middle && own.row(0) == of(world.rank()).row(0));

    let mut vectors = Array3::from_shape_fn((3, 1, 2).f(), |at| 10 * world.rank() + at.2);
    grid.halo_fields(vectors.shape(), 1, halo)?.exchange(&mut [&mut vectors])?;
    let [a, b] = [1 - world.rank(), world.rank()].map(|rank| [[10 * rank, 10 * rank + 1]]);
    assert_eq!(vectors, array![a, b, a]);
    Ok(())
}

#[rankwise::test(ranks = [2])]
fn mistakes_give_their_values(world: &Comm) -> Outcome {
    let (grid, rank) = (world.grid([2, 1])?, world.rank());
    let plan = |shape: &[usize], fields| grid.halo_fields::<u8>(shape, fields, Halo::new(1));
    refused(plan(&[4, 4], 1 + rank), Mismatch, &["1 fields of 1", "rank 1 has 2 fields"]);
    refused(plan(&[4, 4, 2 + rank], 1), Mismatch, &["of 2 components", "of 3 components"]);
    refused(plan(&[4, 4][rank..], 1), Argument, &["rank 1: ", "[4] has fewer axes"]);
    refused(plan(&[4, 4], usize::MAX), Argument, &["too large"]);
    let (mut plan, mut cells) = (plan(&[4, 4], 1)?, [0; 17]);
    refused(plan.exchange(&mut [&mut cells]), Argument, &["[17]", "[4, 4]", file!()]);
    refused(plan.start(&[&cells[..16]; 2]), Argument, &["2 fields", "for 1"]);
    refused(plan.accumulate(&mut [&mut cells[..16 + rank]], Sum), Argument, &["rank 1: ", "[17]"]);
    plan.accumulate(&mut [&mut cells[..16]], Sum)?;
    refused(plan.accumulate(&mut [&mut cells[..16 + rank]], Sum), Argument, &["[17]"]);
    refused(plan.exchange(&mut [&mut cells[..16 + rank]]), Argument, &["[17]"]);
    cells.fill(1 + rank as u8);
    plan.exchange(&mut [&mut cells[..16]])?;
    assert_eq!(cells[[13, 1][rank]], 2 - rank as u8);
    Ok(())
}

#[rankwise::test(ranks = [1, 2])]
fn a_block_between_walls_may_be_thinner_than_the_halo(world: &Comm) -> Outcome {
    // The block has 4 × 1 cells.
    let (grid, rank) = (world.grid([world.size(), 1])?, world.rank());
    let mut cells = [[rank; 5]; 8];
    grid.halo_fields(&[8, 5], 1, Halo::new(2).corners(true))?
        .exchange(&mut [cells.as_flattened_mut()])?;
    let mut expected = [[rank; 5]; 8];
    if world.size() == 2 {
        expected[6 - 6 * rank..][..2].iter_mut().for_each(|row| row[2] = 1 - rank);
    }
    assert_eq!(cells, expected);
    let periodic = grid.halo_fields::<u8>(&[8, 5], 1, Halo::new(2).periodic([false, true]));
    refused(periodic, rankwise::ErrorKind::Argument, &["wider than the block"]);
    Ok(())
}
