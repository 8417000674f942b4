//! What a rank holds of messages that it has not asked for.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use rankwise::Comm;
use rankwise::op::Max;

use crate::harness::{PATHS, job};
use crate::hosts::{finishes, has_hosts, on_hosts};

cases![
    a_busy_receiver_slows_its_sender_down,
    a_flood_that_is_needed_passes,
    one_huge_message_each_way,
    huge_messages_need_no_third_rank,
    a_huge_message_stays_with_its_sender_until_it_is_due,
    a_busy_sender_holds_up_no_other,
    a_send_that_has_ended_needs_its_sender_no_more,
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

/// Ranks 2 and 3 never wait for long, so no wave gets through.
fn huge_messages_need_no_third_rank() {
    let ended = job(4).within(20).run(|world| {
        let (rank, peer) = (world.rank(), world.rank() ^ 1);
        if rank < 2 {
            world.send(peer, 0, &vec![rank as u8; 40 << 20])?;
            assert!(world.receive::<u8>(peer, 0)? == vec![peer as u8; 40 << 20]);
            return Ok(world.send(rank + 2, 1, &0)?);
        }
        let pair = |own: bool| world.send_receive(peer, peer, 0, &own).map(|it| own && it[0]);
        while !pair(world.try_probe::<i32>(rank - 2, 1)?.is_some())? {}
        Ok(())
    });
    ended.is_silent();
}

fn a_huge_message_stays_with_its_sender_until_it_is_due() {
    let ended = job(3).within(20).run(|world| {
        let mut values = vec![world.rank() as u8; 40 << 20];
        match world.rank() {
            0 => {
                let heap = allocation_counter::measure(|| {
                    world.receive_into(2, 0, &mut 0).unwrap();
                    world.receive_into(1, 0, &mut values).unwrap();
                });
                assert!(heap.bytes_max < 1 << 20 && values[0] == 1, "{heap:?}");
            }
            1 => world.send(0, 0, &values)?,
            _ => {
                sleep(Duration::from_millis(600));
                world.send(0, 0, &0)?;
            }
        }
        Ok(())
    });
    ended.is_silent();
}

/// A file by which one rank tells another something while that is outside MPI.
pub fn signal_file(world: &Comm) -> rankwise::Result<PathBuf> {
    let id = world.all_reduce_value(std::process::id(), Max)?;
    Ok(Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("signal-{id}")))
}

pub fn await_file(file: &Path) {
    while fs::remove_file(file).is_err() {
        sleep(Duration::from_millis(10));
    }
}

/// The last send finds room in the ring, while earlier packets still wait for MPI's window.
fn a_send_that_has_ended_needs_its_sender_no_more() {
    let ended = job(2).within(20).run(|world| {
        let file = signal_file(world)?;
        if world.rank() == 0 {
            let start = |_| world.start_send(1, 0, vec![0_u8; 3000]);
            let requests = (0..3000).map(start).collect::<Result<Vec<_>, _>>()?;
            sleep(Duration::from_millis(600));
            world.send(1, 1, &0)?;
            await_file(&file);
            rankwise::wait_all(requests)?;
        } else {
            sleep(Duration::from_millis(300));
            world.receive_into(0, 1, &mut 0)?;
            fs::write(&file, "")?;
        }
        Ok(())
    });
    ended.is_silent();
}

/// MPI has begun more of rank 1's packets than rank 0 has slots, and can finish none while rank 1 waits
/// outside MPI for the file that rank 0 writes once it has heard from rank 2.
fn a_busy_sender_holds_up_no_other() {
    if !has_hosts() {
        return;
    }
    let eager = ["OMPI_MCA_btl_tcp_eager_limit", "OMPI_MCA_btl_tcp_rndv_eager_limit"];
    let job = on_hosts("1,2,3", &[]).envs(&eager.map(|name| (name, "4096"))).within(30);
    finishes(job, |world| {
        let file = signal_file(world)?;
        match world.rank() {
            0 => {
                world.receive_into(2, 0, &mut 0)?;
                fs::write(&file, "")?;
                for at in 0..9 {
                    assert!(world.receive::<u8>(1, 0)? == vec![at; 60_000]);
                }
            }
            1 => {
                let start = |at| world.start_send(0, 0, vec![at; 60_000]);
                let requests = (0..9_u8).map(start).collect::<Result<Vec<_>, _>>()?;
                await_file(&file);
                rankwise::wait_all(requests)?;
            }
            _ => {
                sleep(Duration::from_millis(200));
                world.send(0, 0, &0)?;
            }
        }
        Ok(())
    });
}
