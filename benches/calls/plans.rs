//! Halos, planned sums, a whole solver and long moves, against the best way to write each in C.

use ndarray::{ArrayViewMut2, aview_mut1};
use rankwise::op::Sum;
use rankwise::{Halo, Ragged};

use crate::Outcome;
use crate::bench::{Bench, Buffers};

fn view(values: &mut [f64], rows: usize, columns: usize) -> ArrayViewMut2<'_, f64> {
    let values = aview_mut1(&mut values[..rows * columns]);
    values.into_shape_with_order((rows, columns)).expect("as many values as cells")
}

fn bytes(n: usize) -> String {
    match 8 * n {
        bytes @ ..1024 => format!("{bytes} B"),
        bytes @ ..1_048_576 => format!("{} KiB", bytes >> 10),
        bytes => format!("{} MiB", bytes >> 20),
    }
}

pub fn plans(bench: &Bench<'_>) -> Outcome {
    halos(bench)?;
    for n in [1, 40] {
        let mut plan = bench.world.plan_all_reduce(vec![1.0; n], Sum)?;
        let theirs = ("start_all_reduce|poll_all_reduce", n);
        bench.compare(&format!("planned sum of {n}"), theirs, [n, 0], |_, _| {
            plan.start().and_then(|()| plan.wait().map(drop))
        })?;
    }
    heat(bench)?;
    moves(bench)
}

/// Ranks 0 and 1 exchange one face, and so do 2 and 3, and so on.
fn halos(bench: &Bench<'_>) -> Outcome {
    let pair = bench.world.split(bench.world.rank() / 2)?;
    let (above, beside) = (pair.grid([2, 1])?, pair.grid([1, 2])?);
    let theirs = "row_isend|row_polled|row_persistent|row_sendrecv|row_send_first";
    for n in [1, 64, 384, 512, 8192, 131_072, 524_288] {
        let mut plan = above.halo(&view(&mut vec![0.0; 3 * n], 3, n), Halo::with_widths([1, 0]))?;
        // The array moves on by a row in each turn, so that a rank sends what it has just received.
        let start = |turn: usize| n * if pair.rank() == 0 { turn % 4 } else { 3 - turn % 4 };
        bench.compare(&format!("halo of {}", bytes(n)), (theirs, n), [6 * n, 0], |it, turn| {
            plan.exchange(&mut view(&mut it.a[start(turn)..], 3, n))
        })?;
        if [8192, 524_288].contains(&n) {
            let name = format!("halo in two calls, {}", bytes(n));
            bench.compare(&name, (theirs, n), [6 * n, 0], |it, turn| {
                let array = &mut view(&mut it.a[start(turn)..], 3, n);
                plan.start(array).and_then(|()| plan.finish(array))
            })?;
        }
    }
    let theirs = "column_isend|column_polled|column_sendrecv|column_send_first|column_vector";
    for n in [64, 512, 8192] {
        let halo = Halo::with_widths([0, 1]);
        let mut plan = beside.halo(&view(&mut vec![0.0; 66 * n], n, 66), halo)?;
        let name = format!("halo column of {}", bytes(n));
        bench.compare(&name, (theirs, n), [66 * n, 2 * n], |it, _| {
            plan.exchange(&mut view(&mut it.a, n, 66))
        })?;
    }
    Ok(())
}

/// Five-point Jacobi on half of 64 × 64 cells, with a sum in each step. Both contenders call the
/// same C for the arithmetic. With four faces, the other rank stands for all neighbours.
fn heat(bench: &Bench<'_>) -> Outcome {
    const SHAPE: [usize; 2] = [34, 66];
    let (pair, [rows, columns]) = (bench.world.split(bench.world.rank() / 2)?, SHAPE);
    let (relax, cells) = (bench.baseline.case("relax", 0), rows * columns);
    let (mut blank, up_down) = (vec![0.0; cells], Halo::with_widths([1, 0]));
    let blank = view(&mut blank, rows, columns);
    let mut one = pair.grid([2, 1])?.halo(&blank, up_down)?;
    let mut four = [
        pair.grid([2, 1])?.halo(&blank, up_down.periodic([true; 2]))?,
        pair.grid([1, 2])?.halo(&blank, Halo::with_widths([0, 1]).periodic([true; 2]))?,
    ];
    for (name, faces) in [("heat 64 × 64, 1 face", 1), ("heat 64 × 64, 4 faces", 4)] {
        let theirs = ("heat_isend|heat_polled|heat_send_first", faces);
        bench.compare(name, theirs, [cells + 4 * rows; 2], |Buffers { a, b }, turn| {
            let (old, new) = if turn % 2 == 0 { (a, b) } else { (b, a) };
            let array = &mut view(old, rows, columns);
            if faces == 1 {
                one.exchange(array)?;
            } else {
                four.iter_mut().try_for_each(|plan| plan.start(array))?;
                four.iter_mut().try_for_each(|plan| plan.finish(array))?;
            }
            relax(old, new, 1);
            pair.all_reduce(&mut new[cells], Sum)
        })?;
    }
    Ok(())
}

type Move<'a> = &'a dyn Fn(&mut [f64], &mut [f64], usize) -> rankwise::Result<()>;

/// What a rank sends is what it has received in the turn before.
fn moves(bench: &Bench<'_>) -> Outcome {
    let (world, n) = (bench.world, 131_072);
    let (rank, size) = (world.rank(), world.size());
    let compare = |name: &str, ours: Move<'_>| {
        let theirs = format!("fresh_{name}");
        bench.compare(&format!("{name} of 1 MiB"), (&theirs, n), [n * size; 2], |it, turn| {
            ours(&mut it.a, &mut it.b, turn)
        })
    };
    let theirs = (rank ^ 1) * n..(rank ^ 1) * n + n;
    compare("broadcast", &|a, _, turn| world.broadcast(turn % size, &mut a[..n]))?;
    compare("gather", &|a, b, turn| match turn % size {
        root if root == rank => world.gather_into(root, &a[..n], Some(b)),
        root => world.gather_into(root, &b[theirs.clone()], None::<&mut [f64]>),
    })?;
    compare("scatter", &|a, b, turn| match turn % size {
        root if root == rank => world.scatter_into(root, Some(b), &mut a[..n]),
        root => world.scatter_into(root, None::<&[f64]>, &mut b[theirs.clone()]),
    })?;
    compare("all_gather", &|a, b, turn| match turn % 2 {
        0 => world.all_gather_into(&a[theirs.clone()], b),
        _ => world.all_gather_into(&b[theirs.clone()], a),
    })?;
    compare("all_to_all", &|a, b, turn| match turn % 2 {
        0 => world.all_to_all_into(a, b),
        _ => world.all_to_all_into(b, a),
    })?;

    for n in [1, 512, 8192, 131_072] {
        let parts = Ragged::from_counts(vec![1.0; n * size], vec![n; size])?;
        let name = format!("sparse_exchange against all_to_all_ragged, {}", bytes(n));
        bench.alternate(&name, |sparse, turns| {
            (0..turns).try_for_each(|_| match sparse {
                true => world.sparse_exchange(parts.parts().enumerate()).map(drop),
                false => world.all_to_all_ragged(&parts).map(drop),
            })
        })?;
    }
    Ok(())
}
