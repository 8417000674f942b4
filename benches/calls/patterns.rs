//! Neighbours, ghosts, a whole CG, transposes and halos of several fields.

use rankwise::Halo;
use rankwise::op::Sum;

use crate::Outcome;
use crate::bench::{Bench, Buffers};

pub fn patterns(bench: &Bench<'_>) -> Outcome {
    neighbors(bench)?;
    ghosts(bench)?;
    cg(bench)?;
    transposes(bench)?;
    fields(bench)
}

/// The ranks of a pair trade all their elements. What one gets is what it sends next.
fn neighbors(bench: &Bench<'_>) -> Outcome {
    let pair = bench.world.split(bench.world.rank() / 2)?;
    let peer = 1 - pair.rank();
    for n in [1, 8, 64, 512, 8192, 32_768, 131_072, 1_048_576] {
        let mut plan = pair.neighbors([(peer, n)])?;
        let theirs = ("neighbor_alltoallv|neighbor_waitall", n);
        bench.compare(
            &format!("neighbors, {n} doubles"),
            theirs,
            [n; 2],
            |Buffers { a, b }, turn| {
                let (from, to) = if turn % 2 == 0 { (a, b) } else { (b, a) };
                plan.forward(from, to)
            },
        )?;
    }
    bench.compare("neighbors, making a plan of 26 parts", ("make_graph", 64), [0; 2], |_, _| {
        pair.neighbors::<f64>([(peer, 64); 26]).map(drop)
    })
}

/// Each rank of a pair needs every second element of the other's. What it gets is what it sends next.
fn ghosts(bench: &Bench<'_>) -> Outcome {
    let pair = bench.world.split(bench.world.rank() / 2)?;
    for n in [1, 8, 64, 512, 8192, 131_072, 1_048_576] {
        let needed = Vec::from_iter((0..n).map(|at| 2 * (n * (1 - pair.rank()) + at)));
        let (mut plan, theirs) = (
            pair.ghosts(2 * n, &needed)?,
            "ghosts_isend|ghosts_polled|ghosts_sendrecv|ghosts_send_first",
        );
        bench.compare(
            &format!("{n} ghosts"),
            (theirs, n),
            [3 * n; 2],
            |Buffers { a, b }, turn| {
                let (from, to) = if turn % 2 == 0 { (a, b) } else { (b, a) };
                plan.forward(&from[..2 * n], &mut to[..n])
            },
        )?;
    }
    Ok(())
}

/// The other rank stands for all 26 neighbours. Both contenders call the same C for the arithmetic.
fn cg(bench: &Bench<'_>) -> Outcome {
    const CELLS: usize = 512;
    let pair = bench.world.split(bench.world.rank() / 2)?;
    let mut plans = Vec::new();
    for side in (0..27).filter(|&side| side != 13) {
        let touches = |cell: &usize| {
            (0..3).all(|axis| {
                [7, cell >> (3 * axis) & 7, 0][side / 3_usize.pow(axis) % 3]
                    == cell >> (3 * axis) & 7
            })
        };
        let needed =
            Vec::from_iter((0..CELLS).filter(touches).map(|it| CELLS * (1 - pair.rank()) + it));
        plans.push((pair.ghosts(CELLS, &needed)?, needed.len()));
    }
    let [multiply, descend, turn_to] =
        ["cg_multiply", "cg_descend", "cg_turn"].map(|it| bench.baseline.case(it, 0));
    let theirs = ("cg_isend|cg_polled|cg_send_first", 0);
    bench.compare("CG, 8³ cells a rank", theirs, [3 * CELLS; 2], |Buffers { a, b }, turn| {
        let (own, mut ghosts) = a.split_at_mut(CELLS);
        plans.iter_mut().try_for_each(|(plan, _)| plan.start_forward(own))?;
        for (plan, len) in &mut plans {
            plan.finish_forward(ghosts.split_off_mut(..*len).expect("room for the ghosts"))?;
        }
        multiply(a, b, turn);
        pair.all_reduce(&mut a[2 * CELLS], Sum)?;
        descend(a, b, turn);
        pair.all_reduce(&mut a[2 * CELLS], Sum)?;
        turn_to(a, b, turn);
        Ok(())
    })
}

/// A cube of complex doubles goes from slabs along one axis to slabs along the next, and so on.
fn transposes(bench: &Bench<'_>) -> Outcome {
    let pair = bench.world.split(bench.world.rank() / 2)?.grid([2])?;
    let best = "transpose_packed|transpose_by_hand|transpose_typed";
    for (name, theirs, side) in
        [("64³", best, 64), ("64³, against packing", "transpose_packed", 64), ("256³", best, 256)]
    {
        let mut plan = pair.transpose([side; 3], [0, 1, 2], [1, 0, 2])?;
        bench.compare(
            &format!("transpose of {name}"),
            (theirs, side),
            [side.pow(3); 2],
            |Buffers { a, b }, turn| {
                let (from, to) = if turn % 2 == 0 { (a, b) } else { (b, a) };
                plan.forward(from.as_chunks::<2>().0, to.as_chunks_mut().0)
            },
        )?;
    }
    Ok(())
}

/// The baseline is rankwise's own halo of one array.
fn fields(bench: &Bench<'_>) -> Outcome {
    let pair = bench.world.split(bench.world.rank() / 2)?;
    for (name, ranks, side) in [
        ("rows", [2, 1], 66),
        ("columns", [1, 2], 66),
        ("rows", [2, 1], 514),
        ("columns", [1, 2], 514),
    ] {
        let (grid, halo) = (pair.grid(ranks)?, Halo::new(1).periodic(ranks.map(|it| it > 1)));
        let mut one = ndarray::Array2::from_elem((side, side), [1.0; 8]);
        let mut eight = [(); 8].map(|()| vec![1.0; side * side]);
        let (mut of_one, mut of_eight) =
            (grid.halo(&one, halo)?, grid.halo_fields(&[side; 2], 8, halo)?);
        bench.alternate(&format!("8 fields, {name} of {}", side - 2), |is_ours, turns| {
            (0..turns).try_for_each(|_| match is_ours {
                true => of_eight.exchange(&mut eight.each_mut()),
                false => of_one.exchange(&mut one),
            })
        })?;
    }
    Ok(())
}
