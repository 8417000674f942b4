//! The making of communicators and plans. Each is then used once, to check it.

use rankwise::Comm;
use rankwise::op::Sum;

use crate::case::{Case, NO_DATA, Outcome, Trial, check, sums};
use crate::cost::{communicator, tree};
use crate::patterns::{check_faces, check_ghosts, plan_faces, plan_ghosts};

pub const CASES: &[Case] = &[
    Case::new("set-up of duplicate", NO_DATA, tree, duplicate),
    Case::new("set-up of split", NO_DATA, communicator, split).beside(c"MPI_Comm_split"),
    Case::new("set-up of host", NO_DATA, communicator, host).beside(c"MPI_Comm_split"),
    Case::new("set-up of a grid", NO_DATA, communicator, grid),
    Case::new("set-up of a halo", NO_DATA, tree, halo),
    Case::new("set-up of ghosts", NO_DATA, tree, ghosts),
    Case::new("set-up of a transpose", NO_DATA, tree, transpose),
    Case::new("set-up of plan_all_reduce", NO_DATA, tree, plan_all_reduce),
    Case::new("set-up of distributed_array", NO_DATA, tree, distributed_array),
    Case::new("set-up of share", NO_DATA, tree, share),
];

fn check_members(it: &Trial<'_>, comm: &Comm, members: impl Iterator<Item = usize>) -> Outcome {
    check(&comm.all_gather(&[it.rank])?, members)
}

fn duplicate(it: &Trial<'_>) -> Outcome {
    check_members(it, &it.time(|| it.world.duplicate())?, 0..it.ranks)
}

fn split(it: &Trial<'_>) -> Outcome {
    check_members(it, &it.time(|| it.world.split(it.rank % 2))?, (it.rank % 2..it.ranks).step_by(2))
}

fn host(it: &Trial<'_>) -> Outcome {
    let host = it.time(|| it.world.host())?;
    let first = it.rank - it.rank % host.size();
    check_members(it, &host, first..first + host.size())
}

fn grid(it: &Trial<'_>) -> Outcome {
    let grid = it.time(|| it.world.balanced_grid::<2>())?;
    let ([_, columns], [row, column]) = (grid.shape(), grid.coordinates());
    check_members(it, grid.row(), row * columns..(row + 1) * columns)?;
    check_members(it, grid.column(), (column..it.ranks).step_by(columns))
}

fn halo(it: &Trial<'_>) -> Outcome {
    let (grid, mut array) = (it.grid(), it.own(3));
    it.time(|| plan_faces(grid, 0, 1))?.exchange(&mut [&mut array])?;
    check_faces(grid, 0, &array)
}

fn ghosts(it: &Trial<'_>) -> Outcome {
    let mut got = [0.0; 2];
    it.time(|| plan_ghosts(it, 1))?.forward(&it.own(1), &mut got)?;
    check_ghosts(it, &got)
}

fn transpose(it: &Trial<'_>) -> Outcome {
    let grid = it.grid();
    let [rows, columns] = grid.shape();
    let mut plan = it.time(|| grid.transpose([rows, columns, columns], [0, 1, 2], [0, 2, 1]))?;
    let (mut there, mut back) = (vec![0.0; columns], vec![0.0; columns]);
    plan.forward(&it.own(columns), &mut there)?;
    plan.reverse(&there, &mut back)?;
    check(&back, it.own(columns))
}

fn plan_all_reduce(it: &Trial<'_>) -> Outcome {
    let mut plan = it.time(|| it.world.plan_all_reduce(it.own(1), Sum))?;
    plan.start()?;
    check(plan.wait()?, sums(it.ranks, 0..1))
}

fn distributed_array(it: &Trial<'_>) -> Outcome {
    let array = it.time(|| it.world.distributed_array::<f64>(it.ranks))?;
    check(&Vec::from_iter(array.owned()), [it.rank])
}

fn share(it: &Trial<'_>) -> Outcome {
    check(&it.time(|| it.world.share(2, |table| table.fill(7)))?, [7, 7])
}
