//! What a test's ranks print, and what the parent makes of it.

use std::io::{self, Write};
use std::time::Duration;

use super::Outcome;

const MARKER: &str = "[rankwise finished ";

fn marker(rank: usize) -> String {
    format!("{MARKER}{rank}]")
}

/// Tells the parent that the body ran to its end on this rank.
pub(super) fn print_marker(rank: usize) -> io::Result<()> {
    // Launchers forward output in blocks, so another rank's block may split one of the copies.
    let mut stdout = io::stdout().lock();
    stdout.flush()?;
    stdout.write_all(format!("\n{0}{0}\n", marker(rank)).as_bytes())?;
    stdout.flush()
}

/// Why a job of `size` ranks does not pass.
pub(super) fn fault(outcome: &Outcome, size: usize, limit: Duration) -> Option<String> {
    let unfinished: Vec<_> =
        (0..size).filter(|&rank| !outcome.stdout.contains(&marker(rank))).collect();
    if outcome.timed_out {
        Some(format!(
            "the job passed its time limit of {limit:?}; unfinished ranks: {unfinished:?}"
        ))
    } else if !outcome.status.success() {
        Some(format!("the job failed ({})", outcome.status))
    } else if !unfinished.is_empty() {
        Some(format!("the job ended, but ranks {unfinished:?} did not run the test to its end"))
    } else {
        None
    }
}

/// The job's output without markers, blank lines and the lines of each rank's test harness.
pub(super) fn readable(outcome: &Outcome) -> String {
    let lines = outcome.stdout.lines().chain(outcome.stderr.lines());
    lines
        .map(|line| line.split_once(MARKER).map_or(line, |(before, _)| before))
        .map(|line| line.strip_suffix("running 1 test").unwrap_or(line))
        .filter(|line| !line.trim().is_empty())
        .flat_map(|line| [line, "\n"])
        .collect()
}
