//! Settings that differ between ranks, or cannot be read.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::mpsc;
use std::{io, thread};

use rankwise::{ErrorKind, Settings, op::Sum};

use crate::harness::{job, stall};

cases![
    those_of_one_rank_hold_for_all,
    different_values_fail,
    bad_values_name_the_variable,
    a_rank_that_refuses_to_start_ends_the_job,
    a_refusal_goes_to_no_other_socket,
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
}

/// This setting is read before MPI starts, which the other ranks wait for.
const UNREADABLE: &str = "[ $rank != 1 ] || export RANKWISE_SINGLETON=maybe";
const REFUSAL: &str = "RANKWISE_SINGLETON=\"maybe\" is not understood";

fn a_rank_that_refuses_to_start_ends_the_job() {
    let job = || job(3).within(20).after(UNREADABLE);
    job().run(|_| Ok(())).fails(&[REFUSAL]);
    job()
        .anyhow(|| Ok(rankwise::init().or_else(|_| rankwise::init())?.barrier()?))
        .fails(&[REFUSAL]);
    let with_stdout_held = || {
        let (held, is_held) = mpsc::channel();
        thread::spawn(move || (io::stdout().lock(), held.send(()), stall()).2);
        is_held.recv()?;
        Ok(rankwise::init()?.barrier()?)
    };
    job().anyhow(with_stdout_held).fails(&[REFUSAL]);
}

/// The variables are as Hydra's, but the number is of a socket that the program has opened.
fn a_refusal_goes_to_no_other_socket() {
    let hydra = [("MPI_LOCALNRANKS", "2"), ("PMI_SIZE", "2"), ("PMI_FD", "200")];
    let job = job(1).without_launcher().envs(&hydra).env("RANKWISE_SINGLETON", "maybe");
    let ended = job.main(|| {
        let (own, other) = UnixStream::pair().unwrap();
        let _at_the_number = rustix::io::fcntl_dupfd_cloexec(own, 200).unwrap();
        Command::new("cat").stdin(OwnedFd::from(other)).spawn().map(drop).unwrap();
        rankwise::run(|_| Ok(()))
    });
    ended.fails(&[REFUSAL]);
    ended.check("nothing on the socket", |job| job.stdout.is_empty());
}

fn a_misspelt_name_gets_one_warning() {
    let ended = job(3).after("[ $rank = 0 ] || export RANKWISE_TIMOUT=5").run(|_| Ok(()));
    ended.reports(&["warning on rank 1", "RANKWISE_TIMOUT", "did you mean RANKWISE_TIMEOUT?"]);
    ended.check("one line", |job| job.stderr.lines().count() == 1);
    job(2).env("RANKWISE_TRACE", "off").run(|world| Ok(world.barrier()?)).is_silent();
}
