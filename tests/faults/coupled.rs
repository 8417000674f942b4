//! Jobs of several programs.

use std::env;

use rankwise::{Comm, ErrorKind, Settings, op::Sum};

use crate::harness::{Fallible, Job, has, job, succeeded};
use crate::workload::all_kinds;
use crate::{mpicc, other_code};

cases![
    beside_a_c_program,
    a_failure_ends_both_programs,
    without_split_world,
    beside_a_program_that_does_not_split,
    two_programs_of_rankwise,
    a_colour_too_large,
];

fn has_a_launcher() -> bool {
    has("ci/with", || env::var_os("MPIEXEC").is_some())
}

/// Two ranks of `partner.c` with these arguments, and then `ranks` of ours.
fn after_the_partner(ranks: usize, arguments: &[&str]) -> Job {
    job(ranks).within(30).with(|launch| {
        let partner = mpicc::compile(include_str!("partner.c"), &[]);
        let launcher = env::var("MPIEXEC").unwrap();
        let first = [&launcher, "-n", "2", partner.to_str().unwrap()];
        launch.launcher([&first, arguments, &[":"]].concat())
    })
}

fn has_ranks(world: &Comm, ranks: usize) -> Fallible {
    assert_eq!(world.all_gather(&world.rank())?, Vec::from_iter(0..ranks));
    all_kinds(world, 20_000)
}

fn beside_a_c_program() {
    if !has_a_launcher() {
        return;
    }
    let settings = || Settings::new().split_world(0);
    for ranks in [1, 3] {
        let ended =
            after_the_partner(ranks, &["split"]).main(|| settings().run(|it| has_ranks(it, ranks)));
        ended.is_silent();
        ended.check("the partner's sum", |job| job.stdout.contains("the partner has 2 ranks"));
    }
    let ended = after_the_partner(2, &["split"]).main(|| {
        other_code::start();
        has_ranks(&settings().init().unwrap(), 2).unwrap();
        has_ranks(&rankwise::init().unwrap(), 2).unwrap();
        assert_eq!(Settings::new().split_world(1).init().unwrap_err().kind(), ErrorKind::Setting);
        other_code::finalize();
    });
    ended.check("success", succeeded);
}

fn a_failure_ends_both_programs() {
    if has_a_launcher() {
        let program = |world: &Comm| match world.rank() {
            1 => Err("no mesh".into()),
            _ => Ok(world.barrier()?),
        };
        after_the_partner(2, &["split", "compute"])
            .main(|| Settings::new().split_world(0).run(program))
            .fails(&["rank 3 failed: no mesh"]);
    }
}

fn without_split_world() {
    if has_a_launcher() {
        let parts = ["2 other ranks have split MPI_COMM_WORLD", "Settings::split_world"];
        after_the_partner(2, &["split", "compute"])
            .anyhow(|| Ok(rankwise::init()?.barrier()?))
            .fails(&parts);
        after_the_partner(1, &["split", "compute"]).run(|_| Ok(())).fails(&parts);
    }
}

fn beside_a_program_that_does_not_split() {
    if has_a_launcher() {
        let job = after_the_partner(2, &["compute"]).env("RANKWISE_TIMEOUT", "1");
        job.run(|_| Ok(())).fails(&[
            "not all ranks have come to `init`",
            "raise RANKWISE_TIMEOUT",
            "Settings::split_world",
        ]);
    }
}

fn two_programs_of_rankwise() {
    let ended = job(5).after("export COLOR=$((rank % 2))").main(|| {
        let color: usize = env::var("COLOR").unwrap().parse().unwrap();
        Settings::new().split_world(color).run(|world| {
            // The programs make different calls.
            for _ in 0..color {
                assert_eq!(world.all_reduce_value(color, Sum)?, 2);
            }
            has_ranks(world, 3 - color)
        })
    });
    ended.is_silent();
}

fn a_colour_too_large() {
    job(2)
        .main(|| Settings::new().split_world(1 << 31).run(|_| Ok(())))
        .fails(&["split_world(2147483648): the colour must be below 2³¹"]);
}
