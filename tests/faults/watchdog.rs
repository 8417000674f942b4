//! Waits that cannot end.

use std::time::Duration;

use rankwise::Comm;
use rankwise::op::Sum;

use crate::harness::{Fallible, Job, PATHS, job, stall};

cases![
    names_who_is_missing_from_a_collective,
    names_the_peer_of_a_message,
    watches_requests,
    spares_a_rank_that_works_on_alone,
    a_rank_returns_early,
    a_message_to_or_from_a_rank_that_has_returned,
];

const HERE: &str = "at tests/faults/watchdog.rs:";
const TIMED_OUT: &str = "timed out after 0.3 s (RANKWISE_TIMEOUT)";

fn watched(ranks: usize) -> Job {
    job(ranks).env("RANKWISE_TIMEOUT", "0.3")
}

fn names_who_is_missing_from_a_collective() {
    let program = |world: &Comm| -> Fallible {
        if world.rank() % 2 == 1 {
            stall();
        }
        Ok(world.all_reduce(&mut vec![0.0; 5000], Sum)?)
    };
    let parts = ["all_reduce", HERE, TIMED_OUT, "ranks 1, 3 have not arrived"];
    for path in PATHS {
        watched(4).envs(path).run(program).fails(&parts);
    }
    watched(4).checked().run(program).fails(&parts);
}

fn names_the_peer_of_a_message() {
    let ended = watched(3).run(|world| {
        if world.rank() == 2 {
            stall();
        }
        Ok(world.receive::<u8>(1 - world.rank(), 0).map(drop)?)
    });
    ended.fails(&[HERE, TIMED_OUT, "it waits for rank", "waiting in receive at"]);
    let ended = watched(2).checked().run(|world| {
        if world.rank() == 1 {
            stall();
        }
        Ok(world.send(1, 0, &vec![0_u8; 1 << 20])?)
    });
    ended.fails(&["rank 0 failed: send", HERE, TIMED_OUT, "rank 1: no answer"]);
}

fn watches_requests() {
    let ended = watched(3).run(|world| {
        if world.rank() == 2 {
            stall();
        }
        Ok(world.start_all_reduce(vec![1], Sum)?.wait().map(drop)?)
    });
    ended.fails(&["wait", HERE, TIMED_OUT, "rank 2 has not arrived"]);
    let ended = watched(2).run(|world| {
        if world.rank() == 1 {
            stall();
        }
        Ok(world.start_receive(1, 0, vec![0_u8])?.wait().map(drop)?)
    });
    ended.fails(&["wait", HERE, TIMED_OUT, "it waits for rank 1"]);
}

fn spares_a_rank_that_works_on_alone() {
    let ended = watched(3).run(|world| {
        if world.rank() == 0 {
            std::thread::sleep(Duration::from_millis(1500));
        }
        Ok(())
    });
    ended.is_silent();
}

fn a_rank_returns_early() {
    let modes: [&[_]; 3] = [
        &[],
        &[("RANKWISE_NODE", "0"), ("RANKWISE_CHECK", "1")],
        &[("RANKWISE_NODE", "0"), ("RANKWISE_TIMEOUT", "100")],
    ];
    for mode in modes {
        let ended = job(4).envs(mode).run(|world| match world.rank() {
            2 => Ok(()),
            _ => Ok(world.all_reduce(&mut 1, Sum)?),
        });
        ended.fails(&[HERE, "waits for rank 2, which has returned from run"]);
    }
}

fn a_message_to_or_from_a_rank_that_has_returned() {
    let on_rank_0 = |program: fn(&Comm) -> rankwise::Result<()>| {
        job(3).run(|world| if world.rank() == 0 { Ok(program(world)?) } else { Ok(()) })
    };
    let gone = "waits for rank 1, which has returned from run";
    on_rank_0(|world| world.receive::<u8>(1, 0).map(drop)).fails(&["receive", HERE, gone]);
    on_rank_0(|world| world.receive_any::<u8>(0).map(drop)).fails(&[
        HERE,
        "waits for any rank",
        "ranks 1, 2: has returned from run",
    ]);
    on_rank_0(|world| world.send_synchronous(1, 0, &vec![0_u8; 1 << 20]))
        .fails(&["send", HERE, gone]);
}
