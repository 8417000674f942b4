//! Transposes against cells that are computed from their indices.

use std::array::from_fn;
use std::ops::Range;

use rankwise::ErrorKind::{Argument, Mismatch};
use rankwise::{Comm, Distribution, Grid};

use crate::common::*;

/// The cells of a block in memory order. Each holds its index along the array's own axes.
fn cells<const N: usize>(
    block: &[Range<usize>; N],
    layout: [usize; N],
    step: u32,
) -> Vec<[u32; N]> {
    let cell = |mut place: usize| {
        let mut index = [0; N];
        for (range, axis) in block.iter().zip(layout).rev() {
            (index[axis], place) =
                ((range.start + place % range.len()) as u32 + step, place / range.len());
        }
        index
    };
    (0..block.iter().map(Range::len).product()).map(cell).collect()
}

fn check<const G: usize, const N: usize>(grid: &Grid<G>, seed: u64, longest: usize) -> Outcome {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let shape: [usize; N] = from_fn(|_| rng.usize(longest / 2 - 1..=longest));
    let layouts = [(); 2].map(|()| {
        let mut axes: [usize; N] = from_fn(|axis| axis);
        rng.shuffle(&mut axes);
        axes
    });
    let mut plan = grid.transpose(shape, layouts[0], layouts[1])?;
    let cut = |at: usize, len| match grid.shape().get(at) {
        Some(&ranks) => {
            Distribution::block(len, ranks).unwrap().range(grid.coordinates()[at]).unwrap()
        }
        None => 0..len,
    };
    let blocks = layouts.map(|layout| from_fn(|at| cut(at, shape[layout[at]])));
    assert_eq!(plan.blocks(), blocks);
    let of = |side: usize, step| cells(&blocks[side], layouts[side], step);
    let (mut first, mut second) = (of(0, 9), of(1, 9));
    plan.forward(&of(0, 1), &mut second)?;
    plan.reverse(&of(1, 2), &mut first)?;
    assert!(
        second == of(1, 1) && first == of(0, 2),
        "{shape:?} between {layouts:?} on {:?}",
        grid.shape()
    );
    Ok(())
}

#[rankwise::test(ranks = [1, 2, 3, 4, 6])]
fn slabs_and_pencils_match_the_model(world: &Comm) -> Outcome {
    let mut seeds = 1000 * world.size() as u64..;
    on_every_path(world, |comm| {
        let (line, square) = (comm.balanced_grid::<1>()?, comm.balanced_grid::<2>()?);
        for (seed, longest) in seeds.by_ref().zip([2, 3, 5, 9, 44]) {
            check::<1, 2>(&line, seed, longest * longest / 2)?;
            check::<2, 2>(&square, seed, longest)?;
            check::<1, 3>(&line, seed, longest)?;
            check::<2, 3>(&square, seed, longest)?;
        }
        Ok(())
    })
}

#[cfg(feature = "ndarray")]
#[rankwise::test(ranks = [2])]
fn arrays_and_views_are_buffers_too(world: &Comm) -> Outcome {
    use ndarray::Array2;
    let (mut plan, rank) = (world.grid([2])?.transpose([4, 6], [0, 1], [1, 0])?, world.rank());
    let rows = Array2::from_shape_fn((2, 6), |(row, column)| 10 * (2 * rank + row) + column);
    let mut columns = Array2::zeros((4, 3));
    refused(plan.forward(&rows, &mut columns), Argument, &["[4, 3]", "[3, 4]"]);
    plan.forward(&rows, &mut columns.view_mut().reversed_axes())?;
    assert_eq!(
        columns,
        Array2::from_shape_fn((4, 3), |(row, column)| 10 * row + 3 * rank + column)
    );
    Ok(())
}

#[rankwise::test(ranks = [2, 3])]
fn mistakes_are_an_error_on_all(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (grid, odd) = (comm.balanced_grid::<1>()?, usize::from(comm.rank() == 1));
        let plan = |shape, to| grid.transpose::<u16, 2>(shape, [0, 1], to);
        refused(plan([6, 6 + odd], [1, 0]), Mismatch, &["rank 1: ", "[6, 6]", "[6, 7]", file!()]);
        refused(plan([6, 6], [1, 1]), Argument, &["layout [1, 1]"]);
        refused(plan([usize::MAX, 6], [1, 0]), Argument, &["too large"]);
        let (mut plan, len) = (plan([6, 6], [1, 0])?, 36 / comm.size());
        let (input, mut output) = (vec![1; len + 1], vec![0; len]);
        let said = format!("rank 1: the input has the shape [{}]", len + 1);
        refused(plan.forward(&input[..len + odd], &mut output), Argument, &[&said]);
        let mixed = match odd {
            0 => plan.forward(&input[..len], &mut output),
            _ => plan.reverse(&input[..len], &mut output),
        };
        refused(mixed, Mismatch, &["forward", "reverse"]);
        assert_eq!(output, vec![0; len]);
        plan.forward(&input[..len], &mut output)?;
        assert_eq!(output, vec![1; len]);
        Ok(())
    })
}
