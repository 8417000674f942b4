//! Programs that are right, which the checks must neither stop nor deadlock.

use std::thread::sleep;
use std::time::Duration;

use rankwise::Comm;
use rankwise::op::Sum;

use crate::harness::{Fallible, in_every_mode, job, paths};

cases![
    calls_from_a_thread_local_destructor,
    nonblocking_calls_in_checked_mode,
    a_late_rank,
    a_message_from_a_rank_that_has_returned,
    capped_messages_from_a_rank_that_has_returned,
    a_long_started_send_to_itself
];

/// Rank 0 is in a blocking message before the last rank has started the collective.
fn messages_pass_a_collective(comm: &Comm, len: usize) -> Fallible {
    let (rank, last) = (comm.rank(), comm.size() - 1);
    if rank == last {
        assert_eq!(comm.receive::<u8>(0, 0)?.len(), 100_000);
    }
    let request = comm.start_all_reduce(vec![1; len], Sum)?;
    if rank == 0 {
        comm.send(last, 0, &vec![0_u8; 100_000])?;
        // This comes only once the collective is over on the last rank.
        assert_eq!(comm.receive::<usize>(last, 1)?, [len]);
    }
    assert!(request.wait()? == vec![comm.size(); len]);
    if rank == last {
        comm.send(0, 1, &len)?;
    }
    Ok(())
}

/// Each rank waits in another order, with a blocking collective in between.
fn requests_overlap(comm: &Comm, len: usize) -> Fallible {
    let (row, column) = (comm.split(comm.rank() / 2)?, comm.split(comm.rank() % 2)?);
    let mut requests = Vec::new();
    for (factor, comm) in [comm, &row, &column, comm, &row].into_iter().enumerate() {
        requests.push((comm.start_all_reduce(vec![factor; len], Sum)?, factor * comm.size()));
    }
    assert_eq!(column.all_reduce_value(1, Sum)?, column.size());
    requests.rotate_left(comm.rank());
    if comm.rank() % 2 == 1 {
        requests.reverse();
    }
    for (request, sum) in requests {
        assert!(request.wait()? == vec![sum; len]);
    }
    Ok(())
}

fn nonblocking_calls_in_checked_mode() {
    let ended = job(4).checked().run(|world| {
        for path in paths() {
            let comm = world.with_settings(path)?;
            for len in [0, 3, 20_000] {
                messages_pass_a_collective(&comm, len)?;
                requests_overlap(&comm, len)?;
            }
        }
        Ok(())
    });
    ended.is_silent();
}

/// The others wait long enough to ask each other where they are, on different communicators.
fn a_late_rank() {
    let ended = job(4).checked().run(|world| {
        let (row, column) = (world.split(world.rank() / 2)?, world.split(world.rank() % 2)?);
        let request = (world.rank() != 0).then(|| world.start_barrier()).transpose()?;
        if world.rank() == 0 {
            sleep(Duration::from_millis(800));
        }
        let request = request.map_or_else(|| world.start_barrier(), Ok)?;
        assert_eq!(column.all_reduce_value(row.all_reduce_value(1, Sum)?, Sum)?, 4);
        Ok(request.wait()?)
    });
    ended.is_silent();
}

fn a_message_from_a_rank_that_has_returned() {
    let ended = job(2).checked().run(|world| {
        if world.rank() == 1 {
            drop(world.start_send(0, 0, vec![7_u8; 1 << 20])?);
        } else {
            sleep(Duration::from_millis(300));
            assert!(world.receive::<u8>(1, 0)? == vec![7; 1 << 20]);
        }
        Ok(())
    });
    ended.is_silent();
}

/// The sender has returned while most of its messages are still to be posted.
fn capped_messages_from_a_rank_that_has_returned() {
    let ended = job(2).env("RANKWISE_MAX_MESSAGE", "512").run(|world| {
        for number in 0..30_u8 {
            let values = vec![number; 2 << 20];
            match world.rank() {
                0 => drop(world.start_send(1, 0, values)?),
                _ => assert!(world.receive::<u8>(0, 0)? == values),
            }
        }
        Ok(())
    });
    ended.is_silent();
}

fn a_long_started_send_to_itself() {
    let ended = job(1).within(20).run(|world| {
        in_every_mode(world, |comm| {
            for value in [7_u8, 8] {
                comm.start_send(0, 0, vec![value; 1 << 20])?.wait()?;
            }
            for value in [7_u8, 8] {
                assert!(comm.receive::<u8>(0, 0)? == vec![value; 1 << 20]);
            }
            Ok(())
        })
    });
    ended.is_silent();
}

/// As from a host program's `atexit`, when rankwise's own thread-locals are gone.
fn calls_from_a_thread_local_destructor() {
    struct Host(Comm);
    impl Host {
        fn gather(&self) {
            let all = self.0.gather_ragged(0, &[7_u8; 9]).unwrap();
            assert!(all.is_none_or(|all| all.values() == [7; 18]));
            // This is copied, into working memory that is reserved first.
            let (rank, long) = (self.0.rank(), vec![7_u8; 5 << 20]);
            self.0.send(rank, 0, &long).unwrap();
            assert!(self.0.receive::<u8>(rank, 0).unwrap() == long);
        }
    }
    impl Drop for Host {
        fn drop(&mut self) {
            self.gather();
            crate::other_code::finalize();
        }
    }
    thread_local!(static HOST: std::cell::OnceCell<Host> = const { std::cell::OnceCell::new() });
    let start = || {
        crate::other_code::start();
        Host(crate::other_code::world())
    };
    let host = move || HOST.with(|host| host.get_or_init(start).gather());
    job(2).within(15).main(|| std::thread::spawn(host).join().unwrap()).is_silent();
}
