use rankwise::op::Sum;
use rankwise::{Comm, ErrorKind, Settings};

use crate::common::*;

/// Up to five messages to any ranks, so that some go to the sender and some share a destination.
fn outgoing(round: u64, rank: usize, size: usize) -> Vec<(usize, Vec<[u8; 3]>)> {
    let mut rng = fastrand::Rng::with_seed(round * 100 + rank as u64);
    let count = rng.usize(..6);
    let message = |_| {
        let len = [0, 0, 1, 2, 7, 340, 341, 3000][rng.usize(..8)];
        let values = input(rng.u64(..1000), rank, len, |bits| [bits as u8, rank as u8, 7]);
        (rng.usize(..size), values)
    };
    (0..count).map(message).collect()
}

fn incoming(round: u64, rank: usize, size: usize) -> Vec<(usize, Vec<[u8; 3]>)> {
    let from = |source| {
        let here = outgoing(round, source, size).into_iter().filter(|(dest, _)| *dest == rank);
        here.map(move |(_, values)| (source, values))
    };
    (0..size).flat_map(from).collect()
}

fn back_to_back(comm: &Comm) -> Outcome {
    let (rank, size) = (comm.rank(), comm.size());
    let sent = Vec::from_iter((0..30).map(|round| outgoing(round, rank, size)));
    let expected = Vec::from_iter((0..30).map(|round| incoming(round, rank, size)));
    let rounds = sent.iter().map(|messages| {
        comm.sparse_exchange(messages.iter().map(|(dest, values)| (*dest, &values[..])))
    });
    same(&rounds.collect::<rankwise::Result<Vec<_>>>()?, &expected);
    // Single short messages need no exchange after their announcements.
    for by in 0..30 {
        let (dest, source) = ((rank + by) % size, (rank + size - by % size) % size);
        assert_eq!(comm.sparse_exchange([(dest, [rank, by])])?, [(source, vec![source, by])]);
    }
    Ok(())
}

#[rankwise::test(ranks = [1, 2, 3, 5])]
fn exchanges_back_to_back_do_not_mix(world: &Comm) -> Outcome {
    on_every_path(world, back_to_back)
}

/// Under the smallest cap, so few ranks are too many to count their announcements, as thousands are otherwise.
#[rankwise::test(ranks = [29])]
fn announcements_that_cannot_be_counted(world: &Comm) -> Outcome {
    back_to_back(&world.with_settings(Settings::new().node(false).max_message(SMALLEST_CAP))?)
}

#[rankwise::test(ranks = [1, 4])]
fn any_pattern_passes_other_traffic(world: &Comm) -> Outcome {
    let (rank, size) = (world.rank(), world.size());
    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    on_every_path(world, |comm| {
        let sum = comm.start_all_reduce(vec![1_usize; 2000], Sum)?;
        let message = comm.start_send(next, 0, vec![rank])?;

        assert_eq!(comm.sparse_exchange([(0, 0.0); 0])?, []);
        assert_eq!(comm.sparse_exchange([(next, [[0_u8; 0]; 2])])?, [(previous, vec![[]; 2])]);
        let everyone = (0..size).filter(|_| rank == 0).map(|source| (source, vec![source]));
        assert_eq!(comm.sparse_exchange([(0, rank)])?, Vec::from_iter(everyone));
        // On the capped path this takes several bursts.
        let long = |rank| input(1, rank, 40_000, |bits| bits);
        same(&comm.sparse_exchange([(next, long(rank))])?, &[(previous, long(previous))]);

        assert_eq!(comm.receive::<usize>(previous, 0)?, [previous]);
        message.wait()?;
        same(&sum.wait()?, &[size; 2000]);
        Ok(())
    })
}

#[rankwise::test(ranks = [1, 3])]
fn long_and_short_messages_to_one_rank_keep_their_order(world: &Comm) -> Outcome {
    let (rank, size) = (world.rank(), world.size());
    // Each pair has another number of them.
    let messages = |from: usize, to: usize| {
        let lengths = [5000, 1, 4096, 0, 4095, 9000].into_iter().skip(from).take(6 - to - from);
        lengths.map(move |len| input(len as u64 + to as u64, from, len, |bits| bits))
    };
    let sent = (0..size).rev().flat_map(|to| messages(rank, to).map(move |values| (to, values)));
    let expected =
        (0..size).flat_map(|from| messages(from, rank).map(move |values| (from, values)));
    let expected = Vec::from_iter(expected);
    on_every_path(world, |comm| comm.sparse_exchange(sent.clone()).map(|got| same(&got, &expected)))
}

#[rankwise::test(ranks = [3])]
fn a_mistake_on_one_rank_is_an_error_on_all(world: &Comm) -> Outcome {
    let rank = world.rank();
    on_every_path(world, |comm| {
        let outcome = comm.sparse_exchange([(0, 1), (if rank == 1 { 3 } else { 2 }, 1)]);
        refused(outcome, ErrorKind::Argument, &["rank 1: destination 3", "size 3"]);
        assert_eq!(comm.sparse_exchange([(2 - rank, rank)])?, [(2 - rank, vec![2 - rank])]);
        Ok(())
    })?;
    let checked = world.with_settings(Settings::new().check(true))?;
    let outcome = match rank {
        0 => checked.sparse_exchange([(1, 1_i64)]).map(drop),
        _ => checked.sparse_exchange([(0, 1_f64)]).map(drop),
    };
    refused(outcome, ErrorKind::Mismatch, &["i64", "f64"]);
    Ok(())
}
