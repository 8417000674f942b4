//! A long run of mixed calls on overlapping communicators, with more ranks than cores.

use std::time::Duration;
use std::{env, fs, thread};

use rankwise::{Comm, Settings};
use rustix::process::{Signal, getpid, kill_process};

use crate::harness::{Fallible, is_intel, job, succeeded};
use crate::workload::{KINDS, call};

cases![results_are_right_and_memory_is_flat, a_killed_rank_ends_the_job];

fn ranks() -> usize {
    (thread::available_parallelism().unwrap().get() + 1).max(5)
}

/// The resident KiB. Shared pages are left out: they are bounded, and count as they are first touched.
fn resident() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find(|line| line.starts_with("RssAnon:"))?;
    line.split_whitespace().nth(1)?.parse().ok()
}

/// Makes at least `calls` collectives. One on a communicator counts once, whatever its size.
fn soak(world: &Comm, calls: usize, each_step: impl Fn(usize)) -> Fallible {
    let rank = world.rank();
    // Each has the number of communicators that its kind makes of the world.
    let comms = [
        (world.clone(), 1),
        (world.split(rank % 2)?, 2),
        (world.split(rank / 2)?, world.size().div_ceil(2)),
        (world.with_settings(Settings::new().node(false))?.split(usize::from(rank < 3))?, 2),
        (world.with_settings(Settings::new().check(true))?, 1),
    ];
    let (mut shared, mut own) =
        (fastrand::Rng::with_seed(1), fastrand::Rng::with_seed(rank as u64));
    let (mut made, mut warm) = (0, None);
    while made < calls {
        each_step(made);
        let (comm, count) = &comms[shared.usize(..comms.len())];
        let len = if shared.u8(..200) == 0 { shared.usize(..10_000) } else { shared.usize(..20) };
        let fresh = (shared.u16(..500) == 0).then(|| comm.duplicate()).transpose()?;
        call(fresh.as_ref().unwrap_or(comm), shared.usize(..KINDS), len, made)?;
        if own.u16(..300) == 0 {
            thread::sleep(Duration::from_micros(own.u64(..1000)));
        }
        made += count;
        if warm.is_none() && made > calls / 3 {
            warm = Some(resident());
        }
    }
    match (warm.flatten(), resident()) {
        (Some(warm), Some(end)) => {
            println!("rank {rank}: {made} calls, {warm} KiB after a third, {end} KiB at the end");
            // On Intel MPI a rank grows by 2 MiB once, at no fixed time.
            let allowed = if is_intel() { 4096 } else { 2048 };
            assert!(end <= warm + allowed, "memory grew from {warm} to {end} KiB");
        }
        _ => eprintln!("*** SKIPPED the check of memory: it needs /proc"),
    }
    Ok(())
}

fn results_are_right_and_memory_is_flat() {
    let calls = env::var("RANKWISE_TEST_SOAK").map_or(30_000, |text| {
        text.trim().replace('_', "").parse().expect("RANKWISE_TEST_SOAK is a number of calls")
    });
    let limit = Duration::from_secs(300 + calls as u64 / 100);
    let ended = job(ranks()).with(|job| job.timeout(limit)).run(|world| soak(world, calls, |_| {}));
    ended.check("success", |job| {
        print!("{}{}", job.stdout, job.stderr);
        succeeded(job)
    });
}

fn a_killed_rank_ends_the_job() {
    let ended = job(ranks()).run(|world| {
        soak(world, usize::MAX, |made| {
            if world.rank() == 2 && made > 1000 {
                kill_process(getpid(), Signal::KILL).unwrap();
            }
        })
    });
    ended.check("an end that names the signal", |job| {
        let output = format!("{}{}", job.stdout, job.stderr).to_lowercase().replace(':', "");
        !job.timed_out && !job.status.success() && output.contains("signal 9")
    });
}
