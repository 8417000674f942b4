//! Times two contenders in turn, inside one launch.

use std::time::Instant;

use rankwise::Comm;
use rankwise::op::Max;

use crate::Outcome;
use crate::baseline::Baseline;

/// The seconds that one sample should take at least, and that a case may take at most.
const SAMPLE: f64 = 0.002;
const CASE: f64 = 1.5;

pub struct Bench<'a> {
    pub world: &'a Comm,
    pub baseline: &'a Baseline,
    /// Only cases whose name has one of these texts in it, which `|` separates. `$` is a name's end.
    pub filter: &'a str,
}

/// The memory that both contenders work on.
pub struct Buffers {
    pub a: Vec<f64>,
    pub b: Vec<f64>,
}

impl Bench<'_> {
    /// Compares `ours`, which gets the number of the turn, with the C case `theirs` on `n` elements.
    /// Of several cases that `|` separates it takes the fastest. The buffers have the given lengths.
    pub fn compare(
        &self,
        name: &str,
        (theirs, n): (&str, usize),
        lengths: [usize; 2],
        mut ours: impl FnMut(&mut Buffers, usize) -> rankwise::Result<()>,
    ) -> Outcome {
        if !self.wants(name) {
            return Ok(());
        }
        let [a, b] = lengths.map(|len| vec![1.0; len]);
        let (buffers, mut cases) = (&mut Buffers { a, b }, Vec::new());
        for case in theirs.split('|').map(|case| self.baseline.case(case, n)) {
            let mut time = |turns| {
                self.time(turns, || {
                    case(&mut buffers.a, &mut buffers.b, turns);
                    Ok(())
                })
            };
            let mut least = 0.0;
            if theirs.contains('|') {
                let turns = ((SAMPLE / time(4)?.min(time(4)?)) as usize).clamp(1, 500) * 4;
                least = time(turns)?.min(time(turns)?).min(time(turns)?);
            }
            cases.push((least, case));
        }
        let (_, theirs) = cases.iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("a case");
        self.alternate(name, |is_ours, turns| match is_ours {
            true => (0..turns).try_for_each(|turn| ours(buffers, turn)),
            false => {
                theirs(&mut buffers.a, &mut buffers.b, turns);
                Ok(())
            }
        })
    }

    fn wants(&self, name: &str) -> bool {
        self.filter.split('|').any(|text| format!("{name}$").contains(text))
    }

    /// The seconds of one of the `turns` that `run` makes, on the slowest rank.
    fn time(&self, turns: usize, run: impl FnOnce() -> rankwise::Result<()>) -> Outcome<f64> {
        self.world.barrier()?;
        let start = Instant::now();
        run()?;
        Ok(self.world.all_reduce_value(start.elapsed().as_secs_f64(), Max)? / turns as f64)
    }

    /// Prints the median seconds of one turn of each contender, on the slowest rank.
    pub fn alternate(
        &self,
        name: &str,
        mut run: impl FnMut(bool, usize) -> rankwise::Result<()>,
    ) -> Outcome {
        if !self.wants(name) {
            return Ok(());
        }
        let mut time = |is_ours, turns| self.time(turns, || run(is_ours, turns));
        // This also warms up. An even number of turns lets two ranks take each role equally often.
        let mut turns = 1;
        let mut each = time(true, turns)?.max(time(false, turns)?);
        // Ranks leave a barrier at different times, which several turns make up for.
        while each * (turns as f64) < if turns < 16 { 20.0 * SAMPLE } else { SAMPLE } {
            turns *= 2;
            each = time(true, turns)?.max(time(false, turns)?);
        }
        let samples = ((CASE / (2.0 * each * turns as f64)) as usize).clamp(1, 9);
        let mut times = [Vec::new(), Vec::new()];
        for sample in 0..2 * samples {
            // In the order A B B A, so that neither always follows the other.
            let is_ours = sample.div_ceil(2) % 2 == 0;
            times[usize::from(is_ours)].push(time(is_ours, turns)?);
        }
        let [theirs, ours] = times.map(crate::report::median);
        if self.world.rank() == 0 {
            println!("{name}\t{ours:e}\t{theirs:e}");
        }
        Ok(())
    }
}
