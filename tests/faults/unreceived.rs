//! Messages that nobody receives.

use std::thread::sleep;
use std::time::Duration;

use rankwise::Comm;

use crate::harness::{Fallible, PATHS, job, stall};

cases![
    a_timeout_names_both_tags,
    checked_mode_names_it_at_the_end,
    its_sender_has_returned,
    a_later_communicator_never_gets_it,
    nor_after_many_are_dropped_at_once,
    nor_long_after_the_drop,
    of_any_length_it_is_no_error,
];

/// Rank 0 waits for tag 0, and rank 1 sends it tag 7.
fn tags_differ(world: &Comm) -> Fallible {
    match world.rank() {
        0 => Ok(world.receive::<u8>(1, 0).map(drop)?),
        _ => Ok(world.send(0, 7, &1_u8)?),
    }
}

fn a_timeout_names_both_tags() {
    for check in ["0", "1"] {
        let job = job(2).within(15).env("RANKWISE_CHECK", check).env("RANKWISE_TIMEOUT", "1");
        let ended = job.run(|world| tags_differ(world).map(|()| stall()));
        ended.fails(&["timed out after 1 s", "tag 0", "tag 7"]);
    }
}

fn checked_mode_names_it_at_the_end() {
    let ended = job(2).within(15).checked().run(|world| match world.rank() {
        0 => Ok(()),
        _ => Ok(world.send(0, 7, &1_u8)?),
    });
    ended.reports(&["never received", "tag 7"]);
}

fn its_sender_has_returned() {
    for mode in PATHS.into_iter().chain([&[("RANKWISE_CHECK", "1")][..]]) {
        job(2).within(15).envs(mode).run(tags_differ).fails(&["has returned from run"]);
    }
}

/// MPI reuses the ids of freed communicators. The message comes before or after the drop.
fn a_later_communicator_never_gets_it() {
    let ended = job(2).within(30).run(|world| {
        for round in 0..100_u64 {
            let comm = world.duplicate()?;
            if world.rank() == 0 {
                assert_eq!(comm.receive::<u64>(1, 0)?, [round]);
            } else {
                comm.send(0, 0, &round)?;
                sleep(Duration::from_millis(round % 2 * 5));
                comm.start_send(0, 0, vec![u64::MAX]).map(drop)?;
            }
        }
        Ok(())
    });
    ended.is_silent();
}

fn nor_after_many_are_dropped_at_once() {
    let ended = job(2).within(30).run(|world| {
        let many = || (0..40).map(|_| world.duplicate()).collect::<Result<Vec<_>, _>>();
        let old = many()?;
        if world.rank() == 1 {
            sleep(Duration::from_millis(50));
            old.iter().try_for_each(|comm| comm.send(0, 0, &1_u64))?;
        }
        drop(old);
        for comm in many()? {
            match world.rank() {
                0 => assert_eq!(comm.receive::<u64>(1, 0)?, [2]),
                _ => comm.send(0, 0, &2_u64)?,
            }
        }
        Ok(())
    });
    ended.is_silent();
}

fn nor_long_after_the_drop() {
    let ended = job(2).within(30).run(|world| {
        let first = Some(world.duplicate()?).filter(|_| world.rank() == 0);
        let later = (0..40).map(|_| world.duplicate().map(drop).and_then(|()| world.duplicate()));
        let later = later.collect::<Result<Vec<_>, _>>()?;
        if let Some(first) = first {
            first.send(1, 0, &1_u64)?;
        }
        for comm in later {
            match world.rank() {
                0 => comm.send(1, 0, &2_u64)?,
                _ => assert_eq!(comm.receive::<u64>(0, 0)?, [2]),
            }
        }
        Ok(())
    });
    ended.is_silent();
}

fn of_any_length_it_is_no_error() {
    for path in PATHS {
        let ended = job(2).within(30).envs(path).run(|world| {
            for (len, dest) in [(1, 0), (1, 1), (65_537, 0), (65_537, 1), (5 << 20, 1)] {
                if world.rank() == 0 {
                    world.send(dest, 0, &vec![0_u8; len])?;
                    drop(world.start_send(dest, 1, vec![0_u8; len])?);
                }
            }
            Ok(())
        });
        ended.is_silent();
    }
}
