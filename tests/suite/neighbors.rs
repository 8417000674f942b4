//! Plans with neighbours that the sender picks, against a serial model.

use rankwise::ErrorKind::{Argument, Memory, Mismatch, State};
use rankwise::{Comm, Datatype};

use crate::common::*;
use crate::datatype::wall;

/// Each rank's destinations and lengths. Some have none, some send only one way, and destinations repeat.
fn graph(seed: u64, size: usize) -> Vec<Vec<(usize, usize)>> {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let lengths = [0, 1, 2, 9, 130, 700, if seed == 0 { 150_000 } else { 9000 }];
    let mut sends = |_| {
        let parts = [0, 1, 2, 7][rng.usize(..4)];
        Vec::from_iter((0..parts).map(|_| (rng.usize(..size), lengths[rng.usize(..lengths.len())])))
    };
    (0..size).map(&mut sends).collect()
}

fn both_directions<T: Datatype + PartialEq + std::fmt::Debug>(
    comm: &Comm,
    graph: &[Vec<(usize, usize)>],
    make: fn(u64) -> T,
) -> Outcome {
    let rank = comm.rank();
    // A part is its source, its number there, and its length.
    let parts_of = |source: usize| {
        graph[source].iter().enumerate().map(move |(at, &(dest, len))| (dest, (source, at, len)))
    };
    let own = Vec::from_iter(parts_of(rank).map(|(_, part)| part));
    let coming = (0..comm.size()).flat_map(parts_of).filter(|&(dest, _)| dest == rank);
    let coming = Vec::from_iter(coming.map(|(_, part)| part));
    let values = |parts: &[(usize, usize, usize)], turn: u64| {
        let each =
            parts.iter().map(|&(source, at, len)| input(10 * turn + at as u64, source, len, make));
        each.collect::<Vec<_>>().concat()
    };

    let mut plan = comm.neighbors(graph[rank].iter().copied())?;
    assert!(
        plan.sources().iter().copied().eq(coming.iter().map(|&(source, _, len)| (source, len)))
    );
    let (mut sent, mut received) = (values(&own, 0), values(&coming, 9));
    plan.forward(&sent, &mut received)?;
    same(&received, &values(&coming, 0));
    plan.reverse(&values(&coming, 1), &mut sent)?;
    same(&sent, &values(&own, 1));

    // Both directions can be under way at once.
    plan.start_forward(&sent)?;
    plan.start_reverse(&received)?;
    plan.finish_reverse(&mut sent)?;
    plan.finish_forward(&mut received)?;
    same(&sent, &values(&own, 0));
    same(&received, &values(&coming, 1));
    Ok(())
}

#[rankwise::test(ranks = [1, 2, 3, 4, 5])]
fn any_graph_matches_the_model(world: &Comm) -> Outcome {
    let mut seeds = 1..;
    both_directions(world, &graph(0, world.size()), |bits| bits)?;
    on_every_path(world, |comm| {
        for seed in seeds.by_ref().take(4) {
            both_directions(comm, &graph(seed, comm.size()), whole)?;
        }
        both_directions(comm, &graph(seeds.next().unwrap(), comm.size()), wall)
    })
}

#[rankwise::test(ranks = [4])]
fn mistakes_are_errors_and_the_plan_goes_on(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (rank, odd) = (comm.rank(), comm.rank() == 1);
        let said = ["rank 1: ", "destination 4 is out of range", file!()];
        refused(comm.neighbors::<u8>([(if odd { 4 } else { 0 }, 1)]), Argument, &said);
        refused(comm.neighbors::<u16>(odd.then_some((0, usize::MAX / 2))), Argument, &["too many"]);
        refused(comm.neighbors::<u8>(odd.then_some((0, usize::MAX / 4))), Memory, &["no memory"]);
        let other = if odd {
            comm.neighbors::<u8>([]).map(drop)
        } else {
            comm.neighbors::<i8>([]).map(drop)
        };
        refused(other, Mismatch, &["u8", "i8"]);

        comm.ghosts::<f64>(if odd { usize::MAX / 2 } else { 0 }, &[usize::MAX / 2 - 1])?;

        // The ranks form a line, so rank 3 is no neighbour of rank 1.
        for len in [1, 20_000] {
            let mut plan = comm.neighbors((rank < 3).then_some((rank + 1, len)))?;
            let (sent, mut received) = (
                vec![rank; if rank < 3 { len } else { 0 }],
                vec![9; if rank > 0 { len } else { 0 }],
            );
            let outcome = plan.forward(&sent[usize::from(odd)..], &mut received);
            if rank < 3 {
                refused(outcome, Argument, &[&format!("there are {} sent elements", len - 1)]);
            } else {
                outcome?;
            }
            refused(plan.finish_forward(&mut received), State, &["call start first"]);
            plan.forward(&sent, &mut received)?;
            assert!(received.iter().all(|&value| value + 1 == rank));
        }
        Ok(())
    })
}
