//! The ragged collectives on borrowed buffers.

use rankwise::ErrorKind::{Argument, Mismatch};
use rankwise::{Comm, Ragged, Settings};

use crate::common::*;
use crate::datatype::{Wall, wall};

/// What `from` sends to `to`.
fn part(seed: u64, from: usize, to: usize) -> Vec<Wall> {
    let mut rng = fastrand::Rng::with_seed(seed * 100 + (from * 10 + to) as u64);
    let lengths = [0, 1, 2, 7, 40, 170, 171, 1400, 9000];
    input(seed, from * 10 + to, lengths[rng.usize(..=seed as usize)], wall)
}

/// The values and the counts of a part for each rank.
fn joined(size: usize, part: impl Fn(usize) -> Vec<Wall>) -> (Vec<Wall>, Vec<usize>) {
    ((0..size).flat_map(&part).collect(), (0..size).map(|rank| part(rank).len()).collect())
}

/// Checks a call with counts that are known, and with `None` for counts that it must learn.
#[track_caller]
fn check(
    (values, counts): (Vec<Wall>, Vec<usize>),
    call: impl Fn(&mut [Wall], Option<&[usize]>, &mut Vec<usize>) -> Outcome,
) -> Outcome {
    let (mut out, mut learnt) = (vec![wall(1); values.len() + 3], vec![99]);
    call(&mut out[..values.len()], Some(&counts), &mut Vec::new())?;
    same(&out[..values.len()], &values);
    out.fill(wall(1));
    call(&mut out, None, &mut learnt)?;
    same(&out, &[values, vec![wall(1); 3]].concat());
    assert_eq!(learnt, counts);
    Ok(())
}

#[rankwise::test(ranks = [1, 2, 3, 4, 5])]
fn all_four_match_the_model(world: &Comm) -> Outcome {
    on_every_path(world, all_four)
}

fn all_four(comm: &Comm) -> Outcome {
    let (me, size) = (comm.rank(), comm.size());
    for seed in [0, 2, 4, 6, 7, 8] {
        let (root, own) = (seed as usize % size, part(seed, me, 0));
        let (send, counts) = joined(size, |to| part(seed, me, to));
        let to = |rank| joined(size, |from| part(seed, from, rank));
        check(to(me), |out, known, learnt| match known {
            Some(known) => comm.all_to_all_counted(&send, &counts, out, known),
            None => comm.all_to_all_counted(&send, &counts, out, learnt),
        })?;
        check(to(0), |out, known, learnt| match known {
            Some(known) => comm.all_gather_counted(&own, out, known),
            None => comm.all_gather_counted(&own, out, learnt),
        })?;
        let gathered = if me == root { to(0) } else { Default::default() };
        check(gathered, |out, known, learnt| match known {
            Some(known) => comm.gather_counted(root, &own, out, known),
            None => comm.gather_counted(root, &own, out, learnt),
        })?;
        check(joined(1, |_| part(seed, root, me)), |out, known, learnt| {
            *learnt =
                vec![comm.scatter_counted(root, &send, &counts, out, known.map(|it| it[0]))?];
            Ok(())
        })?;
    }
    Ok(())
}

/// Under the smallest cap, so few ranks fill the exchange with their counts as thousands do otherwise.
#[rankwise::test(ranks = [1, 5, 8])]
fn counts_that_fill_the_exchange(world: &Comm) -> Outcome {
    let comm = &world.with_settings(Settings::new().node(false).max_message(SMALLEST_CAP))?;
    all_four(comm)?;
    if comm.size() > 1 {
        counts_disagree(comm)?;
    }
    (0..40).chain([255, 256, 257, 3000]).try_for_each(|len| ragged_bytes(comm, len))
}

/// Parts of any number of bytes, on both sides of what the opening exchange carries.
#[rankwise::test(ranks = [2, 3, 4])]
fn parts_that_just_fit_the_exchange(world: &Comm) -> Outcome {
    let size = world.size();
    let near = |most: usize| most - 50..most + 3;
    let mut lengths = near(4096 / size / size).chain(near(4096 / size)).chain(near(4096));
    lengths.try_for_each(|len| ragged_bytes(world, len))
}

fn ragged_bytes(comm: &Comm, len: usize) -> Outcome {
    let (me, size, root) = (comm.rank(), comm.size(), len % comm.size());
    let part =
        |from: usize, to: usize| vec![(from * 16 + to) as u8; len - len.min((from + to) % 2)];
    let from = |from| Ragged::from_iter((0..size).map(|to| part(from, to)));
    let to = |to| Ragged::from_iter((0..size).map(|from| part(from, to)));
    assert!(comm.all_to_all_ragged(&from(me))? == to(me));
    assert!(comm.all_gather_ragged(&part(me, 0))? == to(0));
    assert!(comm.gather_ragged(root, &part(me, 0))? == (me == root).then(|| to(0)));
    assert!(comm.scatter_ragged(root, Some(&from(me)))? == part(root, me));
    let equal = Vec::from_iter((0..size * len).map(|at| (at / len) as u8));
    assert!(comm.scatter(root, Some(&equal))? == vec![me as u8; len]);
    let mut values = part(me, 0);
    comm.broadcast_ragged(root, &mut values)?;
    assert!(values == part(root, 0));
    Ok(())
}

#[rankwise::test(ranks = [1, 2, 3, 4, 9])]
fn an_empty_vec_gets_exactly_what_arrives(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (me, size) = (comm.rank(), comm.size());
        for seed in [0, 2, 6, 8] {
            let (root, own) = (seed as usize % size, part(seed, me, 0));
            let (send, counts) = joined(size, |to| part(seed, me, to));
            let to = |rank| joined(size, |from| part(seed, from, rank));
            let mut got = [(); 4].map(|()| (Vec::new(), Vec::new()));
            // The other ranks may as well have room of their own.
            if me == 1 {
                got[0].0 = vec![wall(1); to(me).0.len()];
            }
            let [swapped, all, gathered, scattered] = &mut got;
            comm.all_to_all_counted(&send, &counts, &mut swapped.0, &mut swapped.1)?;
            comm.all_gather_counted(&own, &mut all.0, &mut all.1)?;
            comm.gather_counted(root, &own, &mut gathered.0, &mut gathered.1)?;
            scattered.1.push(comm.scatter_counted(root, &send, &counts, &mut scattered.0, None)?);
            let on_the_root = if me == root { to(0) } else { Default::default() };
            assert!(got == [to(me), to(0), on_the_root, joined(1, |_| part(seed, root, me))]);
            assert!(got.iter().all(|(values, _)| values.capacity() == values.len()));
        }
        let (mut out, ones) = (Vec::new(), vec![1; size]);
        refused(comm.all_gather_counted(&1_u8, &mut out, &ones), Argument, &["the buffer has 0"]);
        Ok(())
    })
}

#[rankwise::test(ranks = [2, 3, 4])]
fn counts_that_disagree_are_an_error_on_all(world: &Comm) -> Outcome {
    on_every_path(world, counts_disagree)
}

fn counts_disagree(comm: &Comm) -> Outcome {
    let (size, odd) = (comm.size(), comm.rank() == 1);
    for len in [2, 20_000] {
        let (send, right, mut out) =
            (vec![1.0; len * size], vec![len; size], vec![7.0; len * size]);
        let mut wrong = right.clone();
        if odd {
            (wrong[0], wrong[1]) = (len - 1, len + 1);
        }
        let expects = format!("expects {} elements from rank 0, which sends {len}", len - 1);
        let said = ["rank 1: ", &expects, file!()];
        refused(comm.all_to_all_counted(&send, &right, &mut out, &wrong), Mismatch, &said);
        refused(comm.all_gather_counted(&send[..len], &mut out, &wrong), Mismatch, &said);
        refused(comm.gather_counted(1, &send[..len], &mut out, &wrong), Mismatch, &said);
        let short = &mut out[..wrong[0]];
        refused(comm.scatter_counted(0, &send, &right, short, wrong[0]), Mismatch, &said);
        refused(comm.all_to_all_counted(&send, &wrong, &mut out, &right), Mismatch, &["rank 1"]);

        let (short, learnt) = (&mut out[usize::from(odd)..], &mut Vec::new());
        let said = ["rank 1: ", "elements arrive, but the buffer has room for"];
        refused(comm.all_to_all_counted(&send, &right, short, &mut *learnt), Argument, &said);
        refused(comm.all_gather_counted(&send[..len], short, &mut *learnt), Argument, &said);
        refused(comm.all_to_all_counted(&send, &right, short, &right), Argument, &["add up to"]);
        let few = &right[usize::from(odd)..];
        refused(
            comm.all_to_all_counted(&send, few, &mut out, &right),
            Argument,
            &["parts for", "ranks to send"],
        );
        let huge = vec![if odd { usize::MAX } else { len }; size];
        refused(comm.scatter_counted(1, &send, &huge, &mut out, None), Argument, &["add up to"]);
        assert!(learnt.is_empty() && out.iter().all(|&value| value == 7.0));
    }
    Ok(())
}

#[cfg(feature = "ndarray")]
#[rankwise::test(ranks = [1, 3])]
fn views_are_buffers_too(world: &Comm) -> Outcome {
    let (me, size) = (world.rank(), world.size());
    let send = ndarray::Array2::from_shape_fn((size, 2), |(to, _)| 10 * me + to);
    let (mut out, ones) = (ndarray::Array2::zeros((size, 2)), vec![1; size]);
    world.all_to_all_counted(&send.column(0), &ones, &mut out.column_mut(1), &ones)?;
    assert_eq!(out, ndarray::Array2::from_shape_fn((size, 2), |(from, at)| at * (10 * from + me)));
    Ok(())
}

#[rankwise::test(ranks = [3])]
fn a_ragged_can_be_indexed_and_changed(world: &Comm) -> Outcome {
    let mut all: Ragged<usize> = world.all_gather_ragged(&vec![world.rank(); world.rank()])?;
    assert_eq!((all.len(), all.is_empty(), all.counts()), (3, false, vec![0, 1, 2]));
    all.values_mut()[0] = 5;
    all[2][1] = 6;
    assert_eq!((&all[0], &all[1], &all[2]), (&[][..], &[5][..], &[2, 6][..]));
    Ok(())
}

#[rankwise::test(ranks = [2])]
fn counts_of_empty_elements_may_be_huge(world: &Comm) -> Outcome {
    let (send, mut out) = ([[0_u8; 0]; usize::MAX], [[0_u8; 0]; 1]);
    let outcome = world.scatter_counted(0, &send[..], &[usize::MAX, 1], &mut out[..], None);
    refused(outcome, Argument, &["rank 0: ", "has room for 1"]);
    Ok(())
}
