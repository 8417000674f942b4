//! Tasks of very different lengths go to whichever rank is free, and all use one table on each host.
//!
//! `mpirun -n 4 task_farm --tasks 40`. Task t counts the primes from t³ to (t + 1)³. The program owns
//! its `main`, and any rank's error ends the job with all its causes.

use anyhow::{Context, Result, ensure};
use rankwise::op::Sum;

/// Marks the numbers that are not prime.
fn sieve(is_composite: &mut [bool]) {
    for factor in 2..=is_composite.len().isqrt() {
        is_composite.iter_mut().skip(factor * factor).step_by(factor).for_each(|it| *it = true);
    }
}

fn count(task: usize, is_composite: &[bool]) -> usize {
    let is_prime =
        |n: &usize| *n > 1 && (2..=n.isqrt()).all(|by| is_composite[by] || !n.is_multiple_of(by));
    (task.pow(3)..(task + 1).pow(3)).filter(is_prime).count()
}

fn main() -> Result<()> {
    let world = rankwise::init().context("starting MPI")?;
    let mut flags = pico_args::Arguments::from_env();
    let total: usize =
        flags.opt_value_from_str("--tasks").context("reading --tasks")?.unwrap_or(40);
    ensure!(flags.finish().is_empty(), "a flag is not understood; usage: [--tasks 40]");
    ensure!(total <= 1000, "--tasks is {total}, but at most 1000 are taken");

    let is_composite = world.share(total.pow(3).isqrt() + 1, sieve).context("sharing the table")?;
    let (mut tasks, mut own) = (world.tasks(total)?, 0);
    while let Some(claimed) = tasks.claim().context("claiming a task")? {
        let _region = world.region("count");
        // The longest go first, so that all ranks end together.
        own += count(total - 1 - claimed, &is_composite);
    }
    let primes = world.all_reduce_value(own, Sum)?;
    if world.rank() == 0 {
        println!("{primes} primes below {} in {total} tasks", total.pow(3));
    }
    Ok(())
}
