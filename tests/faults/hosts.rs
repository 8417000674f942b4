//! Faults in jobs that span hosts.

use std::{env, thread, time::Duration};

use rankwise::__private::testing::library;
use rankwise::{Comm, op::Sum};

use crate::floods::{await_file, signal_file};
use crate::harness::{CLUSTER, Fallible, Job, has, is_intel, job, output_of, stall};
use crate::mismatch::checked_on_every_path;
use crate::other_code;

cases![
    mismatches_in_checked_mode,
    mismatches_unchecked,
    a_missing_rank,
    a_cut_link,
    a_burst_before_the_receiver_looks,
    a_first_send_to_a_rank_in_other_code,
    a_notice_behind_a_busy_sender
];

pub fn has_hosts() -> bool {
    has("ci/with, and root for ci/cluster", || {
        env::var_os("MPIEXEC").is_some()
            && output_of(&[CLUSTER, "--hosts", "1", "--run", "true"]).is_some()
    })
}

/// A job with one rank for each host number in `layout`. `options` are those of `ci/cluster`.
pub fn on_hosts(layout: &str, options: &[&str]) -> Job {
    let launcher = [&[CLUSTER, "--hosts", layout], options].concat();
    job(layout.split(',').count()).with(|launch| launch.launcher(launcher))
}

fn two_by_two(options: &[&str]) -> Job {
    on_hosts("1,1,2,2", options)
}

/// Asserts that all ranks finish `program`. MPICH 4 can hang at exit over TCP, so the job then ends
/// by a failure.
#[track_caller]
pub fn finishes(job: Job, program: impl FnOnce(&Comm) -> Fallible) {
    let ended = job.run(|world| {
        program(world)?;
        world.barrier()?;
        Err("all is well".into())
    });
    ended.fails(&["failed: all is well"]);
}

fn mismatches_in_checked_mode() {
    if has_hosts() {
        finishes(two_by_two(&[]).checked(), checked_on_every_path);
    }
}

fn mismatches_unchecked() {
    if has_hosts() {
        finishes(two_by_two(&[]), checked_on_every_path);
    }
}

fn a_missing_rank() {
    if has_hosts() {
        let ended = two_by_two(&[]).env("RANKWISE_TIMEOUT", "1").run(|world| {
            if world.rank() == 3 {
                stall();
            }
            Ok(world.all_reduce(&mut 1, Sum)?)
        });
        ended.fails(&["all_reduce at tests/faults/hosts.rs", "rank 3: no answer"]);
    }
}

fn a_cut_link() {
    if has_hosts() {
        // Open MPI's launcher waits until TCP gives up on the lost host, by default for 15 minutes.
        let script = "echo 2 >/proc/sys/net/ipv4/tcp_retries2; exec \"$RANKWISE_LAUNCHER\" \"$@\"";
        let job = two_by_two(&["--cut", "2:3", "--run", "sh", "-c", script, "sh"]);
        let ended = job.env("RANKWISE_TIMEOUT", "1").run(|world| {
            loop {
                world.all_reduce(&mut 0, Sum)?;
                thread::sleep(Duration::from_millis(10));
            }
        });
        // Intel MPI blocks in the first send to a rank that is cut off.
        let report = if is_intel() { ": no answer" } else { "ranks 2, 3: no answer" };
        match library().starts_with("Open MPI 5") {
            // Its launcher can exit with status 0 once it has lost a daemon.
            true => ended.check(report, |job| !job.timed_out && job.stderr.contains(report)),
            false => ended.fails(&["timed out after 1 s", report]),
        }
    }
}

/// More packets come than receives are posted, so MPI holds the rest until they are asked for.
fn a_burst_before_the_receiver_looks() {
    if has_hosts() {
        finishes(on_hosts("1,2", &[]).within(20), |world| {
            if world.rank() == 0 {
                (0..50).try_for_each(|number| world.send(1, 0, &number))?;
            } else {
                thread::sleep(Duration::from_millis(200));
                for number in 0..50 {
                    assert_eq!(world.receive::<i32>(0, 0)?, [number]);
                }
            }
            Ok(())
        });
    }
}

/// The sender knows nothing of other code, and has no connection on which the receiver's notice could lie.
fn a_first_send_to_a_rank_in_other_code() {
    other_code::load();
    if has_hosts() {
        finishes(on_hosts("1,2,3,4,5,6", &[]).within(40), |world| {
            let mut request = None;
            if world.rank() == 2 {
                other_code::show_itself();
                request = Some(world.start_receive(5, 0, vec![0; 100_000])?);
            } else if world.rank() == 5 {
                thread::sleep(Duration::from_millis(300));
                world.send(2, 0, &vec![7; 100_000])?;
            }
            other_code::barrier();
            let received = request.map(|request| request.wait()).transpose()?;
            assert!(received.is_none_or(|values| values == vec![7; 100_000]));
            Ok(())
        });
    }
}

/// Rank 2's packet lies unfinished in the sender's first slot, and the receiver's notice in the next.
fn a_notice_behind_a_busy_sender() {
    other_code::load();
    if has_hosts() {
        finishes(on_hosts("1,2,3", &[]).within(30), |world| {
            let (file, mut request) = (signal_file(world)?, None);
            if world.rank() == 0 {
                thread::sleep(Duration::from_millis(400));
                world.send(1, 0, &vec![7; 100_000])?;
                std::fs::write(&file, "")?;
                assert!(world.receive::<i32>(2, 0)? == vec![7; 17_000]);
            } else if world.rank() == 1 {
                thread::sleep(Duration::from_millis(200));
                other_code::show_itself();
                request = Some(world.start_receive(0, 0, vec![0; 100_000])?);
            } else {
                thread::sleep(Duration::from_millis(100));
                let send = world.start_send(0, 0, vec![7; 17_000])?;
                await_file(&file);
                send.wait()?;
            }
            other_code::barrier();
            let received = request.map(|request| request.wait()).transpose()?;
            assert!(received.is_none_or(|values| values == vec![7; 100_000]));
            Ok(())
        });
    }
}
