use ndarray::{Array1, Array2, Array3, ArrayD, Axis, CowArray, Ix0, arr0, s};
use rankwise::op::Sum;
use rankwise::{Comm, Distribution, ErrorKind, Settings};

use crate::common::*;

/// The same values in one of five memory orders: C, Fortran, reversed, sliced, and all at once.
pub fn stored<T: Copy + Default>(order: usize, model: &ArrayD<T>) -> ArrayD<T> {
    let (fortran, step) = [(false, 1), (true, 1), (false, -1), (false, 2), (true, -2)][order % 5];
    let shape: Vec<_> = model.shape().iter().map(|len| len * isize::unsigned_abs(step)).collect();
    let shape = ndarray::ShapeBuilder::set_f(shape, fortran);
    let mut array = ArrayD::from_elem(shape, T::default());
    array.slice_each_axis_inplace(|_| ndarray::Slice::new(0, None, step));
    array.assign(model);
    array
}

fn numbers(rank: usize, shape: &[usize]) -> ArrayD<f64> {
    ArrayD::from_shape_vec(shape, input(7, rank, shape.iter().product(), whole)).unwrap()
}

#[rankwise::test(ranks = [1, 2, 5])]
fn memory_orders_meet_in_logical_order(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (rank, size) = (comm.rank(), comm.size());
        let shapes: [&[usize]; 7] = [&[], &[9], &[3, 0], &[5, 7], &[37, 41], &[3, 4, 5], &[2; 5]];
        for (turn, shape) in shapes.into_iter().enumerate() {
            let of = |rank| numbers(rank, shape);
            let (own, sum) =
                (stored(rank + turn, &of(rank)), (1..size).fold(of(0), |sum, rank| sum + of(rank)));
            let mut out = stored(rank + turn + 1, &of(99));
            comm.all_reduce_into(&own.view(), &mut out.view_mut(), Sum)?;
            assert_eq!(out, sum);
            out.assign(&own);
            comm.reduce(0, &mut *out, Sum)?;
            assert_eq!(&out, if rank == 0 { &sum } else { &own });
            comm.broadcast(size - 1, &mut out)?;
            assert_eq!(out, if size == 1 { sum.clone() } else { of(size - 1) });
            same(&comm.all_gather(&*own)?, &(0..size).flat_map(of).collect::<Vec<_>>());

            let (mut a, mut b) = (stored(rank + 1, &own), stored(rank + 2, &own));
            comm.batch().with(&mut a, Sum).with(&mut b, Sum).all_reduce()?;
            assert!(a == sum && b == sum);
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [3])]
fn every_kind_of_array_is_a_buffer(world: &Comm) -> Outcome {
    let model = Array2::from_shape_fn((6, 4), |(row, column)| 4 * row + column);

    let mut gaps = model.clone();
    world.all_reduce(&mut gaps.slice_mut(s![1..;2, 1..3]), Sum)?;
    let inside = |row, column| row % 2 == 1 && (1..3).contains(&column);
    assert!(
        gaps.indexed_iter().all(|(at, &n)| n == model[at] * if inside(at.0, at.1) { 3 } else { 1 })
    );

    // Unsharing a small part of an array also packs it.
    let shared = model.to_shared();
    let mut part = shared.clone().slice_move(s![..;3, ..;-2]);
    world.all_reduce(&mut part, Sum)?;
    assert!(part == &model.slice(s![..;3, ..;-2]) * 3 && shared == model);

    let row = model.row(1);
    let repeated = row.broadcast((3, 4)).unwrap();
    same(&world.all_gather(&repeated)?, &[4, 5, 6, 7].repeat(9));
    let mut cow = CowArray::from(repeated);
    world.batch().with(&mut cow, Sum).all_reduce()?;
    assert_eq!(cow, &repeated * 3);

    let mut single: ndarray::Array<_, Ix0> = arr0(2_u8);
    world.all_reduce(&mut single, Sum)?;
    assert_eq!(single, arr0(6));
    Ok(())
}

#[rankwise::test(ranks = [2])]
fn views_longer_than_a_piece(world: &Comm) -> Outcome {
    // Wide elements make 2.4 MB, which is cut inside a row, of few steps.
    let of = |scale: u64| {
        Array3::from_shape_fn((3, 41, 77), |(i, j, k)| {
            [scale * (i * 9000 + j * 100 + k) as u64; 32]
        })
        .into_dyn()
    };
    let (own, sum) = (of(world.rank() as u64 + 1), of(3));
    let mut array = stored(1 + world.rank(), &own);
    on_every_path(world, |comm| {
        array.assign(&own);
        comm.all_reduce(&mut array, Sum)?;
        assert!(array == sum);
        let part = comm.scatter_axis(1, Axis(1), Distribution::interleaved, Some(&array))?;
        assert!(comm.all_gather_axis(Axis(1), Distribution::interleaved, &part)? == sum);
        Ok(())
    })
}

#[rankwise::test(ranks = [2])]
fn shapes_must_match(world: &Comm) -> Outcome {
    let comm = world.with_settings(Settings::new().check(true))?;
    let mut array = Array2::<f64>::ones([(2, 3), (3, 2)][comm.rank()]);
    refused(comm.all_reduce(&mut array, Sum), ErrorKind::Mismatch, &["[2, 3]", "[3, 2]"]);
    let (input, mut output) = (Array2::<f64>::ones((2, 3)), Array2::zeros((3, 2)));
    refused(
        comm.all_reduce_into(&input, &mut output, Sum),
        ErrorKind::Argument,
        &["[2, 3]", "[3, 2]"],
    );
    // One axis goes with any shape.
    match comm.rank() {
        0 => comm.all_reduce(&mut array, Sum).map(|()| assert_eq!(array.sum(), 12.0)),
        _ => comm.all_reduce(&mut Array1::<f64>::ones(6), Sum),
    }
}

#[rankwise::test(ranks = [1, 3, 4, 5])]
fn scatter_and_gather_along_an_axis(world: &Comm) -> Outcome {
    let deals: [fn(usize, usize) -> _; 3] =
        [Distribution::block, Distribution::interleaved, |len, ranks| {
            Distribution::block_cyclic(len, ranks, 2)
        }];
    on_every_path(world, |comm| {
        let (rank, mut turn) = (comm.rank(), 0);
        for shape in [&[11][..], &[2, 13], &[0, 5], &[5, 3, 14]] {
            let model = numbers(0, shape);
            for (axis, deal) in
                (0..shape.len()).flat_map(|axis| deals.map(|deal| (Axis(axis), deal)))
            {
                turn += 1;
                let root = turn % comm.size();
                let whole = (rank == root).then(|| stored(turn, &model));
                let part = comm.scatter_axis(root, axis, deal, whole.as_deref())?;
                let own: Vec<_> = deal(model.len_of(axis), comm.size())?.indices(rank).collect();
                assert_eq!(part, model.select(axis, &own));
                assert!(part.is_standard_layout());

                let part = stored(turn + rank, &part);
                assert_eq!(comm.gather_axis(root, axis, deal, &part)?, whole);
                assert_eq!(comm.all_gather_axis(axis, deal, &part)?, model);
            }
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [3])]
fn wrong_shapes_along_an_axis_fail_on_all_ranks(world: &Comm) -> Outcome {
    use ErrorKind::{Argument, Mismatch};
    on_every_path(world, |comm| {
        let (block, last) = (Distribution::block, usize::from(comm.rank() == 2));
        let whole = (comm.rank() == 0).then(|| numbers(0, &[4, 5]));
        let gather = |shape: &[usize]| comm.gather_axis(0, Axis(0), block, &numbers(0, shape));
        refused(
            comm.scatter_axis(0, Axis(2), block, whole.as_deref()),
            Argument,
            &["axis 2", "[4, 5]", "arrays.rs"],
        );
        refused(
            comm.scatter_axis(1, Axis(0), block, whole.as_deref()),
            Argument,
            &["rank 1", "None"],
        );
        refused(comm.scatter_axis(3, Axis(0), block, whole.as_deref()), Argument, &["root 3"]);
        refused(
            comm.scatter_axis(0, Axis(0), |_, ranks| block(9, ranks), whole.as_deref()),
            Argument,
            &["length 4", "9 over"],
        );
        let flat = ndarray::Array2::<f64>::zeros((4, 5));
        let other_axes = match last {
            0 => comm.scatter_axis(0, Axis(0), block, Some(&flat)).map(drop),
            _ => comm.scatter_axis::<f64, ndarray::Ix3>(0, Axis(0), block, None).map(drop),
        };
        refused(other_axes, Mismatch, &["rank 2", "3 axes", "[4, 5]"]);
        refused(
            gather(&[2, 5 + last]),
            Mismatch,
            &["[_, 5]", "rank 2 has the shape [_, 6]", "arrays.rs"],
        );
        refused(
            gather(&[2, 2, 2][last..]),
            Mismatch,
            &["[_, 2, 2]", "rank 2 has the shape [_, 2] "],
        );
        refused(gather(&[2 + last, 5]), Argument, &["rank 0 has the length 2", "owns 3 of 7"]);
        refused(gather(&[]), Argument, &["axis 0", "[]"]);
        Ok(())
    })
}

#[rankwise::test(ranks = [1, 2])]
fn a_view_of_more_bytes_than_there_are_addresses_is_an_error(world: &Comm) -> Outcome {
    let one = arr0(1.0_f64);
    let huge = one.broadcast(1_usize << 61).unwrap();
    on_every_path(world, |comm| {
        refused(comm.send(0, 0, &huge), ErrorKind::Memory, &["no memory"]);
        refused(comm.all_gather(&huge), ErrorKind::Memory, &["no memory"]);
        refused(comm.sparse_exchange([(0, huge), (0, huge)]), ErrorKind::Memory, &["no memory"]);
        Ok(())
    })
}
