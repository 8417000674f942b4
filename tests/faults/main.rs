//! Mistakes and hostile machines, each in a real launch.
//!
//! This has a `main` of its own because the standard harness runs every test on a second thread, and
//! the cures for containers need a process of one thread.

/// The list of a module's cases.
macro_rules! cases {
    ($($(#[$when:meta])* $case:ident),+ $(,)?) => {
        pub const CASES: &[(&str, fn())] =
            &[$($(#[$when])* (concat!(module_path!(), "::", stringify!($case)), $case)),+];
    };
}

mod bug_classes;
mod child;
mod container;
mod coupled;
mod deadlocks;
mod failure;
#[cfg(feature = "npy")]
mod files;
mod floods;
mod groups;
mod growth;
mod hangs;
mod harness;
mod hosts;
mod init;
#[path = "../support/launch.rs"]
mod launch;
mod launcher;
mod legal;
mod many_requests;
mod messages;
mod mismatch;
#[path = "../support/mpicc.rs"]
mod mpicc;
mod no_memory;
mod one_sided;
mod other_code;
#[cfg(feature = "ndarray")]
mod plans;
mod profile;
mod routes;
mod scope;
#[cfg(not(feature = "link"))]
mod search;
mod settings;
mod shared_memory;
mod slurm;
mod soak;
mod threads;
mod unreceived;
mod watchdog;
mod workload;
mod wrong_sums;

use std::env;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

fn main() -> ExitCode {
    let cases = [
        bug_classes::CASES,
        child::CASES,
        container::CASES,
        coupled::CASES,
        deadlocks::CASES,
        failure::CASES,
        #[cfg(feature = "npy")]
        files::CASES,
        floods::CASES,
        groups::CASES,
        growth::CASES,
        hangs::CASES,
        hosts::CASES,
        init::CASES,
        launcher::CASES,
        legal::CASES,
        many_requests::CASES,
        messages::CASES,
        mismatch::CASES,
        no_memory::CASES,
        one_sided::CASES,
        #[cfg(feature = "ndarray")]
        plans::CASES,
        profile::CASES,
        routes::CASES,
        scope::CASES,
        #[cfg(not(feature = "link"))]
        search::CASES,
        settings::CASES,
        shared_memory::CASES,
        slurm::CASES,
        soak::CASES,
        threads::CASES,
        unreceived::CASES,
        watchdog::CASES,
        wrong_sums::CASES,
    ];
    let named = cases.concat().into_iter().map(|(name, case)| (&name["faults::".len()..], case));
    if rankwise::__private::testing::is_rank() {
        harness::be_a_rank(named);
    }

    // libtest takes several filters and libtest-mimic only one, so those before the first flag are ours.
    let mut words = Vec::from_iter(env::args());
    let count = words[1..].iter().take_while(|word| !word.starts_with('-')).count();
    let filters = Vec::from_iter(words.drain(1..1 + count));
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_iter(words) };
    let fits = |name: &str, filter: &String| {
        if arguments.exact { name == filter } else { name.contains(filter) }
    };
    let trials = named
        .filter(|(name, _)| filters.is_empty() || filters.iter().any(|it| fits(name, it)))
        .map(|(name, case)| Trial::test(name, move || harness::be_the_parent(name, case)));
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}
