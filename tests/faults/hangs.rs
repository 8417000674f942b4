//! Jobs that provably hang are ended on every route, and correct ones never are.

use std::process::{self, Command};
use std::thread::sleep;
use std::time::Duration;

use rankwise::op::Sum;
use rankwise::{Comm, wait_any};

use crate::harness::{Fallible, Job, PATHS, job};
use crate::hosts::{has_hosts, on_hosts};

cases![
    a_rank_returns_early,
    communicators_in_opposite_orders,
    wait_any_for_a_rank_that_has_returned,
    spares_wait_any_while_one_request_can_end,
    spares_messages_on_a_slow_link,
    spares_a_job_that_was_suspended,
    spares_one_that_was_suspended_in_init,
];

const HERE: &str = "at tests/faults/hangs.rs:";
const RETURNED: &str = "has returned from run";

/// Passes `test` an unchecked job for each path on one host, and a checked one.
pub fn on_one_host(ranks: usize, test: impl Fn(Job)) {
    PATHS.into_iter().for_each(|path| test(job(ranks).within(15).envs(path)));
    test(job(ranks).within(15).checked());
}

/// The same on four ranks, and also with a timeout that never comes, and across hosts.
pub fn on_every_route(test: impl Fn(Job)) {
    on_one_host(4, &test);
    test(job(4).within(15).env("RANKWISE_NODE", "0").env("RANKWISE_TIMEOUT", "100"));
    if has_hosts() {
        ["1,1,2,2", "1,2,3,4"].into_iter().for_each(|hosts| test(on_hosts(hosts, &[]).within(15)));
    }
}

fn a_rank_returns_early() {
    on_every_route(|job| {
        let ended = job.run(|world| match world.rank() {
            2 => Ok(()),
            _ => Ok(world.all_reduce(&mut vec![1; 20_000], Sum)?),
        });
        ended.fails(&[HERE, "rank 2", RETURNED]);
    });
}

fn communicators_in_opposite_orders() {
    on_every_route(|job| {
        let ended = job.run(|world| {
            let mut comms = [world.duplicate()?, world.duplicate()?];
            if world.rank() == 1 {
                comms.reverse();
            }
            Ok(comms.iter().try_for_each(|comm| comm.all_reduce(&mut 1, Sum))?)
        });
        ended.fails(&[HERE, "on another communicator"]);
    });
}

fn wait_any_for_a_rank_that_has_returned() {
    // Both receives are from one rank, or from two.
    for sources in [[1, 1], [1, 2]] {
        on_one_host(3, |job| {
            let ended = job.run(|world| {
                if world.rank() == 0 {
                    let start = |at: usize| world.start_receive(sources[at], at, vec![0_u8]);
                    wait_any(&mut vec![start(0)?, start(1)?])?;
                }
                Ok(())
            });
            ended.fails(&["wait_any", HERE, RETURNED]);
        });
    }
}

/// The all-reduce cannot end before the barrier, which waits for rank 1. But the receive can.
fn spares_wait_any_while_one_request_can_end() {
    let program = |world: &Comm| -> Fallible {
        let duplicate = world.duplicate()?;
        let start = || duplicate.start_all_reduce(vec![1], Sum);
        let mut requests = Vec::new();
        if world.rank() == 1 {
            requests = vec![start()?, world.start_receive(2, 0, vec![0])?];
            assert_eq!(wait_any(&mut requests)?, (1, vec![7]));
        } else if world.rank() == 2 {
            sleep(Duration::from_millis(600));
            world.send(1, 0, &7)?;
        }
        world.barrier()?;
        assert_eq!(requests.pop().map_or_else(start, Ok)?.wait()?, [3]);
        Ok(())
    };
    on_one_host(3, |job| job.run(program).is_silent());
}

/// Rank 1 returns at once, since its sends are eager. They take over a second to arrive.
fn spares_messages_on_a_slow_link() {
    if !has_hosts() {
        return;
    }
    for check in ["0", "1"] {
        // With the link named, it is not measured, which would take long.
        let job = on_hosts("1,2", &["--rate", "2mbit"]).env("RANKWISE_LINK", "slow");
        // libfabric's TCP would stop reading after 64 messages that nobody has asked for.
        let job = job.env("FI_TCP_MAX_SAVED", "1000");
        let ended = job.within(30).env("RANKWISE_CHECK", check).run(|world| {
            let (mut tags, message) = (0..120_u8, |tag| vec![tag; 4000]);
            if world.rank() == 1 {
                return Ok(tags.try_for_each(|tag| world.send(0, tag, &message(tag)))?);
            }
            // The last message first, so that one wait lasts for all of them.
            for tag in tags.rev() {
                assert!(world.receive::<u8>(1, tag)? == message(tag));
            }
            // MPICH 4 can hang at exit over TCP, so this job ends by a failure.
            Err("all is well".into())
        });
        ended.fails(&["failed: all is well"]);
    }
}

/// Rank 0 waits for 0.4 s of the time in which it runs, and by the clock for longer than the limit.
fn spares_one_that_was_suspended_in_init() {
    let ended = job(2).within(20).env("RANKWISE_TIMEOUT", "1").main(|| {
        crate::other_code::start();
        let rank = std::env::var("OMPI_COMM_WORLD_RANK").or(std::env::var("PMI_RANK")).unwrap();
        let mut child = None;
        if rank == "0" {
            let script = "sleep 0.2; kill -STOP $PPID; sleep 5.5; kill -CONT $PPID";
            child = Some(Command::new("sh").args(["-c", script]).spawn().unwrap());
        } else {
            std::thread::sleep(std::time::Duration::from_millis(5900));
        }
        assert_eq!(rankwise::init().unwrap().all_reduce_value(1, Sum).unwrap(), 2);
        assert!(child.is_none_or(|mut child| child.wait().unwrap().success()));
        crate::other_code::finalize();
    });
    ended.is_silent();
}

/// Rank 0 waits for 0.4 s of the time in which the job runs, and for 1.9 s by the clock.
fn spares_a_job_that_was_suspended() {
    for node in ["1", "0"] {
        let job = job(2).within(15).env("RANKWISE_TIMEOUT", "1").env("RANKWISE_NODE", node);
        let ended = job.run(|world| {
            let ids = world.all_gather(&process::id())?;
            if world.rank() == 1 {
                let script = "sleep 0.2; kill -STOP $@; sleep 1.5; kill -CONT $@; sleep 0.2";
                let ids = ids.iter().map(u32::to_string);
                assert!(
                    Command::new("sh").args(["-c", script, "sh"]).args(ids).status()?.success()
                );
            }
            assert_eq!(world.all_reduce_value(1, Sum)?, 2);
            Ok(())
        });
        ended.is_silent();
    }
}
