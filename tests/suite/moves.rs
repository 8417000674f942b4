//! Broadcast, gather, scatter and all-to-all, equal and ragged, on seeded random cases.

use std::fmt::Debug;

use rankwise::{Comm, Datatype, ErrorKind, Ragged};

use crate::common::*;
use crate::datatype::{nested, packed};

fn check<T: Datatype + PartialEq + Debug>(
    comm: &Comm,
    seed: u64,
    len: usize,
    make: fn(u64) -> T,
) -> Outcome {
    let (rank, size) = (comm.rank(), comm.size());
    let root = seed as usize % size;
    let at_root = |all: &Vec<T>| (rank == root).then(|| all.clone());
    // What one rank has for another.
    let equal = |from: usize, to: usize| input(seed, from * size + to, len, make);
    let ragged = |from: usize, to: usize| {
        let len = fastrand::Rng::with_seed(seed + (from * size + to) as u64).usize(..3) * len / 2;
        input(seed, from * size + to, len, make)
    };

    let mut values = equal(rank, 0);
    comm.broadcast(root, &mut values)?;
    same(&values, &equal(root, 0));
    let mut values = ragged(rank, 0);
    comm.broadcast_ragged(root, &mut values)?;
    same(&values, &ragged(root, 0));

    let all: Vec<_> = (0..size).flat_map(|from| equal(from, 0)).collect();
    same(&comm.all_gather(&equal(rank, 0))?, &all);
    assert!(comm.gather(root, &equal(rank, 0))? == at_root(&all));
    same(&comm.scatter(root, at_root(&all).as_ref())?, &equal(rank, 0));
    let mut part = equal(rank, 1);
    comm.scatter_into(root, at_root(&all).as_ref(), &mut part)?;
    same(&part, &equal(rank, 0));

    let parts: Ragged<T> = (0..size).map(|from| ragged(from, 0)).collect();
    assert!(comm.all_gather_ragged(&ragged(rank, 0))? == parts);
    let gathered = comm.gather_ragged(root, &ragged(rank, 0))?;
    assert!(gathered.as_ref() == (rank == root).then_some(&parts));
    same(&comm.scatter_ragged(root, gathered.as_ref())?, &ragged(rank, 0));

    let outgoing: Vec<_> = (0..size).flat_map(|to| equal(rank, to)).collect();
    same(
        &comm.all_to_all(&outgoing)?,
        &(0..size).flat_map(|from| equal(from, rank)).collect::<Vec<_>>(),
    );
    let mut incoming = parts;
    comm.all_to_all_ragged_into(&(0..size).map(|to| ragged(rank, to)).collect(), &mut incoming)?;
    assert!(incoming == (0..size).map(|from| ragged(from, rank)).collect());
    Ok(())
}

#[rankwise::test(ranks = [1, 2, 3, 4, 5])]
fn match_a_serial_model(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let mut rng = fastrand::Rng::with_seed(7);
        for seed in 0..12 {
            check(comm, seed, rng.usize(..1 << seed), |bits| bits)?;
        }
        check(comm, 1, 0, |bits| bits as u8)?;
        check(comm, 2, 5, |_| [0_u8; 0])?;
        check(comm, 3, 300, packed)?;
        check(comm, 4, 30, nested)?;
        check(comm, 5, 20, |bits| [bits; 1000])
    })
}

#[rankwise::test(ranks = [3])]
fn several_pieces(world: &Comm) -> Outcome {
    on_every_path(world, |comm| check(comm, 2, 280, |bits| [bits; 1000]))
}

#[rankwise::test(ranks = [1, 4])]
fn bad_arguments_give_their_values(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (size, bad) = (comm.size(), ErrorKind::Argument);
        let mut out = [7; 9];
        refused(comm.broadcast(size, &mut out), bad, &[&format!("root {size}")]);
        refused(comm.gather(size, &1), bad, &[&format!("root {size}")]);
        refused(comm.scatter(size, Some(&out)), bad, &[&format!("root {size}")]);
        refused(
            comm.all_gather_into(&[1, 2], &mut out),
            bad,
            &["has 9", &format!("{} are", 2 * size)],
        );
        refused(comm.all_to_all_into(&[1; 4], &mut out), bad, &["has 9", "4 are"]);
        refused(comm.all_to_all_ragged(&Ragged::<u8>::new()), bad, &["0 parts"]);
        refused(comm.scatter::<[u8]>(0, None), bad, &["the root, rank 0"]);
        refused(comm.scatter_ragged(0, Some(&Ragged::<u8>::new())), bad, &[]);
        refused(Ragged::from_counts(vec![1, 2], [1, 2]), bad, &["to 3", "2 values"]);
        if size > 1 {
            refused(comm.scatter(0, Some(&out)), bad, &["equal"]);
            refused(comm.all_to_all(&out), bad, &["9 elements", "4 equal"]);
        }
        assert_eq!(out, [7; 9]);
        check(comm, 0, 3, whole)
    })
}

#[rankwise::test(ranks = [2])]
fn foreign_bytes_never_become_an_invalid_bool(world: &Comm) -> Outcome {
    let comm = world.with_settings(rankwise::Settings::new().check(false).node(false))?;
    let (mut bytes, mut flags) = ([1_u8, 7], [false; 2]);
    let outcome = match comm.rank() {
        0 => comm.broadcast(0, &mut bytes),
        _ => comm.broadcast(0, &mut flags),
    };
    refused(outcome, ErrorKind::Mismatch, &[]);
    assert_eq!((bytes, flags.map(u8::from)), ([1, 7], [0, 0]));
    Ok(())
}
