//! Settings that differ between ranks, or cannot be read.

use rankwise::{ErrorKind, Settings, op::Sum};

use crate::harness::job;

cases![
    those_of_one_rank_hold_for_all,
    different_values_fail,
    bad_values_name_the_variable,
    a_misspelt_name_gets_one_warning
];

fn those_of_one_rank_hold_for_all() {
    let script = "unset RANKWISE_CHECK; [ $rank != 1 ] || export RANKWISE_CHECK=' On' \
                  RANKWISE_NODE=off RANKWISE_PROFILE=yes RANKWISE_TIMEOUT=2min";
    let ended = job(3).after(script).run(|world| {
        let outcome = world.all_reduce(&mut vec![0; world.rank()], Sum);
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Mismatch);
        Ok(world.barrier()?)
    });
    ended.reports(&["settings.rs", "barrier", "mpi"]);
}

fn different_values_fail() {
    let ended = job(3).after("[ $rank != 2 ] || export RANKWISE_CHECK=1").run(|_| Ok(()));
    ended.fails(&["RANKWISE_CHECK is 0 on rank 0 but 1 on rank 2"]);
    let ended = job(2).run(|world| {
        let error = world.with_settings(Settings::new().node(world.rank() == 0)).unwrap_err();
        assert!(error.to_string().contains("RANKWISE_NODE is 1 on rank 0 but 0 on rank 1"));
        Ok(world.barrier()?)
    });
    ended.is_silent();
}

fn bad_values_name_the_variable() {
    let ended = job(3).after("[ $rank != 1 ] || export RANKWISE_TIMEOUT=soon").run(|_| Ok(()));
    ended.fails(&["RANKWISE_TIMEOUT=\"soon\" is not understood", "(on rank 1)"]);
    // This one is read before MPI starts, which the other ranks wait for.
    let ended = job(3).after("[ $rank != 1 ] || export RANKWISE_SINGLETON=maybe").run(|_| Ok(()));
    ended.fails(&["RANKWISE_SINGLETON=\"maybe\" is not understood"]);
}

fn a_misspelt_name_gets_one_warning() {
    let ended = job(3).after("[ $rank = 0 ] || export RANKWISE_TIMOUT=5").run(|_| Ok(()));
    ended.reports(&["warning on rank 1", "RANKWISE_TIMOUT", "did you mean RANKWISE_TIMEOUT?"]);
    ended.check("one line", |job| job.stderr.lines().count() == 1);
    job(2).env("RANKWISE_TRACE", "off").run(|world| Ok(world.barrier()?)).is_silent();
}
