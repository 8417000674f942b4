//! Programs that own their `main`.

use std::time::Duration;
use std::{process, thread};

use anyhow::Context;
use rankwise::op::Sum;
use rankwise::{ErrorKind, Settings};

use crate::harness::{job, stall, succeeded};

cases![
    every_call_gives_the_same_world,
    a_rank_that_fails_ends_the_job,
    a_rank_that_leaves_early_is_named,
    an_exit_whose_status_is_not_known,
    abort_sets_the_status,
    an_abort_outlasts_a_success,
    an_exit_inside_run,
    settings_come_with_the_first_call,
    on_another_thread,
    with_a_profile,
];

fn every_call_gives_the_same_world() {
    let main = || {
        let (first, second) = (rankwise::init()?, rankwise::init()?);
        let request = first.start_send(first.rank(), 0, vec![7])?;
        assert_eq!(second.receive::<i32>(first.rank(), 0)?, request.wait()?);
        drop((first, second));
        let world = rankwise::init()?;
        assert_eq!(world.all_reduce_value(1, Sum)?, world.size());
        let elsewhere = thread::spawn(|| rankwise::init().map(drop)).join().unwrap();
        assert_eq!(elsewhere.unwrap_err().kind(), ErrorKind::State);
        Ok(())
    };
    job(1).without_launcher().anyhow(main).is_silent();
    job(3).anyhow(main).is_silent();
    let inside_run = job(2).run(|world| match world.rank() {
        0 => Ok(world.barrier()?),
        _ => Ok(rankwise::init()?.barrier()?),
    });
    inside_run.is_silent();
    let after_run = job(2).main(|| {
        rankwise::run(|_| Ok(()));
        assert_eq!(rankwise::init().unwrap_err().kind(), ErrorKind::State);
    });
    after_run.is_silent();
}

/// Rank 1 fails, while rank 0 computes and rank 2 waits.
fn rank_1(fail: fn() -> anyhow::Result<()>) -> anyhow::Result<()> {
    let world = rankwise::init()?;
    match world.rank() {
        0 => stall(),
        1 => fail()?,
        _ => world.barrier()?,
    }
    Ok(())
}

fn a_rank_that_fails_ends_the_job() {
    job(3)
        .anyhow(|| rank_1(|| std::fs::read("/no/mesh").map(drop).context("reading the mesh")))
        .fails(&["Error: reading the mesh", "No such file", "rank 1 exited with status 1"]);
    job(3).anyhow(|| rank_1(|| panic!("no density"))).fails(&["no density", "rank 1 exited"]);
    job(3)
        .anyhow(|| rank_1(|| process::exit(42)))
        .check("status 42", |job| job.status.code() == Some(42));
}

fn a_rank_that_leaves_early_is_named() {
    let ended = job(2).anyhow(|| {
        let world = rankwise::init()?;
        Ok(if world.rank() == 0 { world.barrier() } else { Ok(()) }?)
    });
    ended.fails(&["barrier at", "rank 1, which has come to the end of the program"]);
}

/// As on musl and macOS, which lack `on_exit`.
fn an_exit_whose_status_is_not_known() {
    let mock = || crate::mpicc::compile_library("int on_exit(void) { return -1; }");
    let job = || {
        let job = job(3).with(|launch| launch.env("MOCK", mock()));
        job.after("export LD_PRELOAD=\"$LD_PRELOAD $MOCK\"")
    };
    job().anyhow(|| Ok(rankwise::init()?.barrier()?)).is_silent();
    let ended = job().anyhow(|| {
        let world = rankwise::init()?;
        match world.rank() {
            0 => thread::sleep(Duration::from_secs(6)),
            1 => process::exit(3),
            _ => {}
        }
        Ok(world.barrier()?)
    });
    ended.fails(&["on rank 1: it is exiting", "rank 1, which has come to the end of the program"]);
}

fn abort_sets_the_status() {
    let ended = job(3).anyhow(|| rank_1(|| rankwise::abort(7)));
    ended.fails(&["rank 1 aborted with status 7"]);
    ended.check("status 7", |job| job.status.code() == Some(7));
    job(3).anyhow(|| rank_1(|| rankwise::abort(0))).fails(&["rank 1 aborted with status 1"]);
    job(3)
        .anyhow(|| rank_1(|| thread::spawn(|| rankwise::abort(9)).join().unwrap()))
        .fails(&["rank 1 aborted with status 9"]);
    job(1)
        .without_launcher()
        .main(|| rankwise::abort(3))
        .check("status 3", |job| job.status.code() == Some(3));
}

fn an_abort_outlasts_a_success() {
    let main = || {
        rankwise::run(|_| Ok(thread::spawn(|| rankwise::abort(3))));
        thread::sleep(Duration::from_millis(20));
    };
    job(1).without_launcher().main(main).fails(&["aborted with status 3"]);
    job(2).main(main).fails(&["aborted with status 3"]);
}

fn an_exit_inside_run() {
    job(3).run(|_| process::exit(0)).is_silent();
    job(2)
        .run(|world| if world.rank() == 1 { process::exit(0) } else { Ok(world.barrier()?) })
        .fails(&["barrier at", "rank 1, which has come to the end of the program"]);
}

fn settings_come_with_the_first_call() {
    let ended = job(2).anyhow(|| {
        let settings = || Settings::new().node(false);
        assert!(settings().init()?.report().to_string().contains("RANKWISE_NODE=0"));
        settings().init()?.barrier()?;
        rankwise::init()?.barrier()?;
        for other in [Settings::new().node(true), settings().threads(true)] {
            assert_eq!(other.init().unwrap_err().kind(), ErrorKind::Setting);
        }
        Ok(())
    });
    ended.is_silent();
    let wrong = job(2).env("RANKWISE_NODE", "perhaps").anyhow(|| Ok(rankwise::init()?.barrier()?));
    wrong.fails(&["RANKWISE_NODE", "perhaps"]);
}

fn on_another_thread() {
    let work = || Ok(rankwise::init()?.barrier()?);
    job(2).anyhow(|| thread::spawn(work).join().unwrap()).is_silent();
    job(2).anyhow(|| thread::scope(|scope| scope.spawn(work).join().unwrap())).is_silent();
    let fails = move || match rankwise::init()?.rank() {
        0 => work(),
        _ => Err(anyhow::anyhow!("no mesh")),
    };
    job(2).anyhow(|| thread::spawn(fails).join().unwrap()).fails(&["Error: no mesh"]);
    let panics = move || {
        assert!(rankwise::init()?.rank() == 1, "no density");
        work()
    };
    job(2).within(20).anyhow(|| thread::spawn(panics).join().unwrap()).fails(&["no density"]);
    let catches = move || {
        work()?;
        match rankwise::init()?.rank() {
            0 => assert!(std::panic::catch_unwind(|| panic!("harmless")).is_err()),
            _ => thread::sleep(Duration::from_secs(1)),
        }
        anyhow::Ok(())
    };
    job(2).anyhow(|| thread::spawn(catches).join().unwrap()).check("success", succeeded);
}

fn with_a_profile() {
    job(2)
        .env("RANKWISE_PROFILE", "1")
        .anyhow(|| Ok(rankwise::init()?.barrier()?))
        .check("a table", |job| succeeded(job) && job.stderr.contains(" barrier "));
}
