//! A communicator that joins two jobs, one of which rsmpi has spawned.

use std::env;
use std::process::Command;

use mpi::topology::MergeOrder;
use mpi::traits::*;
use rankwise::__private::testing::{is_rank, library};
use rankwise::{Comm, op::Sum};

use crate::launch::Launch;
use crate::succeeds_silently;

const NAME: &str = "spawn::both_jobs_end_over_tcp";

fn spawn_and_merge() {
    let universe = mpi::initialize().unwrap();
    let world = universe.world();
    let merged = match world.parent() {
        Some(parent) => parent.merge(MergeOrder::High),
        None => {
            let mut child = Command::new(env::current_exe().unwrap());
            child.args(env::args().skip(1));
            world.process_at_rank(0).spawn(&child, 2).unwrap().merge(MergeOrder::Low)
        }
    };
    let ours = Comm::from_rsmpi(&merged).unwrap();
    assert_eq!(ours.all_reduce_value(1, Sum).unwrap(), 3);
    if env::var_os("KEEP").is_some_and(|keep| keep == "1") {
        std::mem::forget(ours);
    }
}

/// Open MPI's `MPI_Finalize` disconnects each such communicator that is left, and can hang in that.
#[test]
fn both_jobs_end_over_tcp() {
    if is_rank() {
        return spawn_and_merge();
    }
    if !library().starts_with("Open MPI") {
        // Unlike `eprint!`, this is not captured by the test harness.
        let line = format!("SKIPPED {NAME}: it needs Open MPI\n");
        return std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
    }
    for keep in ["0", "1"].repeat(4) {
        let job = Launch::test(NAME, 1).timeout(std::time::Duration::from_secs(20));
        succeeds_silently(job.env("OMPI_MCA_btl", "self,tcp").env("KEEP", keep));
    }
}
