//! Launches a program or a test as an MPI job, which may be meant to fail.
#![allow(dead_code, reason = "each test program uses a part")]

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rankwise::__private::testing::{Outcome, launcher, run_job, test_arguments};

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
        let launch = Self::program(executable, ranks).args(test_arguments(name));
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
        self.check_test_exists();
        let mut words = self.launcher.clone().unwrap_or_else(|| launcher().unwrap());
        if !words.is_empty() {
            words.extend(owned(["-n", &self.ranks.to_string()]));
        }
        words.extend(self.wrapper.iter().chain([&self.program]).chain(&self.args).cloned());
        run_job(&words, &self.env, self.ranks, self.timeout).unwrap()
    }

    /// Catches a wrong name, for which the harness would run no test and report success.
    fn check_test_exists(&self) {
        let Some(name) = &self.test else { return };
        let list = Command::new(&self.program).args(["--list", "--exact", name]).output().unwrap();
        let is_listed = String::from_utf8_lossy(&list.stdout).contains(&format!("{name}: test"));
        assert!(is_listed, "{:?} has no test named `{name}`", self.program);
    }
}

fn owned(words: impl IntoIterator<Item: AsRef<OsStr>>) -> Vec<OsString> {
    words.into_iter().map(|word| word.as_ref().into()).collect()
}
