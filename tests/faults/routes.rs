//! The algorithms for several hosts are reached, as the profile shows, and give right values.

use std::cell::RefCell;
use std::panic::Location;
use std::path::Path;

use rankwise::__private::testing::{Outcome, library};
use rankwise::op::{Op, SparseSum, Sum, SumAsF32};
use rankwise::{Comm, Link, Settings};

use crate::harness::{Fallible, applies, succeeded};
use crate::hosts::{finishes, has_hosts, on_hosts};

cases![
    on_two_hosts_of_two_ranks,
    on_four_hosts,
    the_bits_do_not_depend_on_the_speed,
    a_fabric_on_every_host
];

/// Checks a sum in which one element in `step` is not zero, and prints the path that it must take.
#[track_caller]
fn sum(comm: &Comm, path: &str, len: usize, step: usize, op: impl Op<f64>) -> Fallible {
    let element = |i: usize, by: usize| (usize::from(i.is_multiple_of(step)) * (i + 1) * by) as f64;
    let scaled = |by| Vec::from_iter((0..len).map(|i| element(i, by)));
    let mut values = scaled(1 << comm.rank());
    comm.all_reduce(&mut values, op)?;
    assert!(values == scaled(15), "wrong values on the path {path}");
    if comm.rank() == 0 {
        println!("{}:{} {path}", file!(), Location::caller().line());
    }
    Ok(())
}

/// Whether the profile has the printed path in the row of each printed site.
fn paths_are_taken(job: &Outcome) -> bool {
    let printed = job.stdout.lines().filter(|line| line.starts_with(file!()));
    printed.filter_map(|line| line.split_once(' ')).all(|(site, path)| {
        let mut rows = job.stderr.lines().map(|row| Vec::from_iter(row.split_whitespace()));
        let row = rows.find(|row| row.first() == Some(&site));
        row.is_some_and(|row| row[2].split('+').any(|taken| taken == path))
    })
}

fn takes_its_paths(layout: &str, short_path: &str) {
    if !has_hosts() {
        return;
    }
    let ended = on_hosts(layout, &[]).env("RANKWISE_PROFILE", "1").within(20).run(|world| {
        let comm = world.with_settings(Settings::new().link(Link::Slow))?;
        sum(&comm, short_path, 40, 1, Sum)?;
        sum(&comm, "ring", 100_003, 1, Sum)?;
        sum(&comm, "sparse", 100_003, 100, SparseSum)?;
        // These whole numbers are exact in an f32.
        sum(&comm, "f32", 100_003, 1, SumAsF32)?;
        let (block, line) = (comm.reduce_scatter(&vec![1.0; 100_000], SumAsF32)?, line!());
        assert!(block == vec![4.0; 25_000]);
        if comm.rank() == 0 {
            println!("{}:{line} f32", file!());
        }
        Ok(())
    });
    // MPICH 4 can hang at exit over TCP, after it has printed the profile.
    let may_hang = || library().starts_with("MPICH 4");
    ended.check("each path on the standard output in the profile", |job| {
        (succeeded(job) || job.timed_out && may_hang())
            && job.stdout.matches(file!()).count() == 5
            && paths_are_taken(job)
    });
}

fn on_two_hosts_of_two_ranks() {
    takes_its_paths("1,1,2,2", "two-level");
}

fn on_four_hosts() {
    takes_its_paths("1,2,3,4", "mpi");
}

fn the_bits_do_not_depend_on_the_speed() {
    if !has_hosts() {
        return;
    }
    let first = RefCell::new(None);
    for link in [&["--rate", "500mbit"][..], &[]] {
        let ended = on_hosts("1,2,3,4", link).within(40).run(|world| {
            let mut rng = fastrand::Rng::with_seed(world.rank() as u64);
            let mut values = Vec::from_iter((0..500_000).map(|_| rng.f64() / 3.0));
            world.all_reduce(&mut values, Sum)?;
            let bits = values.iter().fold(0_u64, |hash, it| hash.rotate_left(5) ^ it.to_bits());
            world.barrier()?;
            // MPICH 4 can hang at exit over TCP, so the job ends by a failure.
            Err(format!("the bits are {bits:016x}").into())
        });
        ended.check("the bits of the first launch", |job| {
            let Some((_, rest)) = job.stderr.split_once("the bits are ") else { return false };
            *first.borrow_mut().get_or_insert(rest[..16].to_owned()) == rest[..16]
        });
    }
}

/// An overlay gives some hosts an empty file in the place of a fabric's device.
fn a_fabric_on_every_host() {
    if !has_hosts() {
        return;
    }
    let has_one =
        ["/dev/infiniband", "/dev/cxi0", "/dev/kgni0"].iter().any(|it| Path::new(it).exists());
    if !applies("a machine without a fabric", || !has_one) {
        return;
    }
    for (hosts, device, link) in [
        ("h1 h2 h3 h4", "uverbs1", Link::Fast),
        ("h1 h2 h4", "uverbs1", Link::Slow),
        ("h1 h2 h3 h4", "rdma_cm", Link::Slow),
    ] {
        let script = format!(
            "mkdir -p /run/fabric/infiniband; touch /run/fabric/infiniband/{device}
            for host in {hosts}; do
              /run/ssh $host 'mount -t overlay -o lowerdir=/run/fabric:/dev none /dev &&
                mount -t tmpfs none /dev/shm && mount -t devpts none /dev/pts'
            done
            exec \"$RANKWISE_LAUNCHER\" \"$@\""
        );
        finishes(on_hosts("1,2,3,4", &["--run", "sh", "-ec", &script, "sh"]), |world| {
            assert_eq!(world.report().link(), link);
            sum(world, "mpi", 40, 1, Sum)
        });
    }
}
