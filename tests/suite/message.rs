use rankwise::op::Sum;
use rankwise::{AnyTag, Comm, ErrorKind, Settings, wait_all};

use crate::common::*;
use crate::datatype::{Cause, nested};

#[rankwise::test(ranks = [1, 2, 3, 4])]
fn a_ring_of_any_length(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (rank, size) = (comm.rank(), comm.size());
        let (next, before) = ((rank + 1) % size, (rank + size - 1) % size);
        for len in [0, 1, CAP, CAP + 1, 70_000] {
            let of = |rank| input(1, rank, len, |bits| bits as u8);
            same(&comm.send_receive(next, before, 0, &of(rank))?, &of(before));
            let mut out = of(9);
            comm.send_receive_into(next, before, 1_u8, &of(rank), &mut out)?;
            same(&out, &of(before));

            let request = comm.start_send(next, 2_usize, of(rank))?;
            let envelope = comm.probe::<u8>(None, 2)?;
            assert_eq!((envelope.source, envelope.len), (before, len));
            assert_eq!(comm.try_probe::<u8>(before, 2)?, Some(envelope));
            same(&comm.start_receive(before, 2, of(9))?.wait()?, &of(before));
            same(&request.wait()?, &of(rank));
            assert_eq!(comm.try_probe::<u8>(None, 3)?, None);
            comm.barrier()?;
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [2, 4, 5])]
fn any_source_reports_the_sender_and_keeps_order(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let of = |rank: usize, turn: usize| input(turn as u64, rank, rank * turn * 900, nested);
        if comm.rank() > 0 {
            return (0..3).try_for_each(|turn| comm.send(0, 5, &of(comm.rank(), turn)));
        }
        let mut turns = vec![0; comm.size()];
        for _ in 0..3 * (comm.size() - 1) {
            let (values, source) = comm.receive_any(5)?;
            same(&values, &of(source, turns[source]));
            turns[source] += 1;
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [2])]
fn a_message_that_does_not_fit_is_an_error(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let lengths = [(2, 4), (4, 2), (0, 1), (1, 0), (100_000, 3000), (3000, 100_000)];
        if comm.rank() == 0 {
            comm.send(1, 0, &[1_u8; 3])?;
            comm.send(1, 0, &2_u8)?;
            comm.send(1, 0, &5_i16)?;
            for (sent, _) in lengths {
                comm.send(1, 0, &vec![1.0; sent])?;
            }
            for (sent, _) in [(3, 2), (1, 2), (1, 0)] {
                comm.send(1, 0, &vec![1.0; sent])?;
            }
            return comm.send(1, 0, &42_i32);
        }
        refused(comm.receive::<f64>(0, 0), ErrorKind::Data, &["rank 0 sent 3", "f64", file!()]);
        refused(comm.receive::<bool>(0, 0), ErrorKind::Data, &["bool"]);
        refused(comm.receive::<Cause>(0, 0), ErrorKind::Data, &["Cause"]);
        for (_, room) in lengths {
            let mut out = vec![7.0; room + 100_000];
            refused(comm.receive_into(0, 0, &mut out[..room]), ErrorKind::Data, &["rank 0 sent"]);
            assert!(out[room..].iter().all(|&guard| guard == 7.0), "the buffer was overrun");
        }
        for room in [2, 2, 0] {
            refused(
                comm.start_receive(0, 0, vec![0.0; room])?.wait(),
                ErrorKind::Data,
                &["rank 0 sent"],
            );
        }
        assert_eq!(comm.receive::<i32>(0, 0)?, [42]);
        Ok(())
    })?;
    for (check, cap) in [(false, 0), (true, 0), (false, 4000)] {
        // Written whole, this would run far past the heap block, and crash.
        let comm = world.with_settings(Settings::new().check(check).max_message(cap))?;
        for room in [0, 1, 3000] {
            match comm.rank() {
                0 => comm.send(1, 0, &vec![1.0; 1_000_000])?,
                _ => refused(
                    comm.start_receive(0, 0, vec![0.0; room])?.wait(),
                    ErrorKind::Data,
                    &["rank 0 sent"],
                ),
            }
        }
    }
    Ok(())
}

#[rankwise::test(ranks = [1, 2])]
fn bad_peers_and_tags_give_their_values(world: &Comm) {
    let bad = ErrorKind::Argument;
    refused(world.send(7, 0, &1), bad, &["destination 7"]);
    refused(world.receive::<u8>(7, 0), bad, &["source 7"]);
    refused(world.send_receive(0, 7, 0, &1), bad, &["source 7"]);
    refused(world.send(0, AnyTag, &1), bad, &["only probes and blocking receives"]);
    refused(world.start_receive(0, AnyTag, vec![1]), bad, &["AnyTag"]);
    refused(world.start_send(0, -1, vec![1]), bad, &["tag -1"]);
    refused(world.probe::<u8>(None, u64::MAX), bad, &["tag 18446744073709551615"]);
    refused(world.start_receive(0, i32::MAX, vec![1]), bad, &["tag 2147483647"]);
}

#[rankwise::test(ranks = [2, 3])]
fn a_wait_in_the_window_keeps_mpi_going(world: &Comm) -> Outcome {
    let comm = world.with_settings(Settings::new().check(false))?;
    let values = input(1, 0, 200_000, whole);
    // Rank 1's blocking send ends only if rank 0 serves it from inside the reduction.
    let request = (comm.rank() == 0)
        .then(|| comm.start_receive(1, 0, vec![0.0; values.len()]))
        .transpose()?;
    if comm.rank() == 1 {
        comm.send(0, 0, &values)?;
    }
    assert_eq!(comm.all_reduce_value(1, Sum)?, comm.size());
    request.map_or(Ok(()), |request| request.wait().map(|got| same(&got, &values)))
}

#[rankwise::test(ranks = [1, 2, 3, 5])]
fn any_tag_reports_the_tag_and_keeps_order(world: &Comm) -> Outcome {
    // Under a cap the second message waits for the first, which the third must not use to overtake it.
    const MESSAGES: [(usize, usize); 6] =
        [(7, 20_000), (7, 1), (2, 0), (7, 3), (32_000, 9), (0, 300)];
    on_every_path(world, |comm| {
        let of = |rank, turn: usize| input(turn as u64, rank, MESSAGES[turn].1, whole);
        let start = |turn: usize| comm.start_send(0, MESSAGES[turn].0, of(comm.rank(), turn));
        let requests = (0..MESSAGES.len()).map(start).collect::<Result<Vec<_>, _>>()?;
        let mut turns = vec![0; comm.size()];
        for step in (0..MESSAGES.len() * comm.size()).filter(|_| comm.rank() == 0) {
            let seen = comm.probe::<f64>(None, AnyTag)?;
            let (source, turn) = (seen.source, turns[seen.source]);
            assert_eq!((seen.tag, seen.len), MESSAGES[turn]);
            assert_eq!(comm.probe::<u8>(source, AnyTag)?.len, 8 * seen.len);
            let mut values = vec![0.0; seen.len];
            match step % 3 {
                0 => comm.receive_into(source, AnyTag, &mut values)?,
                1 => values = comm.receive(source, seen.tag)?,
                _ => {
                    let (got, envelope) = comm.receive_with_envelope(source, AnyTag)?;
                    assert_eq!(envelope, seen);
                    values = got;
                }
            }
            same(&values, &of(source, turn));
            turns[source] += 1;
        }
        wait_all(requests).map(drop)
    })
}

#[rankwise::test(ranks = [2, 3])]
fn any_tag_passes_over_collectives_and_started_receives(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let long = input(1, 0, 50_000, whole);
        let sum = || comm.start_all_reduce(vec![1], Sum);
        if comm.rank() > 0 {
            let sum = sum()?;
            if comm.rank() == 1 {
                comm.send(0, 1, &long)?;
                comm.send(0, 2, &2.0)?;
                comm.send(0, 1, &3.0)?;
            }
            assert_eq!(sum.wait()?, [comm.size()]);
            return comm.barrier();
        }
        let first = comm.start_receive(1, 1, vec![0.0; long.len()])?;
        for expected in [(vec![2.0], 2), (vec![3.0], 1)] {
            let (values, envelope) = comm.receive_with_envelope::<f64>(None, AnyTag)?;
            assert_eq!((values, envelope.tag), expected);
        }
        assert_eq!(comm.try_probe::<u8>(None, AnyTag)?, None);
        same(&first.wait()?, &long);
        assert_eq!(sum()?.wait()?, [comm.size()]);
        comm.barrier()
    })
}

#[rankwise::test(ranks = [2])]
fn a_synchronous_send_waits_for_its_receive(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for len in [0, 1, 5000] {
            let (values, rank) = (input(1, 0, len, whole), comm.rank());
            if rank == 0 {
                comm.send_synchronous(1, 0, &values)?;
                comm.send(1, 1, &0)?;
            } else {
                comm.probe::<f64>(0, 0)?;
                std::thread::sleep(std::time::Duration::from_millis(20));
                for _ in 0..10 {
                    assert_eq!(comm.try_probe::<i32>(0, 1)?, None);
                }
                same(&comm.receive(0, 0)?, &values);
                comm.receive::<i32>(0, 1)?;
            }
            let request = comm.start_receive(rank, 2, vec![0.0; len])?;
            comm.send_synchronous(rank, 2, &values)?;
            same(&request.wait()?, &values);
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [1])]
fn a_probe_for_any_tag_leaves_any_message_whole(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for len in 0..40 {
            comm.send(0, len, &vec![7_u64; len])?;
            assert_eq!(comm.probe::<[u8; 0]>(0, AnyTag)?.tag, len);
            assert_eq!(comm.receive::<u64>(0, len)?, vec![7; len]);
        }
        Ok(())
    })
}

/// In bytes: on both sides of what travels with its header, and in several pieces.
const SHORT_AND_LONG: [usize; 6] = [3200, 4096, 60_000, 70_000, 1 << 20, 5 << 20];

#[rankwise::test(ranks = [1, 2, 3, 4])]
fn sends_before_receives_work_at_any_length(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (rank, size) = (comm.rank(), comm.size());
        let (next, before) = ((rank + 1) % size, (rank + size - 1) % size);
        for len in SHORT_AND_LONG {
            let of = |rank: usize, turn: u8| [rank as u8, turn].repeat(len / 2);
            comm.send(next, 0, &of(rank, 0))?;
            assert!(comm.receive::<u8>(before, 0)? == of(before, 0), "{len} bytes");

            comm.start_send(next, 1, of(rank, 1))?.wait()?;
            let borrowed = of(rank, 2);
            comm.scope(|s| s.send(next, 2, &borrowed))?;
            comm.barrier()?;
            let mut out = vec![0; len];
            comm.receive_into(before, 2, &mut out)?;
            assert!(
                out == of(before, 2)
                    && comm.start_receive(before, 1, out)?.wait()? == of(before, 1)
            );
        }
        Ok(())
    })
}

/// The receiver sleeps, so its ring fills up, and later messages take the other way and then the ring again.
#[rankwise::test(ranks = [2, 3, 4])]
fn a_burst_keeps_its_order(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let of = |rank: usize, at: usize| vec![at as u32 * 8 + rank as u32; at * at % 701];
        if comm.rank() > 0 {
            return (0..600).try_for_each(|at| comm.send(0, at % 3, &of(comm.rank(), at)));
        }
        let mut next = vec![0; comm.size()];
        for count in 0..600 * (comm.size() - 1) {
            if count % 300 == 0 {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            let (values, envelope) = comm.receive_with_envelope::<u32>(None, AnyTag)?;
            let at = next[envelope.source];
            assert!(envelope.tag == at % 3 && values == of(envelope.source, at), "message {at}");
            next[envelope.source] += 1;
        }
        Ok(())
    })
}
