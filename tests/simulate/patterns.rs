//! Messages, the turns of plans, and the patterns in which a rank meets few others.

use rankwise::op::Sum;
use rankwise::{Ghosts, Grid, Halo, HaloFields};

use crate::case::{
    Case, KIB, LONG, NO_DATA, Outcome, SHORT, Size, Trial, check, sums, value, values,
};
use crate::cost::{Cost, Shape, neighbours, pairs, sparse, tree};

pub const CASES: &[Case] = &[
    Case::new("send_receive", MESSAGES, neighbours, send_receive)
        .beside(c"MPI_Sendrecv")
        .check_also(LONG),
    Case::new("halo", MESSAGES, neighbours, halo).beside(c"4 MPI_Isend"),
    Case::new("neighbors", MESSAGES, neighbours, neighbors).beside(c"2 MPI_Isend"),
    Case::new("set-up of neighbors", NO_DATA, sparse, set_up_of_neighbors),
    Case::new("ghosts", MESSAGES, neighbours, ghosts).beside(c"2 MPI_Isend"),
    Case::new("ghosts in reverse", SHORT, neighbours, ghosts_in_reverse).beside(c"2 MPI_Isend"),
    Case::new("sparse_exchange", MESSAGES, sparse, sparse_exchange)
        .beside(c"MPI_Alltoall, 2 MPI_Isend")
        .check_also(LONG),
    Case::new("migrate", MESSAGES, sparse, migrate).beside(c"MPI_Alltoall, 2 MPI_Isend"),
    Case::new("transpose of pencils", SHORT, along_a_row, transpose),
    Case::new("all_reduce_row_and_column", SHORT, tree, row_and_column),
    Case::new("an epoch with a get", SHORT, sparse, get),
    Case::new("an epoch with a put", SHORT, sparse, put),
    Case::new("tasks, four a rank", NO_DATA, tree, tasks),
];

const MESSAGES: &[Size] = &[Size::Each(8), Size::Each(KIB), LONG];

/// A rank sends a message to each other one in its row of a square grid.
pub fn along_a_row(shape: Shape) -> Cost {
    pairs(Shape { ranks: shape.ranks.isqrt().max(2), ..shape })
}

fn send_receive(it: &Trial<'_>) -> Outcome {
    let [before, after] = it.neighbours();
    let got = it.time(|| it.world.send_receive(after, before, 0, &it.own(it.len)))?;
    check(&got, values(before, 0..it.len))
}

/// Four faces of `len` values each. The two axes have an array each, since a square one with long
/// faces would not fit the memory.
fn halo(it: &Trial<'_>) -> Outcome {
    let grid = it.grid();
    let mut plans = [plan_faces(grid, 0, it.len)?, plan_faces(grid, 1, it.len)?];
    let mut arrays = [it.own(3 * it.len), it.own(3 * it.len)];
    it.time(|| {
        plans.iter_mut().zip(&arrays).try_for_each(|(plan, array)| plan.start(&[array]))?;
        plans.iter_mut().zip(&mut arrays).try_for_each(|(plan, array)| plan.finish(&mut [array]))
    })?;
    (0..2).try_for_each(|axis| check_faces(grid, axis, &arrays[axis]))
}

/// For an array that has one layer of `len` cells along `axis`, between two layers of ghost cells.
pub fn plan_faces(grid: &Grid<2>, axis: usize, len: usize) -> rankwise::Result<HaloFields<f64>> {
    let (mut shape, mut widths) = ([len; 2], [0; 2]);
    (shape[axis], widths[axis]) = (3, 1);
    grid.halo_fields(&shape, 1, Halo::with_widths(widths).periodic([true; 2]))
}

pub fn check_faces(grid: &Grid<2>, axis: usize, array: &[f64]) -> Outcome {
    let len = array.len() / 3;
    let owner = |step| grid.shift(axis, step, true).map(|rank| rank.expect("it is periodic"));
    let owners = [owner(-1)?, owner(0)?, owner(1)?];
    let expected = |at: usize| match axis {
        0 => value(owners[at / len], len + at % len),
        _ => value(owners[at % 3], at / 3 * 3 + 1),
    };
    check(array, (0..array.len()).map(expected))
}

/// Each rank owns `len` values, and needs all those of its two neighbours.
pub fn plan_ghosts(it: &Trial<'_>, len: usize) -> rankwise::Result<Ghosts<f64>> {
    let needed = it.neighbours().into_iter().flat_map(|rank| rank * len..(rank + 1) * len);
    it.world.ghosts(len, &Vec::from_iter(needed))
}

pub fn check_ghosts(it: &Trial<'_>, got: &[f64]) -> Outcome {
    check(got, it.neighbours().into_iter().flat_map(|rank| values(rank, 0..got.len() / 2)))
}

fn ghosts(it: &Trial<'_>) -> Outcome {
    let (mut plan, mut got) = (plan_ghosts(it, it.len)?, vec![0.0; 2 * it.len]);
    it.time(|| plan.forward(&it.own(it.len), &mut got))?;
    check_ghosts(it, &got)
}

fn ghosts_in_reverse(it: &Trial<'_>) -> Outcome {
    let (mut plan, mut got) = (plan_ghosts(it, it.len)?, vec![0.0; it.len]);
    it.time(|| plan.reverse(&it.own(2 * it.len), &mut got, Sum))?;
    let [before, after] = it.neighbours();
    check(&got, (0..it.len).map(|at| value(before, it.len + at) + value(after, at)))
}

fn sorted_neighbours(it: &Trial<'_>) -> [usize; 2] {
    let [before, after] = it.neighbours();
    [before.min(after), before.max(after)]
}

fn neighbors(it: &Trial<'_>) -> Outcome {
    let mut plan = it.world.neighbors(it.neighbours().map(|rank| (rank, it.len)))?;
    let (own, mut got) = (it.own(it.len).repeat(2), vec![0.0; 2 * it.len]);
    it.time(|| plan.forward(&own, &mut got))?;
    check(&got, sorted_neighbours(it).into_iter().flat_map(|rank| values(rank, 0..it.len)))
}

fn set_up_of_neighbors(it: &Trial<'_>) -> Outcome {
    let plan = it.time(|| it.world.neighbors::<f64>(it.neighbours().map(|rank| (rank, 1))))?;
    check(plan.sources(), sorted_neighbours(it).map(|rank| (rank, 1)))
}

fn sparse_exchange(it: &Trial<'_>) -> Outcome {
    let own = it.own(it.len);
    let got = it.time(|| it.world.sparse_exchange(it.neighbours().map(|rank| (rank, &own))))?;
    check(&got, sorted_neighbours(it).map(|rank| (rank, values(rank, 0..it.len).collect())))
}

/// The first half of a rank's items goes to the rank before it, and the second half to the one after.
fn migrate(it: &Trial<'_>) -> Outcome {
    let ([before, after], mut items) = (it.neighbours(), it.own(2 * it.len));
    let owner = |item: &f64| if *item < value(it.rank, it.len) { before } else { after };
    it.time(|| it.world.migrate(&mut items, owner))?;
    let sent = |rank| values(rank, if rank == after { 0..it.len } else { it.len..2 * it.len });
    check(&items, sorted_neighbours(it).into_iter().flat_map(sent))
}

/// A rank has `len` values for each rank of its row.
fn transpose(it: &Trial<'_>) -> Outcome {
    let grid = it.grid();
    let [rows, columns] = grid.shape();
    let shape = [rows * it.len, columns, columns];
    let mut plan = grid.transpose(shape, [0, 1, 2], [0, 2, 1])?;
    let ([row, column], block) = (grid.coordinates(), it.len * columns);
    let mut got = vec![0.0; block];
    it.time(|| plan.forward(&it.own(block), &mut got))?;
    let expected = |at| value(row * columns + at % columns, at / columns * columns + column);
    check(&got, (0..block).map(expected))
}

fn row_and_column(it: &Trial<'_>) -> Outcome {
    let grid = it.grid();
    let ([rows, columns], [row, column]) = (grid.shape(), grid.coordinates());
    let own = |rank| values(rank, 0..it.len).collect::<Vec<_>>();
    let (mut in_row, mut in_column) = (own(column), own(row));
    it.time(|| grid.all_reduce_row_and_column(&mut in_row, &mut in_column, Sum))?;
    check(&in_row, sums(columns, 0..it.len))?;
    check(&in_column, sums(rows, 0..it.len))
}

fn get(it: &Trial<'_>) -> Outcome {
    let (mut array, mut got) = (it.world.distributed_array(it.ranks * it.len)?, vec![0.0; it.len]);
    array.local_mut().copy_from_slice(&it.own(it.len));
    let [_, after] = it.neighbours();
    it.time(|| array.read(|epoch| epoch.get(after * it.len, &mut got)))?;
    check(&got, values(after, 0..it.len))
}

fn put(it: &Trial<'_>) -> Outcome {
    let mut array = it.world.distributed_array(it.ranks * it.len)?;
    let [before, after] = it.neighbours();
    it.time(|| array.write(|epoch| epoch.put(after * it.len, &it.own(it.len))))?;
    check(array.local(), values(before, 0..it.len))
}

/// The tasks take no time, so this is the cost of dealing them and of finding that none is left.
fn tasks(it: &Trial<'_>) -> Outcome {
    let mut claims = vec![0_u32; 4 * it.ranks];
    let mut tasks = it.world.tasks(claims.len())?;
    it.time(|| {
        while let Some(task) = tasks.claim()? {
            claims[task] += 1;
        }
        // A rank must answer the others until they are done too.
        it.world.barrier()
    })?;
    it.world.all_reduce(&mut claims, Sum)?;
    check(&claims, vec![1; claims.len()])
}
