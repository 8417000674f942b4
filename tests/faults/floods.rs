//! What a rank holds of messages that it has not asked for.

use std::thread::sleep;
use std::time::Duration;

use crate::harness::{PATHS, job};

cases![
    a_busy_receiver_slows_its_sender_down,
    a_flood_that_is_needed_passes,
    one_huge_message_each_way
];

/// Rank 1 sends 200 MB, while rank 0 first waits for a late rank and then receives.
fn a_busy_receiver_slows_its_sender_down() {
    for (path, len) in [(PATHS[0], 20_000), (PATHS[0], 1_000_000), (PATHS[1], 20_000)] {
        let ended = job(3).envs(path).run(|world| {
            let (count, mut values) = (200_000_000 / len, vec![0_u8; len]);
            let program = || match world.rank() {
                0 => {
                    world.receive_into(2, 0, &mut 0)?;
                    (0..count).try_for_each(|at| {
                        world
                            .receive_into(1, 0, &mut values)
                            .map(|()| assert_eq!(values[0], at as u8))
                    })
                }
                1 => (0..count).try_for_each(|at| {
                    values[0] = at as u8;
                    world.send(0, 0, &values)
                }),
                _ => {
                    sleep(Duration::from_secs(1));
                    world.send(0, 0, &0)
                }
            };
            let heap = allocation_counter::measure(|| { program }().unwrap());
            // Buffers are up to twice as large as their messages.
            assert!(heap.bytes_max < 80 << 20, "{} bytes at most", heap.bytes_max);
            assert!(heap.bytes_current < 18 << 20, "{} bytes are left", heap.bytes_current);
            Ok(())
        });
        ended.is_silent();
    }
}

/// Both ranks send 100 MB before either receives, and rank 0 only polls in between.
fn a_flood_that_is_needed_passes() {
    for (path, len) in [(PATHS[0], 20_000), (PATHS[0], 1_000_000), (PATHS[1], 20_000)] {
        let ended = job(2).envs(path).run(|world| {
            let (count, peer) = (100_000_000 / len, 1 - world.rank());
            let numbered = |at: usize| [at as u8].repeat(len);
            (0..count).try_for_each(|at| world.send(peer, 0, &numbered(at)))?;
            let mut barrier = world.start_barrier()?;
            while world.rank() == 0 && !barrier.test()? {}
            barrier.wait()?;
            for at in 0..count {
                assert!(world.receive::<u8>(peer, 0)? == numbered(at));
            }
            Ok(())
        });
        ended.is_silent();
    }
}

fn one_huge_message_each_way() {
    let ended = job(2).run(|world| {
        let (of, peer) = (|rank: usize| [rank as u8].repeat(100 << 20), 1 - world.rank());
        world.send(peer, 0, &of(world.rank()))?;
        assert!(world.receive::<u8>(peer, 0)? == of(peer));
        // The same with a receiver that never waits.
        if world.rank() == 0 {
            world.send(1, 0, &of(0)).and_then(|()| world.send(1, 1, &0))?;
        } else {
            while world.try_probe::<i32>(0, 1)?.is_none() {}
            assert!(world.receive::<u8>(0, 0)? == of(0));
        }
        Ok(())
    });
    ended.is_silent();
}
