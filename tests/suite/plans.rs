//! The channels under halos and planned sums.

use ndarray::{Array1, Array2};
use rankwise::op::Sum;
use rankwise::{Comm, ErrorKind, Grid, Halo, HaloPlan, Settings};

use crate::common::*;

const RING: [bool; 2] = [true, false];

/// One row of `len` cells between two ghost rows, on a ring of ranks.
struct Strip {
    plan: HaloPlan<usize, 2>,
    cells: Array2<usize>,
    /// The ranks before this one, itself, and after it.
    ranks: [usize; 3],
    mark: usize,
}

impl Strip {
    fn new(grid: &Grid<2>, len: usize, mark: usize) -> rankwise::Result<Self> {
        let (rank, size) = (grid.comm().rank(), grid.comm().size());
        let cells = Array2::zeros((3, len));
        let plan = grid.halo(&cells, Halo::with_widths([1, 0]).periodic(RING))?;
        Ok(Self { plan, cells, ranks: [size - 1, 0, 1].map(|by| (rank + by) % size), mark })
    }

    fn row(&self, at: usize) -> Array1<usize> {
        Array1::from_iter(
            (0..self.cells.ncols()).map(|i| (self.mark << 24) + 8 * i + self.ranks[at]),
        )
    }

    fn fill(&mut self) {
        self.mark += 100_003;
        let own = self.row(1);
        self.cells.row_mut(1).assign(&own);
    }

    fn start(&mut self) -> Outcome {
        self.fill();
        self.plan.start(&self.cells)
    }

    fn check(&self) {
        assert!((0..3).all(|at| self.cells.row(at) == self.row(at)), "mark {}", self.mark);
    }

    fn finish(&mut self) -> Outcome {
        self.plan.finish(&mut self.cells).map(|()| self.check())
    }

    fn exchange(&mut self) -> Outcome {
        self.fill();
        self.plan.exchange(&mut self.cells).map(|()| self.check())
    }
}

/// More than the segment holds, and more than MPICH has communicators.
#[rankwise::test(ranks = [2])]
fn ten_thousand_are_made_and_dropped_in_any_order(world: &Comm) -> Outcome {
    let comm = world.with_settings(Settings::new().check(false))?;
    let grid = comm.grid([2, 1])?;
    let mut shared = fastrand::Rng::with_seed(5);
    let mut own = fastrand::Rng::with_seed(comm.rank() as u64);
    let (mut live, mut unused) = (Vec::new(), Vec::new());
    for mark in 0..10_000 {
        let mut strip = Strip::new(&grid, [1, 7, 8, 100][shared.usize(..4)], mark)?;
        strip.exchange()?;
        live.push(strip);
        if shared.u8(..5) < 2 {
            let mut last = live.swap_remove(shared.usize(..live.len()));
            // Some are dropped half way, and each rank drops them when it likes.
            if shared.bool() {
                last.start()?;
            }
            unused.push(last);
        }
        if own.u8(..3) == 0 && !unused.is_empty() {
            unused.swap_remove(own.usize(..unused.len()));
        }
    }
    live.iter_mut().try_for_each(Strip::exchange)
}

/// The last length fits no segment. One rank uses the array directly, and the others do not.
#[rankwise::test(ranks = [2, 3])]
fn both_forms_meet_at_every_length(world: &Comm) -> Outcome {
    let mut lengths = vec![1, 7, 8, 127, 128, 9000, 530_000];
    on_every_path(world, |comm| {
        let grid = comm.grid([comm.size(), 1])?;
        for &len in &lengths {
            let mut strip = Strip::new(&grid, len, len)?;
            for turn in 0..if len > 9000 { 1 } else { 3 } {
                match comm.rank() == turn {
                    true => strip.exchange()?,
                    false => strip.start().and_then(|()| strip.finish())?,
                }
            }
        }
        lengths.truncate(6);
        Ok(())
    })
}

#[rankwise::test(ranks = [2])]
fn a_neighbour_finishes_with_a_plan_that_was_started_and_dropped(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for len in [1, 20_000] {
            let mut strip = Strip::new(&comm.grid([2, 1])?, len, len)?;
            if comm.rank() == 0 {
                strip.start()?;
                drop(strip);
                comm.barrier()?;
            } else {
                comm.barrier()?;
                strip.exchange()?;
            }
            comm.barrier()?;
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [4])]
fn two_grids_are_a_mismatch(world: &Comm) -> Outcome {
    let grids = [world.grid([4, 1])?, world.grid([2, 2])?];
    let plan = grids[world.rank() / 3].halo(&Array2::<u8>::zeros((3, 3)), Halo::new(1));
    refused(plan, ErrorKind::Mismatch, &["[4, 1]", "rank 3", "[2, 2]"]);
    Strip::new(&grids[0], 3, 0)?.exchange()
}

/// A communicator with a plan sends all its exchanges through channels of its own.
#[rankwise::test(ranks = [2, 3, 5])]
fn a_planned_sum_is_compared_with_other_calls(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (size, is_odd) = (comm.size(), comm.rank() == 1);
        let [mut first, mut second] =
            [0, 1].map(|_| comm.plan_all_reduce(vec![1; 3], Sum).unwrap());
        let run =
            |plan: &mut rankwise::Plan<usize>| plan.start().and_then(|()| plan.wait().map(drop));
        refused(run(if is_odd { &mut second } else { &mut first }), ErrorKind::Mismatch, &[]);
        let other = if is_odd { comm.barrier() } else { run(&mut first) };
        refused(other, ErrorKind::Mismatch, &["barrier", "Plan::start"]);

        first.start().and(second.start())?;
        for len in LENGTHS {
            let request = comm.start_all_reduce(vec![1; len], Sum)?;
            let mut values = vec![2; len];
            comm.all_reduce(&mut values, Sum)?;
            same(&[request.wait()?, values], &[vec![size; len], vec![2 * size; len]]);
        }
        same(&[second.wait()?.to_vec(), first.wait()?.to_vec()], &[vec![size; 3], vec![size; 3]]);
        Ok(())
    })
}
