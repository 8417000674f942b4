//! A rank starts a rankwise program of its own.

use std::process::Command;
use std::{env, thread};

use rankwise::{Comm, op::Sum};

use crate::harness::{Fallible, applies, is_open_mpi, job, stall};

cases![
    it_runs_as_one_rank,
    or_says_why_it_cannot,
    a_wrapper_is_no_rank,
    it_may_refuse_to_start_under_a_rank_of_other_code,
    a_launcher_inside_a_rank_starts_a_job
];

/// In the child, says what it is to do.
const CHILD: &str = "IS_THE_CHILD";

/// Starts this program again through a shell, and goes on with the other ranks.
fn start(world: &Comm, role: &str) -> Fallible {
    if env::var_os(CHILD).is_some() {
        assert_eq!(world.all_reduce_value(1, Sum)?, 1);
        return Ok(());
    }
    let child = Command::new("sh")
        .args(["-c", "\"$@\"; exit", "sh"])
        .args(env::args())
        .env(CHILD, role)
        .status()?;
    assert_eq!(world.all_reduce_value(1, Sum)?, world.size());
    if child.success() { Ok(()) } else { Err("the child has failed".into()) }
}

pub fn starts_a_program(world: &Comm) -> Fallible {
    start(world, "plain")
}

fn it_runs_as_one_rank() {
    job(2).within(20).run(starts_a_program).is_silent();
    job(1).within(20).without_launcher().run(starts_a_program).is_silent();
}

fn or_says_why_it_cannot() {
    let ended = job(2).within(20).main(|| {
        if env::var_os(CHILD).is_some() {
            thread::spawn(stall);
        }
        rankwise::run(|world| start(world, "threaded"))
    });
    ended.fails(&["started by a rank of an MPI job", "start the program without "]);
}

fn a_wrapper_is_no_rank() {
    let wrapped = || {
        if env::var_os(CHILD).is_none() {
            let args = env::args().skip(1);
            let child =
                Command::new(env::current_exe().unwrap()).args(args).env(CHILD, "").status();
            return assert!(child.unwrap().success());
        }
        assert_eq!(rankwise::run(|world| Ok(world.all_reduce_value(1, Sum)?)), 2);
    };
    job(2).main(wrapped).is_silent();
    let refusing = job(2).within(20).after("[ $rank != 1 ] || export RANKWISE_SINGLETON=maybe");
    refusing.main(wrapped).fails(&["is not understood"]);
}

fn it_may_refuse_to_start_under_a_rank_of_other_code() {
    let ended = job(2).within(20).main(|| {
        if env::var_os(CHILD).is_some() {
            rankwise::run(|_| Ok(()));
        }
        let other = env::current_exe().unwrap().with_extension(std::process::id().to_string());
        std::fs::hard_link(env::current_exe().unwrap(), &other).unwrap();
        let mut child = Command::new(&other);
        child.args(env::args().skip(1)).env(CHILD, "").env("RANKWISE_SINGLETON", "maybe");
        crate::other_code::start();
        assert!(!child.status().unwrap().success());
        crate::other_code::finalize();
        std::fs::remove_file(other).unwrap();
    });
    ended.reports(&["RANKWISE_SINGLETON=\"maybe\" is not understood"]);
}

fn a_launcher_inside_a_rank_starts_a_job() {
    if !applies("a launcher that can run inside a rank", || {
        !is_open_mpi() && env::var_os("MPIEXEC").is_some()
    }) {
        return;
    }
    let ended = job(2).within(30).run(|world| {
        if world.rank() == 0 && env::var_os(CHILD).is_none() {
            // With no file of the rank's open, the new launcher gives out the same numbers.
            let script =
                "for n in {3..99}; do exec {n}>&-; done; exec $MPIEXEC -n 2 \"$@\" </dev/null";
            let mut job = Command::new("bash");
            assert!(
                job.args(["-c", script, "bash"])
                    .args(env::args())
                    .env(CHILD, "")
                    .status()?
                    .success()
            );
        }
        assert_eq!(world.all_reduce_value(1, Sum)?, 2);
        Ok(())
    });
    ended.is_silent();
}
