//! One `#[rankwise::test]`, as the parent and as a rank.

use std::error::Error;
use std::io::{self, Write};
use std::time::Duration;
use std::{env, process};

use super::{launcher, requested_ranks, run_job, transcript};
use crate::api::Comm;
use crate::startup::run;

/// How `run` begins its report of an `Err` or a panic.
const RANK_FAILED: &str = "rankwise: rank ";
const WRONG_SIZE: &str = "the launcher started a job of the wrong size";

/// What a test's body may return.
#[diagnostic::on_unimplemented(
    message = "a rankwise test cannot return `{Self}`",
    label = "return `()`, or `Result<(), E>` with an `E` that converts into `Box<dyn Error>`"
)]
pub trait TestResult {
    /// Converts the return value into success or an error.
    fn into_result(self) -> Result<(), Box<dyn Error>>;
}

impl TestResult for () {
    fn into_result(self) -> Result<(), Box<dyn Error>> {
        Ok(())
    }
}

impl<E: Into<Box<dyn Error>>> TestResult for Result<(), E> {
    fn into_result(self) -> Result<(), Box<dyn Error>> {
        self.map_err(Into::into)
    }
}

/// The attributes of one test.
#[derive(Debug)]
pub struct Case {
    /// The function's path, from the crate's name on.
    pub path: &'static str,
    /// The size of each job.
    pub ranks: &'static [usize],
    /// The time limit of each job.
    pub timeout: Duration,
    /// The text that `#[should_panic]` expects, which is empty if it names none.
    pub should_panic: Option<&'static str>,
}

impl Case {
    /// Launches the jobs, or runs `body` if this process is one of their ranks.
    #[track_caller]
    pub fn run<R: TestResult>(&self, body: fn(&Comm) -> R) {
        if let Some(size) = requested_ranks() {
            run_rank(size, body);
        }
        match (self.launch_all(), self.should_panic) {
            (Ok(_), None) => {}
            (Ok(message), Some(_)) | (Err(message), None) => panic!("{message}"),
            // Under `should_panic`, the test fails by returning without a panic.
            (Err(message), Some(_)) => eprintln!("{message}"),
        }
    }

    /// Runs one job for each rank count. `Ok` has the text for the panic that `should_panic` expects.
    fn launch_all(&self) -> Result<String, String> {
        let name = self.path.split_once("::").map_or(self.path, |(_, name)| name);
        let filter = env::var_os("RANKWISE_TEST_RANKS").unwrap_or_default();
        let sizes = select(self.ranks, &filter.to_string_lossy())?;
        if sizes.is_empty() {
            let ranks = self.ranks;
            let line =
                format!("SKIPPED {name}: RANKWISE_TEST_RANKS={filter:?} has none of {ranks:?}\n");
            // Unlike `eprint!`, this is not captured by the test harness.
            let _ = io::stderr().write_all(line.as_bytes());
            return Ok(line + self.should_panic.unwrap_or_default());
        }
        let executable = env::current_exe().expect("the test's executable has a path");
        let mut failures = String::new();
        for size in sizes {
            let mut words = launcher()?;
            words.extend(["-n".into(), size.to_string().into(), executable.clone().into()]);
            words.extend(test_arguments(name).map(Into::into));
            let outcome = run_job(&words, &[], size, self.timeout)?;
            let output = transcript::readable(&outcome);
            let fault = transcript::fault(&outcome, size, self.timeout);
            let job = if size == 1 { "1 rank".into() } else { format!("{size} ranks") };
            match (fault.map(|fault| format!("on {job}, {fault}\n{output}")), self.should_panic) {
                // Bypass the harness's capture, so that a rank's SKIPPED notice is seen.
                (None, None) if output.contains("SKIPPED ") => {
                    let _ = io::stderr().write_all(output.as_bytes());
                }
                (None, None) => print!("{output}"),
                (None, Some(_)) => return Err(format!("on {job}, no rank failed\n{output}")),
                (Some(report), None) => return Err(report),
                (Some(report), Some(expected)) => {
                    // A job that hangs or never starts does not satisfy a bare `should_panic`.
                    let expected = if expected.is_empty() { RANK_FAILED } else { expected };
                    if !report.contains(expected) || report.contains(WRONG_SIZE) {
                        return Err(format!("expected a failure with {expected:?}, but {report}"));
                    }
                    failures += &report;
                }
            }
        }
        Ok(failures)
    }
}

/// Those that make a test executable run one test, named as `--list` prints it.
pub fn test_arguments(name: &str) -> [&str; 6] {
    ["--exact", name, "--nocapture", "--test-threads=1", "--include-ignored", "--quiet"]
}

fn run_rank<R: TestResult>(size: usize, body: fn(&Comm) -> R) -> ! {
    run(|world: &Comm| {
        if world.size() != size {
            return Err(format!("{WRONG_SIZE}: {} instead of {size} ranks", world.size()).into());
        }
        body(world).into_result()?;
        Ok(transcript::print_marker(world.rank())?)
    });
    // The parent judges the job. This process's harness would apply `should_panic` to each rank.
    process::exit(0)
}

/// Those of `ranks` that `filter` lists, or all of them if it lists none.
fn select(ranks: &[usize], filter: &str) -> Result<Vec<usize>, String> {
    let listed = filter
        .split(|c: char| c.is_whitespace() || ",[]".contains(c))
        .filter(|word| !word.is_empty())
        .map(|word| word.parse().ok().filter(|&size| size > 0))
        .collect::<Option<Vec<usize>>>()
        .ok_or_else(|| {
            format!("RANKWISE_TEST_RANKS is {filter:?}: give rank counts such as 1,4")
        })?;
    Ok(ranks.iter().copied().filter(|size| listed.is_empty() || listed.contains(size)).collect())
}

#[cfg(test)]
mod tests {
    use super::select;

    #[test]
    fn the_filter_keeps_listed_rank_counts() {
        assert_eq!(select(&[1, 3, 4], ""), Ok(vec![1, 3, 4]));
        assert_eq!(select(&[1, 3, 4], " 4, 5 1"), Ok(vec![1, 4]));
        assert_eq!(select(&[1, 3, 4], "[2]"), Ok(vec![]));
        assert!(select(&[1], "four").unwrap_err().contains("\"four\""));
        assert!(select(&[1], "0").is_err());
    }
}
