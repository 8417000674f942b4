//! Lets one function hold both a job's program and the checks of how it ended.
//!
//! The parent runs a case, and launches this executable for each job in it. A rank runs the same
//! case, passes over the jobs before its own, runs that job's program, and exits.

use std::cell::Cell;
use std::env;
use std::ffi::OsStr;
use std::process::{self, Command};
use std::time::{Duration, Instant};

use rankwise::__private::testing::{Outcome, is_rank, library};
use rankwise::{Comm, Settings};

use crate::launch::Launch;

pub type Fallible = Result<(), Box<dyn std::error::Error>>;

pub const CLUSTER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/ci/cluster");

/// Settings for each way in which bytes move on one host.
pub const PATHS: [&[(&str, &str)]; 3] =
    [&[], &[("RANKWISE_NODE", "0")], &[("RANKWISE_NODE", "0"), ("RANKWISE_MAX_MESSAGE", "1021")]];

thread_local! {
    static CASE: Cell<&'static str> = const { Cell::new("") };
    /// The jobs that this case has come to.
    static JOBS: Cell<usize> = const { Cell::new(0) };
}

pub fn be_the_parent(name: &'static str, case: fn()) -> Result<(), libtest_mimic::Failed> {
    CASE.set(name);
    JOBS.set(0);
    case();
    Ok(())
}

pub fn be_a_rank(mut cases: impl Iterator<Item = (&'static str, fn())>) -> ! {
    let wanted = env::args().nth(1).expect("a case");
    cases.find(|(name, _)| *name == wanted).expect("a known case").1();
    panic!("{wanted} has fewer jobs in a rank than in the parent");
}

/// Whether the machine has what a case needs. If not, it says so, and in CI the case fails.
pub fn has(what: &str, probe: impl FnOnce() -> bool) -> bool {
    let present = applies(what, probe);
    assert!(present || env::var_os("RANKWISE_EXPECT_ALL").is_none(), "{what} is missing");
    present
}

/// Whether the MPI is one that a case is about. If not, it says so.
pub fn applies(what: &str, probe: impl FnOnce() -> bool) -> bool {
    let present = is_rank() || probe();
    if !present {
        eprintln!("*** SKIPPED {}: it needs {what}", CASE.get());
    }
    present
}

/// The standard output of a command, if it succeeds.
pub fn output_of(words: &[&str]) -> Option<String> {
    let output = Command::new(words[0]).args(&words[1..]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn is_open_mpi() -> bool {
    library().starts_with("Open MPI")
}

pub fn is_intel() -> bool {
    library().starts_with("Intel")
}

/// Settings for the same paths as [`PATHS`], and for the watchdog's way of waiting.
pub fn paths() -> [Settings; 4] {
    let flat = || Settings::new().node(false);
    [Settings::new(), flat(), flat().max_message(1021), flat().timeout(Duration::from_secs(100))]
}

/// Runs `test` on a duplicate of `world` for each of [`paths`], unchecked and checked.
pub fn in_every_mode(world: &Comm, mut test: impl FnMut(&Comm) -> Fallible) -> Fallible {
    for settings in [false, true].into_iter().flat_map(|on| paths().map(|path| path.check(on))) {
        test(&world.with_settings(settings)?)?;
    }
    Ok(())
}

#[must_use]
pub struct Job(Launch);

/// A job with checks off.
pub fn job(ranks: usize) -> Job {
    JOBS.set(JOBS.get() + 1);
    let launch = Launch::program(env::current_exe().unwrap(), ranks)
        .args([CASE.get(), &JOBS.get().to_string()])
        .timeout(Duration::from_secs(60));
    Job(launch).env("RANKWISE_CHECK", "0").env("RUST_BACKTRACE", "0")
}

impl Job {
    pub fn with(self, change: impl FnOnce(Launch) -> Launch) -> Self {
        Self(if is_rank() { self.0 } else { change(self.0) })
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        Self(self.0.env(name, value))
    }

    pub fn envs(self, pairs: &[(&str, &str)]) -> Self {
        pairs.iter().fold(self, |job, (name, value)| job.env(name, value))
    }

    /// Replaces the time limit of a minute.
    pub fn within(self, seconds: u64) -> Self {
        Self(self.0.timeout(Duration::from_secs(seconds)))
    }

    pub fn checked(self) -> Self {
        self.env("RANKWISE_CHECK", "1")
    }

    /// Each rank runs `script` first, in which `$rank` is set.
    pub fn after(self, script: &str) -> Self {
        let rank = "rank=${OMPI_COMM_WORLD_RANK:-$PMI_RANK}";
        Self(self.0.wrapper(["sh", "-c", &format!("{rank}; {script}; exec \"$@\""), "sh"]))
    }

    pub fn without_launcher(self) -> Self {
        Self(self.0.launcher([""; 0]))
    }

    /// Each rank runs `program` inside `rankwise::run`.
    pub fn run(self, program: impl FnOnce(&Comm) -> Fallible) -> Ended {
        self.main(|| rankwise::run(program))
    }

    /// Each rank runs `main` as the standard library runs one that returns a result.
    pub fn anyhow(self, main: impl FnOnce() -> anyhow::Result<()>) -> Ended {
        self.main(|| {
            if let Err(error) = main() {
                eprintln!("Error: {error:?}");
                process::exit(1);
            }
        })
    }

    /// Each rank runs `main` alone.
    pub fn main(self, main: impl FnOnce()) -> Ended {
        if !is_rank() {
            let start = Instant::now();
            let outcome = self.0.output();
            return Ended(Some((outcome, start.elapsed())));
        }
        if env::args().nth(2) == Some(JOBS.get().to_string()) {
            main();
            process::exit(0);
        }
        Ended(None)
    }
}

/// How a job ended, and after what time. In a rank there is nothing to check.
#[must_use]
pub struct Ended(Option<(Outcome, Duration)>);

impl Ended {
    #[track_caller]
    pub fn check(&self, expected: &str, holds: impl FnOnce(&Outcome) -> bool) {
        let Some((outcome, elapsed)) = &self.0 else { return };
        let Outcome { status, stdout, stderr, timed_out, .. } = outcome;
        let story = format!(
            "job {}: {status} after {elapsed:.2?}, timed out: {timed_out}\n{stdout}{stderr}",
            JOBS.get()
        );
        assert!(holds(outcome), "expected {expected}\n{story}");
        if env::var_os("RANKWISE_TEST_VERBOSE").is_some() {
            println!("{story}");
        }
    }

    /// Status 0, and nothing on the standard error.
    #[track_caller]
    pub fn is_silent(&self) {
        self.check("a silent success", |job| succeeded(job) && job.stderr.is_empty());
    }

    /// Status 0, and one of the lines on the standard error has all of `parts`.
    #[track_caller]
    pub fn reports(&self, parts: &[&str]) {
        let fits = |line: &str| parts.iter().all(|part| line.contains(part));
        self.check(&format!("{parts:?}"), |job| succeeded(job) && job.stderr.lines().any(fits));
    }

    /// It ends by itself with another status than 0, and the standard error has all of `parts`.
    #[track_caller]
    pub fn fails(&self, parts: &[&str]) {
        self.check(&format!("a failure with {parts:?}"), |job| {
            !job.timed_out
                && !job.status.success()
                && parts.iter().all(|part| job.stderr.contains(part))
        });
    }
}

pub fn succeeded(job: &Outcome) -> bool {
    job.status.success() && !job.timed_out
}

/// Stands for work outside rankwise that outlasts the job.
pub fn stall() {
    std::thread::sleep(Duration::from_secs(100));
}
