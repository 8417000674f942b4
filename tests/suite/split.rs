//! Communicators by key and by host, and a grid's neighbours.

use rankwise::{Comm, ErrorKind};

use crate::common::*;

#[rankwise::test(ranks = [1, 2, 3, 4, 7])]
fn split_by_orders_by_key_and_leaves_ranks_out(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for seed in 0..6 {
            let choice = |rank| {
                let bits = input(seed, rank, 2, |bits| bits as usize % 3);
                ([None, Some(0), Some(usize::MAX)][bits[0]], [1, 1 << 40, usize::MAX][bits[1]])
            };
            let (color, key) = choice(comm.rank());
            let mut expected = Vec::from_iter((0..comm.size()).filter(|&it| choice(it).0 == color));
            expected.sort_by_key(|&rank| choice(rank).1);
            let part = comm.split_by(color, key)?;
            assert_eq!(part.is_some(), color.is_some());
            if let Some(part) = part {
                assert_eq!(part.all_gather(&comm.rank())?, expected);
                let of = |rank| input(seed, rank, 3000, affine);
                let mut values = of(comm.rank());
                part.all_reduce(&mut values, compose())?;
                same(&values, &fold(expected, of, &compose()));
            }
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [1, 2, 4])]
fn host_has_the_ranks_of_this_host(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let report = comm.report();
        let near = (0..comm.size()).filter(|&it| report.host_of(it) == report.host_of(comm.rank()));
        assert_eq!(comm.host()?.all_gather(&comm.rank())?, Vec::from_iter(near));
        Ok(())
    })
}

#[rankwise::test(ranks = [4, 6])]
fn a_shift_finds_the_neighbours(world: &Comm) -> Outcome {
    let grid = world.grid([2, world.size() / 2])?;
    let (me, columns) = (world.rank() as i128, world.size() as i128 / 2);
    let at = [me / columns, me % columns];
    for (axis, len) in [(0, 2), (1, columns)] {
        for step in (-4..=4).chain([isize::MIN, isize::MAX]) {
            let to = at[axis] + step as i128;
            let rank = |to: i128| [columns * to + at[1], columns * at[0] + to][axis] as usize;
            assert_eq!(grid.shift(axis, step, true)?, Some(rank(to.rem_euclid(len))));
            assert_eq!(grid.shift(axis, step, false)?, (0..len).contains(&to).then(|| rank(to)));
        }
    }
    refused(grid.shift(2, 1, true), ErrorKind::Argument, &["axis 2"]);
    Ok(())
}
