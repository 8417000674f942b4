//! Messages that nobody receives.

use std::thread::sleep;
use std::time::Duration;

use rankwise::Comm;

use crate::harness::{Fallible, PATHS, job, stall, succeeded};

cases![
    a_timeout_names_both_tags,
    checked_mode_names_it_at_the_end,
    its_sender_has_returned,
    a_later_communicator_never_gets_it,
    nor_after_many_are_dropped_at_once,
    it_does_not_stand_for_a_later_message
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

/// The hang detector counts both tags in one class. On one core the receiver takes the long message,
/// returns and answers, all between two polls of the sender.
fn it_does_not_stand_for_a_later_message() {
    for _ in 0..3 {
        let one_core = "taskset -cp $(taskset -cp $$ | sed 's/.*: //; s/[,-].*//') $$ >/dev/null";
        let ended = job(2).within(30).after(one_core).run(|world| {
            if world.rank() == 0 {
                world.send(1, 0, &1_u8)?;
                return Ok(world.send(1, 256, &vec![7_u8; 1 << 20])?);
            }
            sleep(Duration::from_millis(100));
            assert!(world.receive::<u8>(0, 256)? == vec![7; 1 << 20]);
            Ok(())
        });
        ended.check("a success", succeeded);
    }
}
