//! `/dev/shm` is small or full.

use std::{env, thread};

use rankwise::__private::testing::library;
use rankwise::Comm;

use crate::container::deny_cma;
use crate::harness::{
    Ended, Fallible, Job, applies, has, is_intel, is_open_mpi, job, output_of, stall, succeeded,
};
use crate::hosts::{has_hosts, on_hosts};
use crate::workload::all_kinds;

cases![
    as_in_docker,
    small,
    small_with_a_late_rank,
    small_and_restricted,
    full,
    full_on_one_host,
    no_cure_is_safe,
    mpi_has_no_shared_windows
];

pub fn may_mount() -> bool {
    has("ci/with, and the right to mount a private /dev/shm", || {
        let mount = ["unshare", "-m", "mount", "-t", "tmpfs", "none", "/dev/shm"];
        env::var_os("MPIEXEC").is_some() && output_of(&mount).is_some()
    })
}

/// Four ranks with a `/dev/shm` of their own. Both sizes are in KiB.
pub fn with_room(size: usize, used: usize) -> Job {
    let script = format!(
        "mount -t tmpfs -o size={size}k none /dev/shm && head -c {used}K /dev/zero >/dev/shm/used \
         && exec \"$MPIEXEC\" \"$@\""
    );
    let launcher = ["unshare", "-m", "sh", "-c", &script, "sh"];
    job(4).env("RANKWISE_PROFILE", "1").with(|launch| launch.launcher(launcher))
}

fn work(world: &Comm) -> Fallible {
    all_kinds(world, 40_000)
}

#[track_caller]
fn leaves_the_node_path(ended: Ended) {
    ended.check("nothing but a profile without the node path", |job| {
        succeeded(job)
            && job.stdout.is_empty()
            && job.stderr.starts_with("rankwise profile")
            && !job.stderr.contains("  node  ")
    });
}

fn as_in_docker() {
    if may_mount() {
        with_room(64 << 10, 0).run(work).reports(&["all_reduce", "  node  "]);
    }
}

fn small() {
    if may_mount() {
        leaves_the_node_path(with_room(1 << 10, 0).run(work));
        let ended = with_room(16 << 10, 0).run(work);
        ended.reports(&["node path: off (/dev/shm has too little free space)"]);
        leaves_the_node_path(ended);
    }
}

/// The late rank finds less space than the others did, which lies across a threshold.
fn small_with_a_late_rank() {
    if may_mount() {
        for size in [13 << 10, 33 << 10] {
            let ended = with_room(size, 0).after("[ $rank != 3 ] || sleep 0.4").run(work);
            ended.reports(&["rankwise profile"]);
        }
    }
}

fn small_and_restricted() {
    if may_mount() {
        let job = with_room(4 << 10, 0).with(|launch| launch.wrapper([deny_cma()]));
        leaves_the_node_path(job.run(work));
    }
}

fn full() {
    if may_mount() {
        let ended = with_room(64 << 10, 64 << 10).run(work);
        match library().starts_with("MPICH 5") {
            true => ended.fails(&["/dev/shm has 0 KiB free", "--shm-size"]),
            false => leaves_the_node_path(ended),
        }
    }
}

/// With a second thread, no variable can be set.
fn no_cure_is_safe() {
    if may_mount() {
        let ended = with_room(8 << 10, 0).main(|| {
            thread::spawn(stall);
            rankwise::run(work);
        });
        match is_open_mpi() || is_intel() {
            // It turns to another transport if it may use one. Either way it names the cause.
            true if library().starts_with("Open MPI 5") => {
                let cause = "not enough space for /dev/shm";
                ended.check(cause, |job| !job.timed_out && job.stderr.contains(cause));
            }
            true => ended.reports(&["node path: off"]),
            false => ended.fails(&["/dev/shm has", "UCX_TLS=^posix"]),
        }
    }
}

fn full_on_one_host() {
    if has_hosts() {
        let fill = "[ $rank -lt 2 ] || { mount -o remount,size=4k /dev/shm; head -c 4k /dev/zero >/dev/shm/used; }";
        let ended = on_hosts("1,1,2,2", &[]).after(fill).run(work);
        match is_open_mpi() || is_intel() {
            true => ended.is_silent(),
            false => ended.fails(&["/dev/shm has 0 KiB free", "--shm-size"]),
        }
    }
}

fn mpi_has_no_shared_windows() {
    if applies("Open MPI", is_open_mpi) {
        let ended = job(2).env("OMPI_MCA_osc", "^sm,ucx").env("RANKWISE_PROFILE", "1").run(work);
        ended.reports(&["all_reduce", "  node  "]);
    }
}
