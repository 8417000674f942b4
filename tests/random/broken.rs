//! Random programs with one mistake. Each must end by itself, with a report or a right result.

use std::time::Duration;

use rankwise::__private::testing::Outcome;
use rankwise::Comm;

use crate::launch::Launch;
use crate::number;

#[derive(Clone, Copy)]
pub enum Mistake {
    Drop,
    Swap,
}

/// A rank that polls counts as running, so broken programs only wait.
pub fn is_broken() -> bool {
    number("RANKWISE_TEST_BREAK").is_some()
}

/// The mistake that this rank is to make, and the step from which on.
pub fn mistake(world: &Comm) -> Option<(u64, Mistake)> {
    let step = number("RANKWISE_TEST_BREAK")?;
    let mistake = if step % 2 == 0 { Mistake::Drop } else { Mistake::Swap };
    (step as usize / 2 % world.size() == world.rank()).then_some((step, mistake))
}

#[test]
fn a_broken_program_ends_by_itself() {
    let first = number("RANKWISE_TEST_SEED").unwrap_or(1);
    let (mut deadlocks, mut errors) = (0, 0);
    for seed in first..first + number("RANKWISE_TEST_BROKEN").unwrap_or(30) {
        let (ranks, step) = (2 + seed as usize % 3, seed % 13);
        let job = Launch::test("a_random_program_matches_the_model", ranks)
            .env("RANKWISE_TEST_SEED", seed.to_string())
            .env("RANKWISE_TEST_BREAK", step.to_string())
            .env("RANKWISE_TEST_STEPS", (step + 12).to_string());
        let Outcome { status, stderr, timed_out, .. } =
            job.timeout(Duration::from_secs(60)).output();
        let is_deadlock = stderr.contains("rankwise: deadlock");
        let is_error =
            stderr.lines().any(|it| it.starts_with("rankwise: rank") && it.contains("failed: "));
        let is_fine = !timed_out && !stderr.contains("panicked");
        assert!(
            is_fine && (status.success() || is_deadlock || is_error),
            "seed {seed}: {status}\n{stderr}"
        );
        deadlocks += usize::from(is_deadlock);
        errors += usize::from(is_error);
    }
    println!("{deadlocks} deadlocks and {errors} errors were reported");
    assert!(deadlocks > 0 && errors > 0);
}
