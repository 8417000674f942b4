//! Times the two forms of a program in turn, and prints the figures.

use std::cell::Cell;
use std::error::Error;
use std::num::NonZeroUsize;
use std::time::Instant;

use mpi::topology::SimpleCommunicator;
use rankwise::Comm;
use rankwise::op::{Max, Sum};

use crate::clock::Clock;
use crate::lines;

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

pub struct Contest<'a> {
    pub world: &'a Comm,
    /// The same ranks, for the baseline.
    rsmpi: SimpleCommunicator,
    rounds: usize,
    only: String,
    any_ran: Cell<bool>,
}

impl<'a> Contest<'a> {
    pub fn new(world: &'a Comm, rounds: NonZeroUsize, only: &str) -> Outcome<Self> {
        let (rsmpi, only) = (world.to_rsmpi()?, only.trim().to_lowercase());
        Ok(Self { world, rsmpi, rounds: rounds.get(), only, any_ran: Cell::new(false) })
    }

    /// Runs one case. `check` gets the results of rankwise and of the baseline, outside the timing.
    pub fn case<T>(
        &self,
        name: &str,
        ours: impl Fn(&Comm) -> Outcome<T>,
        baseline: impl Fn(&SimpleCommunicator, &Clock) -> Outcome<T>,
        check: impl Fn(&T, &T) -> Outcome,
    ) -> Outcome {
        if !name.to_lowercase().contains(&self.only) {
            return Ok(());
        }
        self.any_ran.set(true);
        let ours = || self.timed(|| ours(self.world));
        let baseline = |clock: &Clock| self.timed(|| baseline(&self.rsmpi, clock));

        // The first round warms both up, and is not counted.
        let mut rounds = Vec::new();
        for round in 0..=self.rounds {
            let (off, on) = (Clock::new(false), Clock::new(true));
            let early = round.is_multiple_of(2).then(ours).transpose()?;
            let (theirs, their_time) = baseline(&off)?;
            let (own, own_time) = early.map_or_else(ours, Ok)?;
            let (clocked, clocked_time) = baseline(&on)?;
            check(&own, &theirs)?;
            check(&own, &clocked)?;
            let mean = self.world.all_reduce_value(on.seconds(), Sum)? / self.world.size() as f64;
            rounds.push([own_time, their_time, mean / clocked_time]);
        }
        let [own, theirs, share] = [0, 1, 2].map(|figure| {
            let mut values: Vec<_> = rounds[1..].iter().map(|round| round[figure]).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        });
        if self.world.rank() == 0 {
            println!("{name}\t{own:.6}\t{theirs:.6}");
            println!(
                "# {name}: the baseline communicates or waits {:.1}% of its time",
                100.0 * share
            );
        }
        Ok(())
    }

    /// Prints the lines of communication code in the sources of the two forms.
    pub fn lines(&self, name: &str, ours: &str, baseline: &str) {
        if self.world.rank() == 0 {
            let (ours, baseline) = (lines::count(ours), lines::count(baseline));
            println!("# {name}: lines of communication: rankwise {ours}, baseline {baseline}");
        }
    }

    pub fn finish(self) -> Outcome {
        match self.any_ran.get() {
            true => Ok(()),
            false => Err(format!("no case has {:?} in its name", self.only).into()),
        }
    }

    /// The result, and the seconds of the slowest rank.
    fn timed<T>(&self, program: impl FnOnce() -> Outcome<T>) -> Outcome<(T, f64)> {
        self.world.barrier()?;
        let (start, result) = (Instant::now(), program()?);
        Ok((result, self.world.all_reduce_value(start.elapsed().as_secs_f64(), Max)?))
    }
}
