//! Builds the command line of a job.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{self, Command};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{env, fs};

use super::{Outcome, job, launcher};

/// Marks a rank, and holds its job's size. Open MPI passes only `OMPI_*` on to other hosts.
const RANKS: &str = "OMPI_RANKWISE_TEST_SIZE";

/// The size that was asked for, if this process is a rank of a launched job.
pub(super) fn requested_ranks() -> Option<usize> {
    env::var(RANKS).ok()?.parse().ok()
}

/// An MPI job to be launched. Jobs of one process run one at a time.
#[derive(Clone, Debug)]
#[must_use = "nothing runs before `output`"]
pub struct Launch {
    launcher: Option<Vec<OsString>>,
    ranks: usize,
    wrapper: Vec<OsString>,
    program: OsString,
    args: Vec<OsString>,
    test: Option<String>,
    env: Vec<(OsString, OsString)>,
    timeout: Duration,
}

impl Launch {
    /// A job that runs one test of this executable, named as `--list` prints it.
    pub fn test(name: &str, ranks: usize) -> Self {
        let executable = env::current_exe().expect("the test's executable has a path");
        let flags = ["--nocapture", "--test-threads=1", "--include-ignored", "--quiet"];
        let launch = Self::program(executable, ranks).args(["--exact", name]).args(flags);
        Self { test: Some(name.into()), ..launch }
    }

    /// A job that runs the program at `path`.
    pub fn program(path: impl AsRef<Path>, ranks: usize) -> Self {
        Self {
            launcher: None,
            ranks,
            wrapper: Vec::new(),
            program: path.as_ref().into(),
            args: Vec::new(),
            test: None,
            env: Vec::new(),
            timeout: Duration::from_secs(120),
        }
    }

    /// Adds arguments for the program.
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args.extend(owned(args));
        self
    }

    /// Sets a variable for the launcher, whose ranks inherit it.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Sets the words between the launcher and the program.
    pub fn wrapper(self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        Self { wrapper: owned(words), ..self }
    }

    /// Sets the words before `-n`. With no words the program runs once, without a launcher.
    pub fn launcher(self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        Self { launcher: Some(owned(words)), ..self }
    }

    /// Sets the time limit, which is two minutes by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs the job until it ends or its time is up.
    ///
    /// # Panics
    ///
    /// If the launcher cannot be started, or the test does not exist.
    #[track_caller]
    pub fn output(&self) -> Outcome {
        match self.try_output() {
            Ok(outcome) => outcome,
            Err(message) => panic!("{message}"),
        }
    }

    pub(super) fn try_output(&self) -> Result<Outcome, String> {
        static ONE_JOB: Mutex<()> = Mutex::new(());

        self.check_test_exists()?;
        let mut words = self.launcher.clone().map_or_else(launcher::words, Ok)?;
        if !words.is_empty() {
            words.extend(owned(["-n", &self.ranks.to_string()]));
        }
        words.extend(self.wrapper.iter().chain([&self.program]).chain(&self.args).cloned());

        let _guard = ONE_JOB.lock().unwrap_or_else(PoisonError::into_inner);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(launcher::defaults());
        // Jobs of Open MPI 4 that run side by side race to make and remove one session directory.
        let session = env::temp_dir().join(format!("rankwise-test-{}", process::id()));
        let variable = "OMPI_MCA_orte_tmpdir_base";
        let own_session = env::var_os(variable).is_none() && fs::create_dir(&session).is_ok();
        if own_session {
            command.env(variable, &session);
        }
        command.envs(self.env.iter().cloned()).env(RANKS, self.ranks.to_string());
        let outcome = job::run(&mut command, self.timeout);
        if own_session {
            let _ = fs::remove_dir_all(&session);
        }
        outcome.map_err(|error| format!("cannot run {:?}: {error}", words[0]))
    }

    /// Catches a wrong name, for which the harness would run no test and report success.
    fn check_test_exists(&self) -> Result<(), String> {
        let Some(name) = &self.test else { return Ok(()) };
        let list = Command::new(&self.program).args(["--list", "--exact", name]).output();
        let list = list.map_err(|error| format!("cannot run {:?}: {error}", self.program))?;
        if String::from_utf8_lossy(&list.stdout).contains(&format!("{name}: test")) {
            return Ok(());
        }
        Err(format!("{:?} has no test named `{name}`", self.program))
    }
}

fn owned(words: impl IntoIterator<Item: AsRef<OsStr>>) -> Vec<OsString> {
    words.into_iter().map(|word| word.as_ref().into()).collect()
}
