use rankwise::op::Sum;
use rankwise::{Comm, ErrorKind};

use crate::common::*;
use crate::reduce::check;

#[rankwise::test(ranks = [1, 2, 3, 4, 6])]
fn rows_and_columns(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let grid = comm.balanced_grid::<2>()?;
        let ([rows, columns], [row, column]) = (grid.shape(), grid.coordinates());
        assert_eq!((rows * columns, row * columns + column), (comm.size(), comm.rank()));
        assert_eq!((grid.row().rank(), grid.column().rank()), (column, row));
        for (across, down) in [(0, 1), (40, 40), (40, 9000), (9000, 3)] {
            let (a, b) =
                (|rank| input(1, rank, across, affine), |rank| input(2, rank, down, affine));
            let in_row = fold((0..columns).map(|at| row * columns + at), a, &compose());
            let in_column = fold((0..rows).map(|at| at * columns + column), b, &compose());

            let (mut x, mut y) = (a(comm.rank()), b(comm.rank()));
            grid.row().all_reduce(&mut x, compose())?;
            grid.column().all_reduce(&mut y, compose())?;
            assert!(x == in_row && y == in_column);

            let (mut x, mut y) = (a(comm.rank()), b(comm.rank()));
            grid.all_reduce_row_and_column(&mut x, &mut y, compose())?;
            assert!(x == in_row && y == in_column);
        }
        let (mut x, mut y) = ([1.0], [1_u8]);
        comm.grid([1, comm.size()])?.all_reduce_row_and_column(&mut x, &mut y, Sum)?;
        assert_eq!((x, y), ([comm.size() as f64], [1]));
        Ok(())
    })
}

#[rankwise::test(ranks = [4, 8])]
fn three_axes_and_shapes_that_do_not_fit(world: &Comm) -> Outcome {
    let grid = world.grid([world.size() / 4, 2, 2])?;
    for (axis, stride) in [4, 2, 1].into_iter().enumerate() {
        let first = world.rank() - grid.coordinates()[axis] * stride;
        let line: Vec<_> = (0..grid.shape()[axis]).map(|at| first + at * stride).collect();
        assert_eq!(grid.along(axis)?.all_gather(&world.rank())?, line);
    }
    refused(grid.along(3), ErrorKind::Argument, &["axis 3"]);
    refused(
        world.grid([3, 3]),
        ErrorKind::Argument,
        &["[3, 3]", "9 ranks", &format!("are {}", world.size())],
    );
    refused(world.grid([0, 4]), ErrorKind::Argument, &["[0, 4]"]);
    refused(world.grid([usize::MAX, usize::MAX]), ErrorKind::Argument, &["needs"]);
    Ok(())
}

#[rankwise::test(ranks = [1, 2, 4, 5])]
fn splits_overlap_and_keep_order(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (odd, low) = (comm.split(usize::MAX - comm.rank() % 2)?, comm.split(comm.rank() / 3)?);
        let peers: Vec<_> = (comm.rank() % 2..comm.size()).step_by(2).collect();
        assert_eq!(odd.all_gather(&comm.rank())?, peers);
        for len in [3, 6000] {
            [&odd, &low, comm]
                .into_iter()
                .try_for_each(|comm| check(comm, len, affine, compose()))?;
        }
        Ok(())
    })
}
