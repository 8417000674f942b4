//! Tables, tasks and distributed arrays: their memory, their end, and ranks that misuse an epoch.

use std::time::Duration;
use std::{fs, process, thread};

use rankwise::op::{Min, Sum};
use rankwise::{ErrorKind, Settings, Shared};
use rustix::process::Signal;

use crate::floods::{await_file, signal_file};
use crate::harness::{Job, PATHS, job, output_of, stall, succeeded};
use crate::hosts::{finishes, has_hosts, on_hosts};
use crate::shared_memory::{may_mount, with_room};

cases![
    a_table_exists_once_on_each_host,
    a_table_outlives_mpi_and_the_other_ranks,
    too_little_shared_memory,
    a_small_table_fits_beside_many_ranks,
    a_killed_job_leaves_no_file,
    ranks_that_cannot_reach_each_others_files_share,
    a_rank_that_drops_its_tasks_holds_nobody_up,
    ranks_that_return_leave_their_tasks,
    a_rank_that_never_claims_again_is_named,
    an_epoch_that_does_not_end_ends_the_job,
    a_collective_that_skips_the_comparison_still_serves,
    an_owner_is_not_swamped,
    a_busy_owner_holds_up_little,
];

/// The KiB of shared memory that count against this process, which is its share of each page.
fn proportional() -> usize {
    let text = fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix("Pss:")).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

fn a_table_exists_once_on_each_host() {
    const KIB: usize = 64 << 10;
    if !has_hosts() {
        return;
    }
    finishes(on_hosts("1,2,1,2,1", &[]), |world| {
        let (host, before) = (world.host()?, proportional());
        let table = world.share(KIB, |table| table.fill([7_u8; 1024]))?;
        assert!(table.iter().all(|kib| kib[0] == 7));
        world.barrier()?;
        let grown = host.all_reduce_value(proportional() - before, Sum)?;
        assert!((KIB * 9 / 10..KIB * 11 / 10).contains(&grown), "{grown} KiB");
        assert!(!fs::read_dir("/dev/shm")?.any(|it| format!("{it:?}").contains("rankwise")));
        Ok(())
    });
}

fn a_table_outlives_mpi_and_the_other_ranks() {
    let ended = job(3).main(|| {
        let table: Option<Shared<u32>> = rankwise::run(|world| {
            let table = world.share(100_000, |table| table.fill(3))?;
            Ok((world.rank() == 2).then_some(table))
        });
        if let Some(table) = table {
            thread::sleep(Duration::from_millis(200));
            assert!(table.clone().iter().all(|&it| it == 3));
        }
    });
    ended.is_silent();
}

fn too_little_shared_memory() {
    if !may_mount() {
        return;
    }
    for room in [64 << 10, 1 << 10] {
        let ended = with_room(room, 0).run(|world| {
            let error = world.share::<u8>(100 << 20, |_| unreachable!()).unwrap_err();
            assert!(error.kind() == ErrorKind::Io && error.to_string().contains("--shm-size"));
            // This would fit, but for MPI's own segments.
            let free = rustix::fs::statvfs("/dev/shm").map(|it| it.f_bavail * it.f_frsize)?;
            let most = world.all_reduce_value(free as usize, Min)? * 9 / 10;
            assert!(world.share::<u8>(most, |_| unreachable!()).is_err());
            let (mut array, mut tasks) = (world.distributed_array(100 << 20)?, world.tasks(100)?);
            array.update(Sum, |it| {
                while let Some(task) = tasks.claim()? {
                    it.accumulate(task << 20, &1_u8)?;
                }
                Ok(())
            })?;
            assert!(array.local().iter().step_by(1 << 20).eq(&[1; 25]));
            Ok(())
        });
        ended.reports(&["rankwise profile"]);
    }
}

/// Ranks with 64 MiB of `/dev/shm` to themselves. What they leave in it is printed after "left:".
fn as_in_docker(ranks: usize) -> Job {
    let script = "mount -t tmpfs -o size=64m none /dev/shm || exit; \"$MPIEXEC\" \"$@\"; status=$?; \
                  echo left: $(ls /dev/shm); exit $status";
    job(ranks).with(|launch| launch.launcher(["unshare", "-m", "sh", "-c", script, "sh"]))
}

fn a_small_table_fits_beside_many_ranks() {
    if !may_mount() {
        return;
    }
    let ended = as_in_docker(16).run(|world| {
        assert_eq!(*world.share(1000, |table| table.fill(0.5))?, [0.5; 1000]);
        Ok(())
    });
    ended.check("success", succeeded);
}

fn a_killed_job_leaves_no_file() {
    if !may_mount() {
        return;
    }
    for victim in [0, 1, 2, 0, 1, 2] {
        let ended = as_in_docker(3).run(|world| {
            world.barrier()?;
            if world.rank() == victim {
                thread::spawn(|| {
                    thread::sleep(Duration::from_millis(100));
                    rustix::process::kill_process(rustix::process::getpid(), Signal::KILL)
                });
            }
            loop {
                world.share::<u8>(1000, |_| ())?;
                world.tasks(10)?;
            }
        });
        ended.fails(&[]);
        ended.check("no file of ours", |job| {
            job.stdout.split_once("left:").is_some_and(|(_, files)| !files.contains("rankwise"))
        });
    }
}

/// A folder hides the descriptors of rank 0, as another pid namespace would.
fn ranks_that_cannot_reach_each_others_files_share() {
    if !may_mount() {
        return;
    }
    let ended = as_in_docker(3).run(|world| {
        let descriptors = format!("/proc/{}/fd", process::id());
        let run = |words: &[&str]| {
            assert!(world.rank() > 0 || output_of(words).is_some(), "{words:?}");
            world.barrier()
        };
        run(&["mount", "-t", "tmpfs", "none", &descriptors])?;
        let table = world.share(1000, |table| table.fill(3_u8))?;
        run(&["umount", &descriptors])?;
        assert_eq!(*table, [3; 1000]);
        Ok(())
    });
    ended.check("success", succeeded);
}

/// The rank that drops them calls rankwise again only after the others have claimed all.
fn a_rank_that_drops_its_tasks_holds_nobody_up() {
    for (ranks, sleeper) in [(2, 0), (2, 1), (4, 0), (4, 2)] {
        let ended = job(ranks).within(20).envs(PATHS[1]).run(|world| {
            let all_claimed = signal_file(world)?;
            let dropped = all_claimed.with_extension("dropped");
            let others = world.split(usize::from(world.rank() == sleeper))?;
            let mut tasks = world.tasks(100)?;
            if world.rank() == sleeper {
                drop(tasks);
                fs::write(dropped, "")?;
                await_file(&all_claimed);
                return Ok(());
            }
            if others.rank() == 0 {
                await_file(&dropped);
            }
            others.barrier()?;
            let claims = std::iter::from_fn(|| tasks.claim().unwrap()).count();
            assert_eq!(others.all_reduce_value(claims, Sum)?, 100);
            if others.rank() == 0 {
                fs::write(all_claimed, "")?;
            }
            Ok(())
        });
        ended.is_silent();
    }
}

fn ranks_that_return_leave_their_tasks() {
    for path in &PATHS[..2] {
        let ended = job(5).within(20).envs(path).checked().run(|world| {
            let (mut tasks, _unclaimed) = (world.tasks(200)?, world.tasks(9)?);
            if world.rank() == 3 {
                thread::sleep(Duration::from_millis(200));
                assert_eq!(std::iter::from_fn(|| tasks.claim().unwrap()).count(), 200);
            }
            std::mem::forget((world.rank() % 2 == 0).then_some(tasks));
            Ok(())
        });
        ended.is_silent();
    }
}

fn a_rank_that_never_claims_again_is_named() {
    let ended = job(4).envs(PATHS[1]).env("RANKWISE_TIMEOUT", "0.5").run(|world| {
        let mut tasks = world.tasks(10)?;
        (world.rank() == 3).then(stall);
        while tasks.claim()?.is_some() {}
        Ok(())
    });
    ended.fails(&["claim at tests/faults/one_sided.rs", "timed out", "rank 3: no answer"]);
}

/// In each case rank 1 would otherwise get at its block while rank 0 still changes it.
fn an_epoch_that_does_not_end_ends_the_job() {
    let causes = ["panicked: in the epoch", "the end of its epoch", "rank 1, which has "];
    for (path, (case, cause)) in PATHS.iter().rev().zip(causes.into_iter().enumerate().rev()) {
        let ended = job(2).within(20).envs(path).run(|world| {
            let mut array = world.distributed_array::<u8>(2)?;
            let epoch = std::panic::AssertUnwindSafe(|| {
                array.write(|it| match (case, world.rank()) {
                    (0, 1) => panic!("in the epoch"),
                    (1, 0) => world.barrier().inspect_err(|_| stall()),
                    (2, 1) => process::exit(0),
                    _ => it.put(1, &1),
                })
            });
            let _ = std::panic::catch_unwind(epoch);
            println!("outside the epoch");
            Ok(())
        });
        ended.fails(&[cause]);
        ended.check("no rank outside", |job| !job.stdout.contains("outside"));
    }
}

fn a_collective_that_skips_the_comparison_still_serves() {
    let ended = job(2).within(20).envs(PATHS[1]).run(|world| {
        // SAFETY: the calls match.
        #[allow(unsafe_code)]
        let world = world.with_settings(unsafe { Settings::new().skip_comparison() })?;
        let (mut tasks, mut claims) = (world.tasks(50)?, 0);
        while world.rank() == 0 && tasks.claim()?.is_some() {
            claims += 1;
        }
        assert_eq!(world.all_reduce_value(claims, Sum)?, 50);
        Ok(())
    });
    ended.is_silent();
}

/// All others poll an element of rank 0, which must still get to set it. Then they change all of its block.
fn an_owner_is_not_swamped() {
    let ended = job(6).within(30).envs(PATHS[1]).run(|world| {
        let (mut array, ones) = (world.distributed_array::<u64>(6 << 20)?, vec![1; 1 << 20]);
        let heap = allocation_counter::measure(|| {
            let outcome = array.update(Sum, |it| {
                if world.rank() == 0 {
                    thread::sleep(Duration::from_millis(50));
                    it.fetch_and_op(0, 1)?;
                    thread::sleep(Duration::from_millis(200));
                    return Ok(());
                }
                while it.fetch_and_op(0, 0)? == 0 {}
                it.accumulate(0, &ones)
            });
            outcome.unwrap();
        });
        assert!(heap.bytes_max < 6 << 20, "{} bytes", heap.bytes_max);
        assert!(world.rank() > 0 || array.local()[..2] == [6, 5]);
        Ok(())
    });
    ended.is_silent();
}

/// Under a tiny cap the put to rank 1 has more pieces than MPICH has requests.
fn a_busy_owner_holds_up_little() {
    for (cap, len) in [("1", 1 << 18), ("1000000", 32 << 20)] {
        let ended = job(3).envs(PATHS[1]).env("RANKWISE_MAX_MESSAGE", cap).run(|world| {
            let (mut array, ones) = (world.distributed_array(3 * len)?, vec![1_u8; len]);
            let (first, second) = (&ones[..1 << 18], &ones[1 << 18..]);
            let heap = allocation_counter::measure(|| {
                let outcome = array.write(|it| {
                    thread::sleep(Duration::from_millis(if world.rank() == 1 { 500 } else { 0 }));
                    if world.rank() > 0 {
                        Ok(())
                    } else {
                        it.put(len, first).and(it.put(2 * len, second))
                    }
                });
                outcome.unwrap();
            });
            assert!(heap.bytes_max < 6 << 20, "{} bytes", heap.bytes_max);
            let put = [0, first.len(), second.len()][world.rank()];
            assert!(array.local()[..put] == ones[..put]);
            Ok(())
        });
        ended.is_silent();
    }
}
