//! Calls that differ between ranks.

use std::panic::Location;

use rankwise::op::{self, Max, Sum};
use rankwise::{Comm, ErrorKind};

use crate::harness::{Fallible, job, paths};
use crate::other_code;

cases![
    on_the_node_path_unchecked,
    on_every_path_checked,
    communicators_in_opposite_orders,
    before_a_long_call_beside_other_code
];

/// Numbers of `f64` on either side of a flag's line, a mailbox, a round and a piece.
const LENGTHS: [(usize, usize); 8] = [
    (0, 4),
    (5000, 0),
    (6, 7),
    (512, 513),
    (2048, 2049),
    (1, 70_000),
    (32_768, 32_769),
    (300_001, 300_000),
];

/// Asserts that all ranks have the same error, which names the caller's line, and can go on.
#[track_caller]
fn all_told<T>(comm: &Comm, outcome: rankwise::Result<T>, parts: &[&str]) {
    let Err(error) = outcome else { panic!("no error, though {parts:?} was expected") };
    let (text, place) = (error.to_string(), Location::caller());
    assert_eq!(error.kind(), ErrorKind::Mismatch, "{text}");
    let place = format!("{}:{}", place.file(), place.line());
    for part in parts.iter().chain([&place.as_str()]) {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
    let all = comm.all_gather_ragged(text.as_bytes()).unwrap();
    assert!((0..comm.size()).all(|rank| all.part(rank) == text.as_bytes()), "{text}");
}

/// Runs `test` on 3 to 5 ranks, with whether this rank is an odd one and how those are named.
fn with_odd_ranks(world: &Comm, test: fn(&Comm, bool, &str) -> Fallible) -> Fallible {
    let layouts: [(usize, &[usize], &str); 4] = [
        (3, &[0], "rank 0: "),
        (4, &[3], "rank 3: "),
        (4, &[0, 2], "ranks 0, 2: "),
        (5, &[1, 4], "ranks 1, 4: "),
    ];
    for (size, odd, named) in layouts.into_iter().filter(|layout| layout.0 <= world.size()) {
        let comm = world.split(usize::from(world.rank() < size))?;
        if world.rank() < size {
            test(&comm, odd.contains(&comm.rank()), named)?;
        }
    }
    Ok(())
}

/// Each call stays on the line of its check.
#[rustfmt::skip]
fn reductions(comm: &Comm, odd: bool, named: &str) -> Fallible {
    for (ours, theirs) in LENGTHS {
        let before = vec![1.0; if odd { ours } else { theirs }];
        let (mut buf, parts) = (before.clone(), [ours, theirs].map(|len| format!(" {len} × f64")));
        all_told(comm, comm.all_reduce(&mut buf, Sum), &[named, &parts[0], &parts[1]]);
        all_told(comm, comm.reduce(1, &mut buf, Sum), &[named, &parts[0], &parts[1]]);
        assert!(buf == before);
    }
    for len in [1, 40, 9000] {
        let (mut a, mut b) = (vec![1.0_f64; len], vec![1_i64; len]);
        let (a, b, root) = (&mut a, &mut b, usize::from(odd));
        all_told(comm, if odd { comm.all_reduce(a, Sum) } else { comm.all_reduce(b, Sum) }, &[named, "× f64", "× i64"]);
        all_told(comm, if odd { comm.all_reduce(a, Sum) } else { comm.all_reduce(a, Max) }, &[named, "op Sum", "op Max"]);
        all_told(comm, if odd { comm.all_reduce(b, Sum) } else { comm.all_reduce(b, op::from_fn(i64::min)) }, &[named, "op from_fn"]);
        all_told(comm, comm.reduce(root, a, Sum), &[named, "root 0", "root 1"]);
        all_told(comm, comm.reduce(root * 9, a, Sum), &[named, "root 9 is out of range"]);
        all_told(comm, if odd { comm.barrier() } else { comm.all_reduce(a, Sum) }, &[named, "barrier at", "all_reduce at"]);
        all_told(comm, if odd { comm.reduce(0, a, Sum) } else { comm.all_reduce(a, Sum) }, &[named, ": reduce at", "all_reduce at"]);
        all_told(comm, comm.batch().with(a, Sum).with(&mut b[root..], Max).all_reduce(), &[named, "f64", "i64"]);
        all_told(comm, if odd { comm.batch().with(a, Sum).with(b, Max).reduce(0) } else { comm.batch().with(b, Max).with(a, Sum).reduce(0) }, &[named]);
        assert!(*a == vec![1.0; len] && *b == vec![1; len]);
    }
    assert_eq!(comm.all_reduce_value(1, Sum)?, comm.size());
    Ok(())
}

#[rustfmt::skip]
fn blocking_calls(comm: &Comm, odd: bool, named: &str) -> Fallible {
    reductions(comm, odd, named)?;
    let (root, size) = (usize::from(odd), comm.size());
    let before = vec![comm.rank() as u32; size * (1 + root)];
    let mut buf = before.clone();
    all_told(comm, comm.broadcast(0, &mut buf), &[named, "broadcast at"]);
    all_told(comm, comm.broadcast(root, &mut buf[..1]), &[named, "root 0", "root 1"]);
    all_told(comm, comm.all_gather(&buf), &[named, "all_gather at"]);
    all_told(comm, comm.gather(root, &0), &[named, "root 0", "root 1"]);
    all_told(comm, comm.all_gather_interleaved(&mut buf), &[named]);
    all_told(comm, comm.all_to_all(&buf), &[named]);
    all_told(comm, comm.scan(&mut buf, Sum), &[named]);
    all_told(comm, comm.reduce_scatter(&buf, Sum), &[named]);
    all_told(comm, if odd { comm.all_gather_ragged(&0_f32).map(drop) } else { comm.all_gather_ragged(&buf).map(drop) }, &[named, "f32", "u32"]);
    all_told(comm, if odd { comm.barrier() } else { comm.split(0).map(drop) }, &[named, "split at"]);
    assert_eq!(buf, before);
    Ok(())
}

#[rustfmt::skip]
fn all_calls(comm: &Comm, odd: bool, named: &str) -> Fallible {
    blocking_calls(comm, odd, named)?;
    let (root, one) = (usize::from(odd), || vec![1_u32]);
    all_told(comm, comm.start_all_reduce(vec![1; root], Sum)?.wait(), &[named, "start_all_reduce at"]);
    all_told(comm, comm.start_broadcast(root, one())?.wait(), &[named, "root 0", "root 1"]);
    all_told(comm, if odd { comm.start_all_reduce(one(), Sum)?.wait().map(drop) } else { comm.all_reduce(&mut one(), Sum) }, &[named, "start_all_reduce at", ": all_reduce at"]);
    assert_eq!(comm.start_all_reduce(one(), Sum)?.wait()?, [comm.size() as u32]);
    Ok(())
}

pub fn checked_on_every_path(world: &Comm) -> Fallible {
    paths().into_iter().try_for_each(|path| with_odd_ranks(&world.with_settings(path)?, all_calls))
}

fn on_the_node_path_unchecked() {
    job(5).run(|world| with_odd_ranks(world, blocking_calls)).is_silent();
}

fn on_every_path_checked() {
    job(5).checked().run(checked_on_every_path).is_silent();
}

fn communicators_in_opposite_orders() {
    for (check, node) in [("0", "1"), ("1", "1"), ("1", "0")] {
        let job = job(3).env("RANKWISE_CHECK", check).env("RANKWISE_NODE", node);
        job.run(|world| {
            let mut comms = [world.duplicate()?, world.duplicate()?];
            if world.rank() == 1 {
                comms.reverse();
            }
            Ok(comms.iter().try_for_each(|comm| comm.all_reduce(&mut 1, Sum))?)
        })
        .fails(&["all_reduce at tests/faults/mismatch.rs", "on another communicator"]);
    }
}

/// No data may reach MPI before its call is compared, also where other code could block in MPI.
fn before_a_long_call_beside_other_code() {
    let ended = job(2).within(20).run(|world| {
        other_code::show_itself();
        std::thread::sleep(std::time::Duration::from_millis(300) * world.rank() as u32);
        let short = world.start_all_reduce(vec![0_u8; 8 + world.rank()], Sum)?;
        let long = world.start_all_reduce(vec![1.0; 1 << 20], Sum)?;
        let unequal =
            world.start_broadcast(0, vec![7_u8; [12_000_000, 5_000_000][world.rank()]])?;
        let neighbour = vec![9_u8; 8_000_000];
        for outcome in [short.wait(), unequal.wait()] {
            assert_eq!(outcome.unwrap_err().kind(), rankwise::ErrorKind::Mismatch);
        }
        assert!(long.wait()? == vec![2.0; 1 << 20] && neighbour == vec![9; 8_000_000]);
        Ok(())
    });
    ended.is_silent();
}
