//! Very many requests or pieces. A cost that grows with the square of their number outlasts the job.

use std::thread::sleep;
use std::time::Duration;

use rankwise::{op, wait_all};

use crate::harness::{Job, PATHS, applies, is_intel, is_open_mpi, job, succeeded};

cases![
    long_pending_receives,
    long_receives_that_end_in_reverse_order,
    reductions_with_user_ops,
    dropped_sends,
    a_message_in_very_many_pieces,
    more_receives_than_mpich_has_requests,
    more_sends_than_mpich_has_requests,
    more_communicators_than_mpich_has,
    long_sends_that_are_received_in_reverse_order,
    wildcards_behind_many_other_messages,
    plans_that_are_left_half_way,
];

/// MPICH has 262,144 requests.
const BEYOND_MPICH: u32 = 270_000;

fn pair() -> Job {
    job(2).within(30)
}

/// Zeros, apart from the first element.
fn numbered(number: u32, len: usize) -> Vec<u32> {
    let mut values = vec![0; len];
    values[0] = number;
    values
}

/// Rank 0 starts all of `count` receives before rank 1 sends anything.
fn pending_receives(job: Job, count: u32, len: usize, tag: fn(u32) -> u32) {
    let ended = job.run(|world| {
        if world.rank() == 1 {
            world.barrier()?;
            return Ok((0..count).try_for_each(|at| world.send(0, tag(at), &numbered(at, len)))?);
        }
        let start = |at| world.start_receive(1, tag(at), vec![0_u32; len]);
        let requests = (0..count).map(start).collect::<Result<Vec<_>, _>>()?;
        world.barrier()?;
        assert!(wait_all(requests)?.iter().map(|values| values[0]).eq(0..count));
        Ok(())
    });
    ended.is_silent();
}

fn long_pending_receives() {
    pending_receives(pair(), 30_000, 4096, |at| at);
}

fn long_receives_that_end_in_reverse_order() {
    let ended = pair().checked().run(|world| {
        let (count, len) = (10_000, 4096);
        if world.rank() == 1 {
            world.barrier()?;
            return Ok((0..count)
                .rev()
                .try_for_each(|at| world.send(0, at, &numbered(at, len)))?);
        }
        let start = |at| world.start_receive(1, at, vec![0_u32; len]);
        let requests = (0..count).map(start).collect::<Result<Vec<_>, _>>()?;
        world.barrier()?;
        assert!(wait_all(requests)?.iter().map(|values| values[0]).eq(0..count));
        Ok(())
    });
    ended.is_silent();
}

/// Under this cap each goes to MPI, and keeps a datatype there until it is waited for.
fn reductions_with_user_ops() {
    let ended = pair().env("RANKWISE_MAX_MESSAGE", "200").run(|world| {
        let (count, add) = (60_000, op::from_fn(|a: u32, b| a + b));
        let start = |at| world.start_all_reduce(numbered(at, 45), add);
        let requests = (0..count).map(start).collect::<Result<Vec<_>, _>>()?;
        assert!(wait_all(requests)?.iter().map(|values| values[0] / 2).eq(0..count));
        Ok(())
    });
    ended.is_silent();
}

fn more_receives_than_mpich_has_requests() {
    pending_receives(pair(), BEYOND_MPICH, 1, |_| 0);
    pending_receives(pair().checked(), BEYOND_MPICH, 1, |_| 0);
}

fn dropped_sends() {
    let ended = pair().run(|world| {
        let (count, len) = (24_000, 5000);
        if world.rank() == 1 {
            (0..count).try_for_each(|at| world.start_send(0, 0, numbered(at, len)).map(drop))?;
        }
        world.barrier()?;
        if world.rank() == 0 {
            for at in 0..count {
                assert!(world.receive::<u32>(1, 0)? == numbered(at, len));
            }
        }
        Ok(())
    });
    ended.is_silent();
}

/// There are more pieces than MPICH has requests.
fn a_message_in_very_many_pieces() {
    let ended = pair().env("RANKWISE_MAX_MESSAGE", "200").run(|world| {
        let (rank, peer) = (world.rank(), 1 - world.rank());
        let from = |rank: usize| Vec::from_iter(rank..rank + 1009).repeat(7000);
        assert!(world.send_receive(peer, peer, 0, &from(rank))? == from(peer));
        let receive = world.start_receive(peer, 0, from(2))?;
        let send = world.start_send(peer, 0, from(rank))?;
        assert!(wait_all([receive, send])? == [from(peer), from(rank)]);
        Ok(())
    });
    ended.is_silent();
}

fn more_sends_than_mpich_has_requests() {
    let ended = pair().run(|world| {
        if world.rank() == 1 {
            let start = |at| world.start_send(0, 0, vec![at]);
            wait_all((0..BEYOND_MPICH).map(start).collect::<Result<Vec<_>, _>>()?)?;
            return Ok(());
        }
        // Outside MPI nothing is taken in, so the sends stay pending.
        sleep(Duration::from_secs(1));
        for at in 0..BEYOND_MPICH {
            assert_eq!(world.receive::<u32>(1, 0)?, [at]);
        }
        Ok(())
    });
    ended.is_silent();
}

fn more_communicators_than_mpich_has() {
    if !applies("an MPI with few communicators", || !is_open_mpi() && !is_intel()) {
        return;
    }
    let ended = pair().run(|world| {
        let mut comms = Vec::from_iter((0..20_000).map_while(|_| world.duplicate().ok()));
        assert!((1000..20_000).contains(&comms.len()), "{} communicators", comms.len());
        comms.pop();
        let fresh = world.duplicate().or_else(|_| world.duplicate())?;
        assert_eq!(fresh.all_reduce_value(1, op::Sum)?, 2);
        Ok(())
    });
    ended.check("a success", succeeded);
}

/// Under this cap all are long, and most wait outside MPI until they are asked for.
fn long_sends_that_are_received_in_reverse_order() {
    let ended = pair().envs(PATHS[2]).run(|world| {
        let (count, len) = (40_000, 250);
        if world.rank() == 1 {
            let start = |at| world.start_send(0, at, numbered(at, len));
            wait_all((0..count).map(start).collect::<Result<Vec<_>, _>>()?)?;
            return Ok(());
        }
        for at in (0..count).rev() {
            assert!(world.receive::<u32>(1, at)? == numbered(at, len));
        }
        Ok(())
    });
    ended.is_silent();
}

fn wildcards_behind_many_other_messages() {
    let ended = pair().run(|world| {
        let count = 60_000_u32;
        if world.rank() == 1 {
            (0..2 * count).try_for_each(|at| world.send(0, at / count, &at))?;
        }
        world.barrier()?;
        for at in (count..2 * count).chain(0..count).filter(|_| world.rank() == 0) {
            assert_eq!(world.receive_any::<u32>(at / count)?, (vec![at], 1));
        }
        Ok(())
    });
    ended.is_silent();
}

/// Neither a refused step nor one that a single rank starts may leave anything behind.
fn plans_that_are_left_half_way() {
    let ended = pair().env("RANKWISE_NODE", "0").run(|world| {
        let round = |turn: usize| {
            let comm = world.duplicate()?;
            let mut plan = comm.ghosts::<f64>(1000, &Vec::from_iter(0..2000))?;
            if world.rank() == 0 {
                assert_eq!(plan.start_forward(&vec![0.0; 999 + turn % 2]).is_ok(), turn % 2 == 1);
            }
            rankwise::Result::<()>::Ok(())
        };
        (0..100).try_for_each(round)?;
        let heap = allocation_counter::measure(|| (0..2200).try_for_each(round).unwrap());
        assert!(heap.bytes_current < 100_000, "{} bytes", heap.bytes_current);
        Ok(())
    });
    ended.is_silent();
}
