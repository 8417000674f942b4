use std::fmt::Debug;

use rankwise::{Comm, Datatype, Distribution, ErrorKind, Settings};

use crate::common::*;

/// Block 0 stands for one block a rank.
fn dealt(comm: &Comm, len: usize, block: usize) -> Distribution {
    match block {
        0 => Distribution::block(len, comm.size()).unwrap(),
        _ => Distribution::block_cyclic(len, comm.size(), block).unwrap(),
    }
}

fn check<T: Datatype + PartialEq + Debug>(comm: &Comm, all: &[T], blocks: &[usize]) -> Outcome {
    let layouts = Vec::from_iter(blocks.iter().map(|&block| {
        let layout = dealt(comm, all.len(), block);
        (layout, Vec::from_iter(layout.indices(comm.rank()).map(|index| all[index])))
    }));
    for (turn, (from, own)) in layouts.iter().enumerate() {
        let root = turn % comm.size();
        let whole = (comm.rank() == root).then_some(all);
        same(&comm.scatter_distributed(root, from, whole)?, own);
        assert!(comm.gather_distributed(root, from, own)?.as_deref() == whole, "{from}");
        for (to, expected) in &layouts {
            same(&comm.redistribute(from, to, own)?, expected);
        }
    }
    Ok(())
}

#[rankwise::test(ranks = [1, 2, 3, 5])]
fn between_any_two_distributions(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for len in [0, 1, 3, 61, 1003] {
            check(comm, &input(3, 0, len, whole), &[0, 1, 2, 7, usize::MAX])?;
        }
        check(comm, &input(4, 0, 500, |bits| [bits as u8; 3]), &[0, 1, 5])?;
        check(comm, &input(5, 0, 500, |bits| bits % 3 == 0), &[0, 1, 5])?;
        check(comm, &[[0_u8; 0]; 9], &[0, 1])
    })
}

#[rankwise::test(ranks = [3])]
fn in_several_rounds(world: &Comm) -> Outcome {
    // A pair moves 21 of these in a round, and has about 28 in common, or 84 with the root.
    let all = input(6, 0, 251, |bits| [bits as u8; 16_000]);
    on_every_path(world, |comm| check(comm, &all, &[0, 1, 10]))
}

/// From five ranks on, parts are joined on their way.
#[rankwise::test(ranks = [5])]
fn in_several_rounds_of_joined_parts(world: &Comm) -> Outcome {
    let comm = &world.with_settings(Settings::new().node(false))?;
    // A rank moves 13 of these in a round. Rank 0 has 14, or all 66.
    check(comm, &input(6, 0, 66, |bits| [bits as u8; 16_000]), &[1, usize::MAX])?;
    // These shares lie on both sides of the longest for one all-to-all.
    [800, 801].into_iter().try_for_each(|len| check(comm, &input(7, 0, len, whole), &[0, 1]))
}

#[cfg(feature = "ndarray")]
#[rankwise::test(ranks = [3, 5])]
fn from_and_into_views(world: &Comm) -> Outcome {
    use ndarray::{Array1, s};
    let (len, rank) = (1201, world.rank());
    // Rank 0 has slices, so direct and packed messages meet.
    let step = [1, -1, 2][rank % 3];
    let view = |indices: &mut dyn ExactSizeIterator<Item = usize>| {
        let room = Array1::from_elem(indices.len() * isize::unsigned_abs(step), [0; 512]);
        let mut view = room.slice_move(s![..;step]);
        view.iter_mut().zip(indices).for_each(|(value, index)| *value = [index; 512]);
        view
    };
    let layouts = [0, 1, 170].map(|block| dealt(world, len, block));
    let (parts, all) = (layouts.map(|layout| view(&mut layout.indices(rank))), view(&mut (0..len)));
    let blank = |len| view(&mut std::iter::repeat_n(usize::MAX, len));
    let mut turn = 0;
    on_every_path(world, |comm| {
        turn += 1;
        let (from, to, root) = (turn % 3, (turn + 1 + turn / 3) % 3, turn / 2);
        let (mut out, mut whole) = (blank(parts[to].len()), (rank == root).then(|| blank(len)));
        comm.redistribute_into(&layouts[from], &layouts[to], &parts[from], &mut out)?;
        assert!(out == parts[to]);
        comm.gather_distributed_into(root, &layouts[to], &out, whole.as_mut())?;
        assert!(whole.as_ref().is_none_or(|whole| *whole == all));
        let mut out = blank(parts[from].len());
        comm.scatter_distributed_into(root, &layouts[from], whole.as_ref(), &mut out)?;
        assert!(out == parts[from]);
        Ok(())
    })
}

#[rankwise::test(ranks = [5])]
fn wrong_arguments_with_joined_parts(world: &Comm) -> Outcome {
    use ErrorKind::{Argument, Mismatch};
    let comm = &world.with_settings(Settings::new().node(false).check(false))?;
    let is_last = comm.rank() == 4;
    let (ten, own) = (dealt(comm, 10, 0), dealt(comm, 10, is_last.into()));
    let part = &[0; 3][..2 + usize::from(is_last)];
    refused(comm.gather_distributed(0, &ten, part), Argument, &["rank 4", "has 3"]);
    refused(comm.gather_distributed(0, &own, &[0; 2]), Mismatch, &["interleaved"]);
    refused(comm.redistribute(&ten, &own, &[0; 2]), Mismatch, &["interleaved"]);
    check(comm, &[7; 10], &[0, 1])
}

#[rankwise::test(ranks = [2])]
fn wrong_arguments(world: &Comm) -> Outcome {
    use ErrorKind::{Argument, Mismatch};
    on_every_path(world, |comm| {
        let (four, six) = (dealt(comm, 4, 0), dealt(comm, 6, 1));
        refused(comm.redistribute(&four, &six, &[0; 2]), Argument, &["4 over", "6 over"]);
        refused(comm.redistribute(&four, &four, &[0; 3]), Argument, &["has 3", "owns 2"]);
        refused(
            comm.redistribute_into(&six, &six, &[0; 3], &mut [0; 5]),
            Argument,
            &["output has 5"],
        );
        refused(comm.gather_distributed(2, &four, &[0; 2]), Argument, &["root 2"]);
        let other = Distribution::block(4, 9)?;
        refused(comm.gather_distributed(0, &other, &0), Argument, &["9 ranks", "distributed.rs"]);
        Ok(())
    })?;
    let comm = world.with_settings(Settings::new().check(true))?;
    let (four, own) = (dealt(&comm, 4, 0), dealt(&comm, 4, comm.rank()));
    refused(comm.redistribute(&four, &own, &[0; 2]), Mismatch, &["one block each", "interleaved"]);
    refused(comm.scatter_distributed(0, &four, Some(&[0; 5])), Argument, &["has 5", "4 over"]);
    refused(comm.scatter_distributed(0, &four, None::<&[u8]>), Argument, &["None"]);
    Ok(())
}
