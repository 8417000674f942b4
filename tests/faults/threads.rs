//! Several threads that communicate.

use std::thread;

use rankwise::op::{self, Sum};
use rankwise::{Comm, ErrorKind, Settings};
use rayon::prelude::*;

use crate::harness::{Fallible, PATHS, is_open_mpi, job, stall, succeeded};

cases![
    threads_work_side_by_side,
    a_run_leaves_no_memory,
    they_must_be_asked_for,
    a_thread_that_fails_ends_the_job,
    a_thread_that_never_comes,
    a_late_thread_is_waited_for,
    nothing_is_used_after_its_end,
    the_profile_has_all_threads,
    rayon_gets_rank_and_size,
];

fn threaded(program: impl FnOnce(&Comm) -> Fallible) {
    Settings::new().threads(true).run(program)
}

/// Calls of each kind, whose values depend on `seed`.
fn work(comm: &Comm, seed: usize) -> Fallible {
    let (rank, size) = (comm.rank(), comm.size());
    let (next, before) = ((rank + 1) % size, (rank + size - 1) % size);
    for len in [1, 300, 30_000].repeat(4) {
        let (own, mut out) = (vec![seed + rank; len], vec![0; len]);
        let sums = vec![seed * size + size * (size - 1) / 2; len];
        let request = comm.start_all_reduce(own.clone(), op::from_fn(|a, b| a + b))?;
        comm.scope(|s| s.receive_into(before, 0, &mut out).and(s.send(next, 0, &own)))?;
        assert!(out == vec![seed + before; len] && request.wait()? == sums);
        comm.duplicate()?.all_reduce_into(&own, &mut out, Sum)?;
        assert!(out == sums);
    }
    Ok(())
}

fn threads_work_side_by_side() {
    for (ranks, path) in [(1, PATHS[0]), (2, PATHS[0]), (3, PATHS[0]), (2, PATHS[1])] {
        let ended = job(ranks).envs(path).main(|| {
            threaded(|world| {
                let own = [world.for_thread()?, world.for_thread()?];
                thread::scope(|scope| {
                    for (seed, own) in [100, 200].into_iter().zip(own) {
                        scope.spawn(move || own.run(|comm| work(comm, seed)));
                    }
                    work(world, 0)
                })?;
                world.for_thread()?.run(|comm| work(comm, 300));
                drop(world.for_thread()?);
                work(world, 400)
            })
        });
        ended.is_silent();
    }
}

fn a_run_leaves_no_memory() {
    const RUNS: i64 = 100;
    let ended = job(2).main(|| {
        threaded(|world| {
            let runs = || {
                for _ in 0..RUNS {
                    world.for_thread().unwrap().run(|comm| Ok(comm.barrier()?));
                }
            };
            runs();
            let kept = allocation_counter::measure(runs).bytes_current;
            assert!(kept < 8 * RUNS, "{kept} bytes are left of {RUNS} runs");
            Ok(())
        })
    });
    ended.is_silent();
}

fn they_must_be_asked_for() {
    let ended = job(2).run(|world| Ok(world.for_thread().map(drop)?));
    ended.fails(&["for_thread at", "Settings::new().threads(true)"]);
}

fn a_thread_that_fails_ends_the_job() {
    let failures: [fn() -> Fallible; 2] = [|| Err("no mesh".into()), || panic!("no mesh")];
    for fail in failures {
        let ended = job(2).main(|| {
            threaded(|world| {
                let own = world.for_thread()?;
                thread::spawn(move || {
                    own.run(|comm| if comm.rank() == 1 { fail() } else { Ok(comm.barrier()?) })
                });
                stall();
                Ok(())
            })
        });
        ended.fails(&["rankwise: rank 1 ", "no mesh"]);
    }
}

fn a_thread_that_never_comes() {
    let ended = job(2).main(|| {
        threaded(|world| {
            let own = world.for_thread()?;
            if world.rank() == 0 {
                own.run(|_| Ok(()));
            }
            Ok(())
        })
    });
    ended.fails(&["rank 1 has dropped the ThreadComm of for_thread at"]);
    let forgotten = job(2).within(15).main(|| {
        threaded(|world| {
            let own = world.for_thread()?;
            match world.rank() {
                0 => thread::spawn(|| own.run(|_| Ok(()))).join().unwrap(),
                _ => std::mem::forget(own),
            }
            Ok(())
        })
    });
    forgotten.fails(&["rank 1 has dropped the ThreadComm of for_thread at"]);
    let kept = job(3).within(15).main(|| {
        threaded(|world| {
            // Its parent is gone by the time that it runs.
            let own = world.duplicate()?.for_thread()?;
            if world.rank() != 1 {
                own.run(|_| Ok(()));
            }
            Ok(world.barrier()?)
        })
    });
    kept.fails(&["deadlock", "ranks 0, 2: the ThreadComm of for_thread at", "rank 1: barrier at"]);
}

/// The main threads of all ranks wait meanwhile, so only a further thread can end that.
fn a_late_thread_is_waited_for() {
    let ended = job(2).within(15).main(|| {
        threaded(|world| {
            let own = world.for_thread()?;
            if world.rank() == 0 {
                own.run(|comm| Ok(comm.barrier()?));
                return Ok(world.barrier()?);
            }
            let late = thread::spawn(|| {
                thread::sleep(std::time::Duration::from_millis(700));
                own.run(|comm| Ok(comm.barrier()?))
            });
            world.barrier()?;
            late.join().unwrap();
            Ok(())
        })
    });
    ended.is_silent();
}

fn nothing_is_used_after_its_end() {
    let ended = job(2).main(|| {
        threaded(|world| {
            let kept = world.for_thread()?.run(|comm| Ok(comm.clone()));
            assert_eq!(kept.barrier().unwrap_err().kind(), ErrorKind::State);
            Ok(world.barrier()?)
        })
    });
    ended.is_silent();
    let late = job(2).main(|| {
        Settings::new().threads(true).run(|world| Ok(world.for_thread()?)).run(|_| Ok(()));
    });
    late.fails(&["is run after MPI has ended"]);
}

fn the_profile_has_all_threads() {
    let ended = job(2).env("RANKWISE_PROFILE", "1").main(|| {
        threaded(|world| {
            let own = world.for_thread()?;
            thread::spawn(|| own.run(|comm| Ok(comm.broadcast(0, &mut 1)?))).join().unwrap();
            Ok(world.barrier()?)
        })
    });
    ended.check("one table with both calls", |job| {
        let once = |text| job.stderr.matches(text).count() == 1;
        succeeded(job) && ["rankwise profile", " broadcast ", " barrier "].into_iter().all(once)
    });
}

fn rayon_gets_rank_and_size() {
    let ended = job(2).run(|world| {
        let (rank, size) = (world.rank(), world.size());
        let own: usize = (0..1000).into_par_iter().filter(|at| at % size == rank).sum();
        assert_eq!(world.all_reduce_value(own, Sum)?, 499_500);
        Ok(())
    });
    ended.is_silent();
    let bound = job(1).after("taskset -cp 0 $$ >/dev/null").run(|world| {
        eprintln!("{}", world.report());
        Ok(())
    });
    bound.reports(&["threads:", "rayon", if is_open_mpi() { "--bind-to" } else { "get no more" }]);
}
