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

use std::process::ExitCode;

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

    let mut args = pico_args::Arguments::from_env();
    let [list, exact, ignored] = ["--list", "--exact", "--ignored"].map(|flag| args.contains(flag));
    let skips: Vec<String> = args.values_from_str("--skip").unwrap();
    for option in ["--test-threads", "--format", "--color"] {
        args.opt_value_from_str::<_, String>(option).unwrap();
    }
    let words = args.finish().into_iter().map(|word| word.into_string().unwrap());
    let filters: Vec<_> = words.filter(|word| !word.starts_with('-')).collect();

    let (mut passed, mut failed) = (0, Vec::new());
    for (name, case) in named {
        let fits = |word: &String| if exact { name == word } else { name.contains(word) };
        if ignored || skips.iter().any(fits) || !(filters.is_empty() || filters.iter().any(fits)) {
            continue;
        }
        if list {
            println!("{name}: test");
        } else if harness::passes(name, case) {
            passed += 1;
        } else {
            failed.push(name);
        }
    }
    if !list {
        println!("\n{passed} passed or skipped; {} failed {failed:?}\n", failed.len());
    }
    ExitCode::from(u8::from(!failed.is_empty()))
}
