//! Ranks that wait for each other are reported with no setting, whatever they wait in.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use rankwise::op::Sum;
use rankwise::{Comm, Halo, Result};

use crate::hangs::{on_every_route, on_one_host};
use crate::harness::{Fallible, PATHS, job};
use crate::other_code::{self, finalize};

cases![
    messages_in_a_cycle,
    a_wrong_tag_or_communicator,
    barriers_in_a_cycle,
    plans_out_of_step,
    an_error_that_is_held,
    across_adopted_communicators,
    the_report_comes_soon_and_stays_short,
    a_rank_that_polls_or_computes_is_spared,
    a_rank_that_polls_or_waits_passes_its_changes_on,
];

const DEADLOCK: &str = "rankwise: deadlock";
const HERE: &str = "at tests/faults/deadlocks.rs:";

fn next(world: &Comm) -> usize {
    (world.rank() + 1) % world.size()
}

fn messages_in_a_cycle() {
    on_every_route(|job| {
        let ended = job.run(|world| Ok(world.receive::<u8>(next(world), 7).map(drop)?));
        let waits = "rank 3 waits for rank 0 to send a message with tag 7";
        ended.fails(&[DEADLOCK, "ranks 0, 1, 2, 3: receive", HERE, waits]);
    });
    type Case = (usize, fn(&Comm) -> Result<()>, &'static [&'static str]);
    let cases: [Case; 4] = [
        (2, |world| world.receive_into(next(world), 0, &mut 0), &["ranks 0, 1: receive_into"]),
        (
            3,
            |world| world.send_synchronous(next(world), 4, &1.0),
            &[
                "rank 2 waits for rank 0 to receive a message with tag 4",
                "rank 0 has not received a message from rank 2 with tag 4 (1 × f64)",
            ],
        ),
        (3, |world| world.receive_any::<u8>(0).map(drop), &["rank 1 waits for any rank"]),
        (
            2,
            |world| world.start_receive(next(world), 0, vec![0])?.wait().map(drop),
            &["ranks 0, 1: wait at"],
        ),
    ];
    for (ranks, program, said) in cases {
        on_one_host(ranks, |job| {
            job.run(|world| Ok(program(world)?)).fails(&[&[DEADLOCK, HERE], said].concat());
        });
    }
}

/// Rank 1 sends and goes on to a barrier, while rank 0 waits for another message.
fn a_wrong_tag_or_communicator() {
    let arrived = "rank 0 has not received a message from rank 1 with tag 8";
    for len in [1, 1 << 20] {
        on_every_route(|job| {
            let ended = job.run(|world| {
                match world.rank() {
                    0 => world.scope(|s| s.receive_into(1, 7, vec![0_u8; len].leak()))?,
                    1 => world.send(0, 8, &vec![0_u8; len])?,
                    _ => {}
                }
                Ok(world.barrier()?)
            });
            let contents = format!("{arrived} ({len} × u8)");
            ended.fails(&[DEADLOCK, "rank 0: scope", "ranks 1, 2, 3: barrier", "tag 7", &contents]);
        });
    }
    for keeps_it in [true, false] {
        let ended = job(2).within(15).run(|world| {
            let other = Some(world.duplicate()?).filter(|_| keeps_it || world.rank() == 1);
            match world.rank() {
                0 => world.receive_into(1, 8, &mut 0)?,
                _ => other.as_ref().unwrap().send(0, 8, &0)?,
            }
            Ok(world.barrier()?)
        });
        let which =
            if keeps_it { "from duplicate at" } else { "a communicator that it has dropped" };
        ended.fails(&[DEADLOCK, arrived, which]);
    }
}

fn barriers_in_a_cycle() {
    on_one_host(3, |job| {
        let ended = job.run(|world| {
            let pair = |left_out| world.split_by((world.rank() != left_out).then_some(0), 0);
            let pairs = [pair(0)?, pair(1)?, pair(2)?];
            Ok(pairs[next(world)].as_ref().unwrap().barrier()?)
        });
        let waits =
            ["rank 0 waits for rank 2", "rank 1 waits for rank 0", "rank 2 waits for rank 1"];
        ended.fails(
            &[&[DEADLOCK, "from split_by at", "on another communicator"], &waits[..]].concat(),
        );
    });
}

/// The report names each plan by the line that has made it.
fn plans_out_of_step() {
    const LINE: u32 = line!();
    let plans = |world: &Comm| {
        let first = world.ghosts::<u8>(1, &[next(world)])?;
        let second = world.ghosts::<u8>(1, &[next(world)])?;
        Result::<_>::Ok([first, second])
    };
    let [first, second] =
        [2, 3].map(|lines| format!("in the plan of ghosts {HERE}{}", LINE + lines));
    on_every_route(|job| {
        let ended = job.run(|world| {
            let mut plans = plans(world)?;
            plans.rotate_left(world.rank() % 2);
            Ok(plans.iter_mut().try_for_each(|plan| plan.forward(&1, &mut 0))?)
        });
        ended.fails(&[DEADLOCK, "ranks 0, 2: forward", &first, &second]);
    });
    on_one_host(2, |job| {
        let ended = job.run(|world| {
            let [mut plan, _] = plans(world)?;
            Ok(if world.rank() == 0 {
                plan.forward(&1, &mut 0)
            } else {
                plan.reverse(&1, &mut 0, Sum)
            }?)
        });
        ended.fails(&[DEADLOCK, "rank 0: forward", "rank 1: reverse", &first]);
    });
    on_one_host(3, |job| {
        let ended = job.run(|world| {
            let mut halo = world.grid([3])?.halo_fields::<u8>(&[3], 1, Halo::new(1))?;
            (0..2 + usize::from(world.rank() == 1))
                .try_for_each(|_| halo.exchange(&mut [&mut [0; 3]]))?;
            Ok(world.all_reduce(&mut 1, Sum)?)
        });
        let said =
            ["rank 1: halo exchange", "in the plan of halo_fields at", "ranks 0, 2: all_reduce"];
        ended.fails(&[&[DEADLOCK], &said[..]].concat());
    });
}

/// Rank 0 fails before a send, and then waits in a collective that is to share its error.
fn an_error_that_is_held() {
    on_one_host(2, |job| {
        let ended = job.run(|world| {
            Ok(world.distributed_array::<u8>(10)?.write(|epoch| match world.rank() {
                0 => epoch.put(10, &1).and_then(|()| world.send(1, 0, &1)),
                _ => world.receive_into(0, 0, &mut 0),
            })?)
        });
        ended.fails(&[DEADLOCK, "rank 0 holds an error: put at", "lie outside the array"]);
    });
    let ended = job(2).within(15).run(|world| match world.rank() {
        0 => Ok(world.agree(Err::<(), _>("no mesh"))?),
        _ => Ok(world.receive_into(0, 0, &mut 0)?),
    });
    ended.fails(&[DEADLOCK, "rank 0 holds an error: no mesh"]);
}

/// Starts MPI as other code does, and adopts the parts of the world that each list of `colors` makes.
fn adopt<const N: usize>(colors: [[i32; 3]; N]) -> [Comm; N] {
    other_code::start();
    colors.map(|colors| other_code::part(&colors))
}

/// Pairs are adopted before the world is, so they have no messages in common with it.
fn across_adopted_communicators() {
    let ended = job(3).within(15).main(|| {
        let [pair, world] = adopt([[0, 0, 1], [0; 3]]);
        if world.rank() == 0 { pair.barrier() } else { world.barrier() }.unwrap();
    });
    ended.fails(&[DEADLOCK, HERE, "rank 0 waits for rank 1"]);

    // Rank 2 is done with its pair, and must still answer for the world.
    let ended = job(3).within(15).main(|| {
        let [_, _, world] = adopt([[0, 0, 1], [0, 1, 1], [0; 3]]);
        if world.rank() == 0 {
            world.receive::<u8>(2, 0).unwrap();
        }
        finalize();
    });
    ended.fails(&[DEADLOCK, "rank 0 waits for rank 2, which has come to the end"]);

    let ended = job(3).within(15).main(|| {
        let [pair, world] = adopt([[0, 0, 1], [0; 3]]);
        if world.rank() == 0 {
            let requests = [&pair, &world].map(|it| it.start_receive(1, 0, vec![0]).unwrap());
            rankwise::wait_any(&mut Vec::from(requests)).unwrap();
        }
        finalize();
    });
    ended.fails(&[DEADLOCK, "rank 0: wait_any"]);

    // Both the pair and the world could prove this one.
    for _ in 0..5 {
        let ended = job(3).within(15).main(|| {
            let [pair, world] = adopt([[0, 1, 1], [0; 3]]);
            if world.rank() > 0 {
                pair.receive::<u8>(1 - pair.rank(), 0).unwrap();
            }
            finalize();
        });
        ended.fails(&[DEADLOCK, "rank 1 waits for rank 2"]);
    }
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

fn the_report_comes_soon_and_stays_short() {
    let ended = job(24).run(|world| {
        if world.rank() == 17 {
            sleep(Duration::from_millis(500));
            println!("{}", now());
            world.receive::<u8>(3, 0)?;
        }
        Ok(world.barrier()?)
    });
    ended.fails(&[
        DEADLOCK,
        "and 17 more: barrier",
        "rank 17: receive",
        "rank 17 waits for rank 3",
    ]);
    ended.check("a few lines, and an end well before a timeout would come", |job| {
        let lines = job.stderr.lines().filter(|line| line.starts_with("  "));
        lines.count() < 15 && now() - job.stdout.trim().parse::<f64>().unwrap() < 20.0
    });
}

/// For 1.5 s every rank but the last waits, and that one does nothing that the others could see.
fn a_rank_that_polls_or_computes_is_spared() {
    let program = |world: &Comm| -> Fallible {
        let (last, end) = (world.size() - 1, now() + 1.5);
        if world.rank() == last {
            let mut request = world.start_receive(0, 0, vec![0])?;
            while now() < end {
                assert!(!request.test()? && world.try_probe::<u8>(None, 1)?.is_none());
            }
            sleep(Duration::from_millis(200));
            world.send(0, 0, &1)?;
            assert_eq!(request.wait()?, [2]);
        } else if world.rank() == 0 {
            world.receive_into(last, 0, &mut 0)?;
            world.send(last, 0, &2)?;
        }
        Ok(world.barrier()?)
    };
    for path in &PATHS[..2] {
        job(3).within(20).envs(path).run(program).is_silent();
    }
}

fn a_rank_that_polls_or_waits_passes_its_changes_on() {
    for path in PATHS {
        let ended = job(2).within(20).envs(path).run(|world| {
            let (rank, mut flags) = (world.rank(), world.distributed_array::<u64>(2)?);
            flags.update(Sum, |epoch| {
                epoch.accumulate(rank, &1)?;
                while epoch.fetch_and_op(1 - rank, 0)? == 0 {}
                if rank == 0 {
                    epoch.accumulate(1, &1)?;
                    return world.receive_into(1, 0, &mut 0);
                }
                while epoch.fetch_and_op(1, 0)? < 2 {}
                world.send(0, 0, &0)
            })?;
            assert_eq!(flags.local(), [1 + rank as u64]);
            Ok(())
        });
        ended.is_silent();
    }
}
