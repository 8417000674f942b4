use std::array::from_fn;

use ndarray::{Array1, Array2, ArrayD, Dim, Dimension, IxDyn};
use rankwise::{Comm, Datatype, ErrorKind, Grid, Halo};

use crate::arrays::stored;
use crate::common::*;

/// A cell with padding and a tag, which says where and when it was written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Datatype)]
#[repr(C)]
struct Cell {
    set: bool,
    index: usize,
    step: u8,
}

/// Compares two steps of a random halo with cells that are looked up in the whole domain.
fn check<const N: usize>(grid: &Grid<N>, seed: u64, longest: usize) -> Outcome
where
    Dim<[usize; N]>: Dimension,
{
    let mut rng = fastrand::Rng::with_seed(seed);
    let widths: [usize; N] = from_fn(|_| [0, 1, 1, 2, 3][rng.usize(..5)]);
    let whole: [usize; N] =
        from_fn(|axis| widths[axis] * grid.shape()[axis] + rng.usize(..longest));
    let (periodic, corners): ([bool; N], _) = (from_fn(|_| rng.u8(..3) > 0), rng.bool());
    let block = grid.block(whole);
    let shape: [usize; N] = from_fn(|axis| block[axis].len() + 2 * widths[axis]);
    let model = |step: u8, exchanged: bool| {
        let cell = |at: IxDyn| {
            let (mut index, mut outside) = (0, 0);
            for axis in 0..N {
                let global = (block[axis].start + at[axis]).wrapping_sub(widths[axis]);
                outside += usize::from(!block[axis].contains(&global));
                (periodic[axis] || global < whole[axis]).then_some(())?;
                index = index * whole[axis] + global.wrapping_add(whole[axis]) % whole[axis];
            }
            let set = outside == 0 || (exchanged && (outside == 1 || corners));
            set.then_some(Cell { set, index, step })
        };
        ArrayD::from_shape_fn(&shape[..], |at| cell(at).unwrap_or_default())
    };
    let array = |step: u8| {
        let order = seed as usize + grid.comm().rank() + usize::from(step);
        stored(order, &model(step, false)).into_dimensionality::<Dim<[usize; N]>>().unwrap()
    };
    let halo = Halo::with_widths(widths).periodic(periodic).corners(corners);
    let (mut first, mut second) = (array(1), array(2));
    let mut plan = grid.halo(&first, halo)?;
    plan.exchange(&mut first)?;
    plan.start(&second)?;
    grid.comm().barrier()?;
    plan.finish(&mut second)?;
    assert_eq!(first.into_dyn(), model(1, true), "{halo} on {:?}", grid.shape());
    assert_eq!(second.into_dyn(), model(2, true), "{halo} on {:?}", grid.shape());
    Ok(())
}

#[rankwise::test(ranks = [1, 2, 3, 4, 6, 8])]
fn matches_the_whole_domain(world: &Comm) -> Outcome {
    let mut seeds = 1000 * world.size() as u64..;
    on_every_path(world, |comm| {
        let (line, flat) = (comm.grid([comm.size()])?, comm.grid([1, comm.size()])?);
        let (square, cube) = (comm.balanced_grid::<2>()?, comm.balanced_grid::<3>()?);
        for (seed, longest) in seeds.by_ref().zip([2, 9, 40]) {
            check(&line, seed, longest)?;
            check(&flat, seed, longest)?;
            check(&square, seed, longest)?;
            check(&cube, seed, longest.min(6))?;
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [2])]
fn long_faces_and_two_plans_at_once(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (grid, halo) = (comm.grid([2, 1])?, Halo::with_widths([1, 0]).periodic([true, false]));
        let rows = |rows: [usize; 4], scale| {
            Array2::from_shape_fn((4, 9000), |at| scale * (rows[at.0] * 9000 + at.1))
        };
        let (own, other) = (2 * comm.rank(), 2 - 2 * comm.rank());
        let [mut a, mut b] = [1, 2].map(|scale| rows([9, own, own + 1, 9], scale));
        let (mut of_a, mut of_b) = (grid.halo(&a, halo)?, grid.halo(&b, halo)?);
        if comm.rank() == 0 {
            of_a.start(&a).and(of_b.start(&b))?;
        } else {
            of_b.start(&b).and(of_a.start(&a))?;
        }
        of_a.finish(&mut a).and(of_b.finish(&mut b))?;
        assert!([a, b] == [1, 2].map(|scale| rows([other + 1, own, own + 1, other], scale)));
        Ok(())
    })
}

#[rankwise::test(ranks = [4])]
fn mistakes_are_the_same_error_on_all_ranks(world: &Comm) -> Outcome {
    use ErrorKind::{Argument, Mismatch};
    on_every_path(world, |comm| {
        let (grid, last) = (comm.grid([2, 2])?, usize::from(comm.rank() == 3));
        let plan =
            |shape: [usize; 2], halo| grid.halo(&Array2::<f64>::zeros(shape), halo).map(drop);
        let mixed = match last {
            0 => grid.halo(&Array2::<i64>::zeros((6, 6)), Halo::new(1)).map(drop),
            _ => plan([6, 6], Halo::new(1)),
        };
        refused(mixed, Mismatch, &["elements of i64", "rank 3: halo at", "elements of f64"]);
        refused(plan([6, 6], Halo::new(1 + last)), Mismatch, &["[1, 1]", "rank 3", "[2, 2]"]);
        refused(plan([6, 6], Halo::new(1).corners(last > 0)), Mismatch, &["corners true"]);
        refused(
            plan([6, 6], Halo::new(1).periodic([last > 0, false])),
            Mismatch,
            &["[true, false]"],
        );
        refused(
            plan([6, 6 + last], Halo::new(1)),
            Mismatch,
            &["ranks 1 and 3", "[6, 6]", "[6, 7]", "halo.rs"],
        );
        let thin = [6 - comm.rank() / 2, 6];
        refused(
            plan(thin, Halo::new(2)),
            Argument,
            &["width 2", "rank 2", "length 1 along axis 0", "halo.rs"],
        );
        refused(plan([6, 6], Halo::new(usize::MAX)), Argument, &["wider"]);
        Ok(())
    })
}

#[rankwise::test(ranks = [1, 2])]
fn misuse_leaves_the_plan_usable(world: &Comm) -> Outcome {
    let (grid, peer) = (world.grid([world.size()])?, world.size() - 1 - world.rank());
    let (mut array, mut other) = (Array1::from_elem(3, world.rank()), Array1::zeros(4));
    let mut plan = grid.halo(&array, Halo::new(1).periodic([true]))?;
    let here = format!("halo.rs:{}", line!() + 1);
    refused(plan.exchange(&mut other), ErrorKind::Argument, &["[4]", "[3]", &here]);
    refused(plan.finish(&mut array), ErrorKind::State, &["call start first"]);
    plan.start(&array)?;
    refused(plan.start(&array), ErrorKind::State, &["call finish first"]);
    refused(plan.finish(&mut other), ErrorKind::Argument, &["[4]", "[3]"]);
    array[1] = 7;
    plan.finish(&mut array)?;
    assert_eq!(array.to_vec(), [peer, 7, peer]);
    Ok(())
}

#[rankwise::test(ranks = [2, 3])]
fn a_wrong_shape_is_an_error_on_the_neighbours_too(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (rank, grid) = (comm.rank(), comm.grid([comm.size()])?);
        let (mut array, mut wrong) = (Array1::from_elem(3, 0), Array1::zeros(4));
        let mut plan = grid.halo(&array, Halo::new(1).periodic([true]))?;
        for in_one_call in [true, false] {
            let own = if rank == 0 { &mut wrong } else { &mut array };
            let outcome = match in_one_call {
                true => plan.exchange(own),
                false => plan.start(own).and_then(|()| plan.finish(own)),
            };
            refused(outcome, ErrorKind::Argument, &["[4]", "[3]"]);
            assert_eq!(array.to_vec(), [0; 3]);
        }
        array[1] = 7;
        plan.exchange(&mut array)?;
        assert_eq!(array.to_vec(), [7; 3]);
        Ok(())
    })
}
