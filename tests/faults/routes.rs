//! The algorithms for several hosts are reached, as the profile shows, and give right values.

use std::panic::Location;

use rankwise::__private::testing::{Outcome, library};
use rankwise::op::{Op, SparseSum, Sum, SumAsF32};
use rankwise::{Comm, Link, Settings};

use crate::harness::{Fallible, succeeded};
use crate::hosts::{has_hosts, on_hosts};

cases![on_two_hosts_of_two_ranks, on_four_hosts];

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
        sum(&comm, "f32", 100_003, 1, SumAsF32)
    });
    // MPICH 4 can hang at exit over TCP, after it has printed the profile.
    let may_hang = || library().starts_with("MPICH 4");
    ended.check("each path on the standard output in the profile", |job| {
        (succeeded(job) || job.timed_out && may_hang())
            && job.stdout.matches(file!()).count() == 4
            && paths_are_taken(job)
    });
}

fn on_two_hosts_of_two_ranks() {
    takes_its_paths("1,1,2,2", "two-level");
}

fn on_four_hosts() {
    takes_its_paths("1,2,3,4", "mpi");
}
