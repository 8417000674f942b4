//! Asserts that the job and each communicator take the route that the test means to reach.

use std::{collections::BTreeSet, env};

use rankwise::Comm;

/// Compares the library, the hosts and the crowding with what the launching script expects.
pub fn check_job(world: &Comm) {
    let report = world.report();
    if let Ok(library) = env::var("RANKWISE_EXPECT_MPI") {
        assert!(line(world, "library:").starts_with(&library), "not {library}:\n{report}");
    }
    if let Ok(layout) = env::var("RANKWISE_EXPECT_HOSTS") {
        let host = |rank| (report.host_of(rank).unwrap() + 1).to_string();
        assert_eq!((0..world.size()).map(host).collect::<Vec<_>>().join(","), layout);
        assert!(node_is_on(world), "{report}");
    }
    if let Some(crowded) = crate::number("RANKWISE_EXPECT_CROWDED") {
        assert_eq!(line(world, "hosts:").contains("outnumber"), crowded == 1, "{report}");
    }
}

pub fn node_is_on(world: &Comm) -> bool {
    !line(world, "route:").contains("the node path is off")
}

/// Checks `comm`, which has the ranks `members` of `world` and may use the node path if `node`.
pub fn check(world: &Comm, comm: &Comm, members: &[usize], node: bool) {
    assert_eq!((comm.size(), members[comm.rank()]), (members.len(), world.rank()));
    let hosts: BTreeSet<_> = members.iter().map(|&rank| world.report().host_of(rank)).collect();
    assert_eq!(comm.report().hosts(), hosts.len());
    let route = match hosts.len() {
        _ if members.len() == 1 => "none is needed",
        hosts if !node || hosts == members.len() => "MPI alone",
        1 => "shared memory (the node path)",
        _ => "shared memory on each host",
    };
    assert!(line(comm, "route:").starts_with(route), "not {route:?}:\n{}", comm.report());
}

fn line(comm: &Comm, label: &str) -> String {
    let report = comm.report().to_string();
    let line = report.lines().find_map(|line| line.strip_prefix(label));
    line.unwrap_or_else(|| panic!("no {label:?} in:\n{report}")).trim().into()
}
