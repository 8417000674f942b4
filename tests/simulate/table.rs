//! Prints the rows, and records them for the check of growth and the chart of `ci/simulate`.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use rankwise::Comm;

use crate::case::Outcome;
use crate::cost::Cost;

pub struct Row<'a> {
    pub name: &'a str,
    pub seconds: f64,
    pub cost: Cost,
    /// Its name and its seconds.
    pub baseline: Option<(&'a str, f64)>,
}

pub struct Table {
    /// Only rank 0 has it, and the other ranks print nothing.
    records: Option<PathBuf>,
}

impl Table {
    pub fn new(world: &Comm, records: &str) -> Self {
        Self { records: (world.rank() == 0).then(|| records.into()) }
    }

    pub fn add(&self, Row { name, seconds, cost, baseline }: &Row<'_>) -> Outcome {
        let Some(records) = &self.records else { return Ok(()) };
        let [micros, ideal] = [*seconds, cost.seconds()].map(|seconds| seconds * 1e6);
        match baseline {
            Some((call, plain)) => println!(
                "| {name:44} | {micros:9.1} | {:9.1} | {:5.2} | {call} |",
                plain * 1e6,
                plain / seconds
            ),
            None => println!("| {name:44} | {micros:9.1} | {:9} | {:5} | |", "", ""),
        }
        let mut file = File::options().create(true).append(true).open(records)?;
        let plain = baseline.map_or(f64::NAN, |(_, seconds)| seconds * 1e6);
        Ok(writeln!(file, "{name}\t{micros}\t{ideal}\t{plain}")?)
    }

    pub fn skip(&self, name: &str) {
        if self.records.is_some() {
            println!("| {name:44} | {:>9} | {:9} | {:5} | too large to simulate |", "", "", "");
        }
    }
}
