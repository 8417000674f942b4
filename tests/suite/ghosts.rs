//! Ghosts by global index, and migration, against serial models.

use rankwise::Comm;
use rankwise::ErrorKind::{Argument, Mismatch, State};
use rankwise::op::{Op, Sum};

use crate::common::*;
use crate::datatype::wall;

/// What each rank owns and needs: nothing, a stretch, or any indices with repeats.
fn mesh(seed: u64, size: usize) -> (Vec<usize>, Vec<Vec<usize>>) {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let lengths = Vec::from_iter((0..size).map(|_| [0, 1, 9, 700][rng.usize(..4)]));
    let total: usize = lengths.iter().sum();
    let needs = |_| match rng.u8(..4) {
        _ if total == 0 => Vec::new(),
        0 => Vec::new(),
        1 => (rng.usize(..total)..total).collect(),
        kind => (0..[5, 2000][usize::from(kind) - 2]).map(|_| rng.usize(..total)).collect(),
    };
    let needed = (0..size).map(needs).collect();
    (lengths, needed)
}

/// The whole array after each rank's ghosts have been folded into it.
fn folded<T: rankwise::Datatype>(
    mut all: Vec<T>,
    needed: &[Vec<usize>],
    ghosts: impl Fn(usize) -> Vec<T>,
    op: impl Op<T>,
) -> Vec<T> {
    for (rank, needed) in needed.iter().enumerate() {
        needed
            .iter()
            .zip(ghosts(rank))
            .for_each(|(&at, ghost)| all[at] = op.combine(all[at], ghost));
    }
    all
}

#[rankwise::test(ranks = [1, 2, 3, 4, 5])]
fn both_directions_match_the_model(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for seed in 0..8 {
            let (rank, (lengths, needed)) = (comm.rank(), mesh(seed, comm.size()));
            let (total, first) = (lengths.iter().sum(), lengths[..rank].iter().sum::<usize>());
            let (own, mine) = (first..first + lengths[rank], &needed[rank]);
            let mut plan = comm.ghosts::<f64>(own.len(), mine)?;
            let (mut maps, mut walls) = (plan.for_type()?, plan.for_type()?);
            let owners = (0..comm.size()).flat_map(|rank| vec![Some(rank); lengths[rank]]);
            assert!(
                (0..=total).map(|at| plan.owner(at)).eq(owners.chain([None]))
                    && plan.owned() == own
            );

            for turn in 0..3 {
                // Sums of these depend on their order.
                let real = |bits| 1.0 / (bits % 1000 + 1) as f64;
                let (all, all_walls) = (input(turn, 9, total, real), input(turn, 9, total, wall));
                let (mut ghosts, mut ghost_walls) =
                    (vec![0.0; mine.len()], vec![wall(0); mine.len()]);
                walls.start_forward(&all_walls[own.clone()])?;
                plan.forward(&all[own.clone()], &mut ghosts)?;
                walls.finish_forward(&mut ghost_walls)?;
                same(&ghosts, &Vec::from_iter(mine.iter().map(|&at| all[at])));
                same(&ghost_walls, &Vec::from_iter(mine.iter().map(|&at| all_walls[at])));

                let reals = |rank: usize| input(turn, rank, needed[rank].len(), real);
                let affines = |rank: usize| input(turn, rank, needed[rank].len(), affine);
                let all_maps = input(turn, 9, total, affine);
                let (mut sums, mut composed) =
                    (all[own.clone()].to_vec(), all_maps[own.clone()].to_vec());
                maps.start_reverse(&affines(rank))?;
                plan.reverse(&reals(rank), &mut sums, Sum)?;
                maps.finish_reverse(&mut composed, compose())?;
                same(&sums, &folded(all, &needed, reals, Sum)[own.clone()]);
                same(&composed, &folded(all_maps, &needed, affines, compose())[own.clone()]);
            }
        }
        Ok(())
    })
}

#[cfg(feature = "ndarray")]
#[rankwise::test(ranks = [2])]
fn views_are_buffers_too(world: &Comm) -> Outcome {
    let (rank, peer) = (world.rank(), 1 - world.rank());
    let mut plan = world.ghosts(2, &[2 * peer + 1, 2 * peer + 1])?;
    let mut table = ndarray::array![[rank, 0], [10 + rank, 0]];
    let (mut owned, mut ghosts) = table.multi_slice_mut((ndarray::s![.., 0], ndarray::s![.., 1]));
    plan.forward(&owned, &mut ghosts)?;
    plan.reverse(&ghosts, &mut owned, Sum)?;
    assert_eq!(table, ndarray::array![[rank, 10 + peer], [3 * (10 + rank), 10 + peer]]);
    Ok(())
}

#[rankwise::test(ranks = [2, 3])]
fn mistakes_give_their_values(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (odd, total) = (comm.rank() == 1, 2 * comm.size());
        let said = format!("rank 1: needed[1] is {total}, but the ranks own {total}");
        refused(
            comm.ghosts::<u8>(2, &[0, if odd { total } else { 1 }]),
            Argument,
            &[&said, file!()],
        );
        refused(comm.ghosts::<u8>(usize::MAX, &[]), Argument, &["more elements"]);
        let owned = if comm.rank() == 0 { usize::MAX - 1 } else { 0 };
        assert_eq!(comm.ghosts::<u8>(owned, &[usize::MAX - 2; 3])?.owner(usize::MAX - 2), Some(0));
        let mixed = if odd {
            comm.ghosts::<u8>(2, &[]).map(drop)
        } else {
            comm.ghosts::<i8>(2, &[]).map(drop)
        };
        refused(mixed, Mismatch, &["u8", "i8"]);

        let (mut plan, other) = (comm.ghosts::<u8>(2, &[0])?, comm.ghosts::<u8>(2, &[0])?);
        refused(if odd { &plan } else { &other }.for_type::<f64>(), Mismatch, &["for_type"]);
        refused(plan.forward(&[1; 3], &mut [0]), Argument, &["3 owned elements", "for 2"]);
        refused(plan.reverse(&[1; 2], &mut [0; 2], Sum), Argument, &["2 ghosts", "for 1"]);
        refused(plan.finish_forward(&mut [0]), State, &["call start first"]);
        plan.start_forward(&[7, 8])?;
        refused(plan.forward(&[1; 2], &mut [0]), State, &["call finish first"]);
        refused(plan.finish_forward(&mut [0; 2]), Argument, &["2 ghosts"]);
        let mut ghost = 0;
        plan.finish_forward(&mut ghost)?;
        assert_eq!(ghost, 7);
        Ok(())
    })
}

/// All ranks need a stretch of rank 0 and nothing else. Then each one in turn has a wrong length.
#[rankwise::test(ranks = [2, 3])]
fn a_wrong_length_is_an_error_on_the_neighbours_too(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for (len, odd) in [(1, 0), (1, 1), (3000, 0), (3000, 1)] {
            let mut plan = comm.ghosts::<u32>(len, &Vec::from_iter(0..len))?;
            let (wrong, mut ghosts) =
                (vec![9; len + usize::from(comm.rank() == odd)], vec![0; len]);
            let check = |outcome: Outcome| match comm.rank() {
                rank if rank == odd => refused(outcome, Argument, &[&format!("are {}", len + 1)]),
                2 if odd == 1 => outcome.unwrap(),
                _ => refused(outcome, Argument, &[&format!("rank {odd}: there are {}", len + 1)]),
            };
            check(plan.forward(&wrong, &mut ghosts));
            check(plan.start_forward(&wrong).and_then(|()| plan.finish_forward(&mut ghosts)));
            check(plan.reverse(&wrong, &mut ghosts, Sum));
            for step in 0..2 {
                plan.forward(&vec![step; len], &mut ghosts)?;
                same(&ghosts, &vec![step; len]);
            }
        }
        let owned = &[[0_u8; 0]; 2][..1 + usize::from(comm.rank() == 0)];
        refused(comm.ghosts(1, &[0])?.forward(owned, &mut [[]]), Argument, &["2 owned elements"]);
        Ok(())
    })
}

/// All ranks have ghosts of rank 0, which must not get those of the others while one refuses.
#[rankwise::test(ranks = [3, 4])]
fn a_reverse_that_fails_changes_nothing(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for (len, odd) in [(1, 1), (1, 2), (20_000, 1), (20_000, 2)] {
            let mut plan = comm.ghosts::<u32>(len, &Vec::from_iter(0..len))?;
            let (mut owned, wrong) =
                (vec![10; len], vec![1; len + usize::from(comm.rank() == odd)]);
            let outcome = plan.reverse(&wrong, &mut owned, Sum);
            assert_eq!(outcome.is_err(), [0, odd].contains(&comm.rank()));
            same(&owned, &vec![10; len]);
            plan.reverse(&vec![1; len], &mut owned, Sum)?;
            same(&owned, &vec![10 + if comm.rank() == 0 { comm.size() as u32 } else { 0 }; len]);
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [1, 2, 3, 4, 5])]
fn migration_matches_the_model(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (rank, size) = (comm.rank(), comm.size());
        for seed in 0..12_usize {
            // From none of the items to all of them move.
            let of = |from: usize| {
                let dest = |bits: u64| {
                    if (bits >> 8) % 3 < seed as u64 % 4 {
                        (bits >> 20) as usize % size
                    } else {
                        from
                    }
                };
                input(seed as u64, from, [0, 1, 30, 4000][(seed / 3 + from) % 4], |bits| {
                    [dest(bits), bits as usize]
                })
            };
            let (mut items, mut calls) = (of(rank), 0);
            comm.migrate(&mut items, |item| (calls += 1, item[0]).1)?;
            same(&items, &Vec::from_iter((0..size).flat_map(of).filter(|item| item[0] == rank)));
            assert_eq!(calls, of(rank).len());
        }
        let mut items = vec![0, if rank == size - 1 { 99 } else { size - 1 }];
        let before = items.clone();
        refused(comm.migrate(&mut items, |&dest| dest), Argument, &["item 1 is 99", file!()]);
        assert_eq!(items, before);
        Ok(())
    })
}
