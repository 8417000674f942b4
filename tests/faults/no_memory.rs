//! One rank has no memory for what it is about to receive.

use std::mem::ManuallyDrop;
use std::{fs, hint};

use rankwise::op::Sum;
use rankwise::{Comm, ErrorKind, Ragged, Result, Settings};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::harness::{Fallible, in_every_mode, job, paths};

#[cfg(not(all(feature = "serde", feature = "ndarray")))]
cases![
    in_collectives,
    for_a_short_vec,
    for_a_broadcast_on_one_host,
    in_a_sparse_exchange,
    in_making_ghosts,
    in_a_receive,
    in_a_stall,
    in_a_stall_that_others_end,
    alone_it_needs_none
];
#[cfg(all(feature = "serde", feature = "ndarray"))]
cases![
    in_collectives,
    for_a_short_vec,
    for_a_broadcast_on_one_host,
    in_a_sparse_exchange,
    in_making_ghosts,
    in_a_receive,
    in_a_stall,
    in_a_stall_that_others_end,
    alone_it_needs_none,
    in_objects,
    in_a_halo
];

/// The rank whose memory is limited.
const POOR: usize = 1;
/// What it may still map, in KiB.
const SPARE_KIB: u64 = 24 << 10;
/// More bytes than that, and than the 64 MiB that malloc has reserved for each thread.
const TOO_MANY: usize = 72 << 20;

/// Runs `call` while the address space of the poor rank is limited.
fn limited<T>(comm: &Comm, call: impl FnOnce() -> T) -> T {
    let before = getrlimit(Resource::As);
    if comm.rank() == POOR {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let mut words = status.split_whitespace().skip_while(|word| *word != "VmSize:");
        let kib: u64 = words.nth(1).unwrap().parse().unwrap();
        let current = Some((kib + SPARE_KIB) << 10);
        setrlimit(Resource::As, Rlimit { current, ..before }).unwrap();
    }
    let outcome = call();
    setrlimit(Resource::As, before).unwrap();
    outcome
}

#[track_caller]
fn has_no_memory<T>(outcome: Result<T>) {
    let Err(error) = outcome else { panic!("no error, though memory is short") };
    assert!(error.to_string().contains("no memory"), "{error}");
    assert_eq!(error.kind(), ErrorKind::Memory, "{error}");
}

/// Asserts that `call` fails on all ranks, and that no later call finds anything of it.
#[track_caller]
fn fails_on_all<T>(comm: &Comm, call: impl FnOnce() -> Result<T>) -> Fallible {
    has_no_memory(limited(comm, call));
    let (rank, size) = (comm.rank(), comm.size());
    for round in 1..3 {
        let part = |from: usize| vec![(10 * round + from) as u8; round + from];
        let all: Ragged<u8> = (0..size).map(part).collect();
        assert_eq!(comm.gather_ragged(POOR, &part(rank))?.as_ref(), (rank == POOR).then_some(&all));
        assert_eq!(comm.scatter_ragged(0, Some(&all))?, part(rank));
        assert_eq!(comm.all_to_all_ragged(&(0..size).map(|_| part(rank)).collect())?, all);
        let mut values = part(rank);
        comm.broadcast_ragged(0, &mut values)?;
        assert_eq!(values, part(0));
        let received = comm.sparse_exchange((0..size).map(|to| (to, part(rank))))?;
        assert_eq!(received, Vec::from_iter((0..size).map(|from| (from, part(from)))));
        assert_eq!(comm.all_reduce_value(round, Sum)?, round * size);
    }
    Ok(())
}

/// The bytes that a rank has for the poor one. That one has few, so that it can still send.
fn bytes_from(rank: usize) -> usize {
    if rank == 0 { TOO_MANY } else { 1 }
}

fn in_collectives() {
    let ended = job(3).run(|world| {
        // Zeros that nobody reads take address space, but no memory.
        let (whole, own) = (vec![0_u8; 3 * TOO_MANY], bytes_from(world.rank()));
        let (equal, ragged) = (&whole[..TOO_MANY], &whole[..own]);
        let parts = Ragged::from_counts(vec![0_u8; own + 2], [1, own, 1])?;
        in_every_mode(world, |comm| {
            fails_on_all(comm, || comm.gather_ragged(POOR, ragged))?;
            fails_on_all(comm, || comm.all_gather_ragged(ragged))?;
            fails_on_all(comm, || comm.gather(POOR, equal))?;
            fails_on_all(comm, || comm.all_gather(equal))?;
            fails_on_all(comm, || comm.broadcast_ragged(0, &mut vec![0_u8; own]))?;
            fails_on_all(comm, || comm.scatter(0, Some(&whole)))?;
            fails_on_all(comm, || comm.scatter_ragged(0, Some(&parts)))?;
            fails_on_all(comm, || comm.all_to_all(&whole))?;
            fails_on_all(comm, || comm.all_to_all_ragged(&parts))
        })
    });
    ended.is_silent();
}

/// The call's one exchange is over by then, so the other ranks could not be told.
fn for_a_short_vec() {
    let ended = job(2).run(|world| {
        let gather = || world.all_gather_ragged(&[7_u8; 2000]);
        gather()?;
        // Small gaps stay free, since an error needs memory for its text.
        let mut gaps = Vec::from_iter((0..200).map(|at| Some(vec![0_u8; 16 + 4 * at])));
        gaps.iter_mut().step_by(2).for_each(|gap| *gap = None);
        limited(world, || {
            while world.rank() == POOR && leak(4000) {}
            gather().map(drop)
        })
        .expect("only the end of the job may follow");
        Ok(world.barrier()?)
    });
    ended.fails(&["rank 1", "no memory for 4000 elements of u8"]);
    ended.check("no error from the call", |job| !job.stderr.contains("only the end"));
}

/// Its stages begin with an exchange, which tells all ranks.
fn for_a_broadcast_on_one_host() {
    let ended = job(2).run(|world| {
        let mut values = vec![7_u8; if world.rank() == POOR { 0 } else { 1 << 20 }];
        has_no_memory(limited(world, || {
            while world.rank() == POOR && leak(1 << 20) {}
            world.broadcast_ragged(0, &mut values)
        }));
        Ok(())
    });
    ended.is_silent();
}

/// Returns whether there was memory for so many `bytes`.
fn leak(bytes: usize) -> bool {
    let mut block = ManuallyDrop::new(Vec::<u8>::new());
    hint::black_box(&mut block).try_reserve_exact(bytes).is_ok()
}

fn in_a_sparse_exchange() {
    let ended = job(3).run(|world| {
        let own = vec![0_u8; bytes_from(world.rank())];
        in_every_mode(world, |comm| fails_on_all(comm, || comm.sparse_exchange([(POOR, &own)])))
    });
    ended.is_silent();
}

/// The poor rank needs ten million ghosts, and then owns as many that another rank needs.
fn in_making_ghosts() {
    const GHOSTS: usize = 10_000_000;
    let ended = job(2).within(90).run(|world| {
        let first_of_other = (1 - world.rank()) * 2 * GHOSTS;
        for needy in [POOR, 1 - POOR] {
            let count = if world.rank() == needy { GHOSTS } else { 1 };
            let needed = Vec::from_iter((0..count).map(|at| first_of_other + 2 * at));
            fails_on_all(world, || world.ghosts::<f64>(2 * GHOSTS, &needed))?;
        }
        Ok(())
    });
    ended.is_silent();
}

fn alone_it_needs_none() {
    let ended = job(2).run(|world| {
        let alone = world.split(world.rank())?;
        let (input, mut output) = (vec![7_u8; TOO_MANY], vec![0_u8; TOO_MANY]);
        limited(world, || alone.all_to_all_into(&input, &mut output))?;
        assert!(output == input);
        output.fill(0);
        limited(world, || alone.scatter_into(0, Some(&input), &mut output))?;
        assert!(output == input);
        Ok(())
    });
    ended.is_silent();
}

#[cfg(all(feature = "serde", feature = "ndarray"))]
fn in_a_halo() {
    let ended = job(3).run(|world| {
        let (grid, array) = (world.grid([3, 1])?, ndarray::Array2::<u8>::zeros((3, TOO_MANY)));
        fails_on_all(world, || grid.halo(&array, rankwise::Halo::with_widths([1, 0])))
    });
    ended.is_silent();
}

#[cfg(all(feature = "serde", feature = "ndarray"))]
fn in_objects() {
    let ended = job(3).run(|world| {
        let mut texts = [1, bytes_from(world.rank()), 1].map(|len| "x".repeat(len));
        // Encoding is slow, so each path runs either unchecked or checked.
        for (path, check) in paths().into_iter().zip([false, false, true, true]) {
            let comm = &world.with_settings(path.check(check))?;
            fails_on_all(comm, || comm.broadcast_object(0, &mut texts[POOR]))?;
            fails_on_all(comm, || comm.gather_objects(POOR, &texts[POOR]))?;
            fails_on_all(comm, || comm.all_gather_objects(&texts[POOR]))?;
            fails_on_all(comm, || comm.scatter_objects(0, Some(&texts)))?;
            fails_on_all(comm, || comm.all_to_all_objects(&texts))?;
        }
        Ok(())
    });
    ended.is_silent();
}

/// The message is used up, so its sender goes on and the next receive gets the next message.
fn in_a_receive() {
    let ended = job(2).run(|world| {
        for (cap, check) in [(0, false), (0, true), (1 << 20, false), (1 << 20, true)] {
            let comm = world.with_settings(Settings::new().max_message(cap).check(check))?;
            if comm.rank() == POOR {
                has_no_memory(limited(&comm, || comm.receive::<u8>(0, 0)));
                assert!(comm.receive::<u8>(0, 0)? == [7]);
            } else {
                comm.send(POOR, 0, &vec![0_u8; TOO_MANY])?;
                comm.send(POOR, 0, &7_u8)?;
            }
        }
        Ok(())
    });
    ended.is_silent();
}

/// The poor rank would have to hold a message, for its sender to come to the barrier.
fn in_a_stall() {
    let ended = job(2).within(20).run(|world| {
        if world.rank() == POOR {
            limited(world, || world.barrier())?;
        } else {
            world.send(POOR, 0, &vec![0_u8; TOO_MANY])?;
        }
        Ok(())
    });
    ended.fails(&["rank 1 holds an error: no memory", "(75497472 × u8)", "rank 1: barrier at"]);
}

/// Ranks 0 and 2 can end their stall, so it does not matter that the poor rank can take nothing in.
fn in_a_stall_that_others_end() {
    let ended = job(4).within(20).run(|world| {
        let mut values = vec![0_u8; TOO_MANY];
        match world.rank() {
            POOR => limited(world, || {
                world.receive_into(0, 0, &mut 0)?;
                world.receive_into(3, 0, &mut values)
            })?,
            3 => world.send(POOR, 0, &values)?,
            rank => {
                (0..2).try_for_each(|_| world.send(2 - rank, 0, &values))?;
                (0..2).try_for_each(|_| world.receive_into(2 - rank, 0, &mut values))?;
                if rank == 0 {
                    world.send(POOR, 0, &0)?;
                }
            }
        }
        Ok(())
    });
    ended.is_silent();
}
