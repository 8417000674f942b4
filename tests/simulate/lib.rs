//! The program that `ci/simulate` runs on each simulated rank. It times every case, and checks its values.
//!
//! It is a static library with the unchanged rankwise in it, which SimGrid's `smpicc` links with the C
//! files here: `simulator.c` has `main` and the clock, `abi.c` shows SMPI to rankwise as an MPI that it
//! knows, and `plain.c` has the baselines.
//!
//! To add a case, write a function that times one call and checks its result, and list it in the `CASES`
//! of its file.

mod case;
mod collectives;
mod cost;
mod deadlock;
mod patterns;
mod ragged;
mod set_up;
mod simulator;
mod table;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::env;

use rankwise::Comm;

use crate::case::{Baseline, Outcome, Size, Trial};
use crate::cost::{Cost, Shape};
use crate::table::{Row, Table};

/// What `ci/simulate` asks for.
struct Order<'a> {
    /// One of these must be in a row's name, which starts with `^` and ends with `$`.
    only: Vec<&'a str>,
    /// Whether to leave out the baselines, and most sizes.
    is_a_check: bool,
}

impl Order<'_> {
    fn wants(&self, name: &str) -> bool {
        self.only.iter().any(|text| format!("^{name}$").contains(text))
    }
}

/// The order comes in variables, since `smpirun` cuts arguments at their spaces.
fn start() {
    rankwise::run(|world| {
        let (mode, only) = (env::var("SIMULATE_MODE")?, env::var("SIMULATE_ONLY")?);
        let table = Table::new(world, &env::var("SIMULATE_RECORDS")?);
        if mode == "deadlock" {
            return deadlock::run(world, table);
        }
        run(world, &Order { only: only.split('|').collect(), is_a_check: mode == "check" }, &table)
    });
}

fn run(world: &Comm, order: &Order<'_>, table: &Table) -> Outcome {
    let (ranks, started) = (world.size(), simulator::meet());
    if order.wants("start") {
        let cost = cost::communicator(Shape { ranks, part: 0 });
        table.add(&Row { name: "start", seconds: started, cost, baseline: None })?;
    }
    let (grid, mut plain_times) = (OnceCell::new(), HashMap::new());
    for case in [collectives::CASES, ragged::CASES, patterns::CASES, set_up::CASES].concat() {
        for &size in case.sizes {
            let name = match size {
                Size::None => case.name.into(),
                _ => format!("{}, {size}", case.name),
            };
            let len = size.doubles(ranks);
            let shape = Shape { ranks, part: len * size_of::<f64>() };
            let cost = (case.cost)(shape);
            if !order.wants(&name) || (order.is_a_check && !case.is_checked_at(size)) {
                continue;
            }
            if !(case.fits)(shape) {
                table.skip(&name);
                continue;
            }
            let trial = Trial::new(world, &grid, len);
            (case.run)(&trial).map_err(|error| format!("{name}: {error}"))?;
            let baseline = match case.baseline {
                _ if order.is_a_check => None,
                Baseline::None => None,
                Baseline::Floor => {
                    Some(("the wire's floor", Cost { rounds: 0.0, ..cost }.seconds()))
                }
                Baseline::Plain(call) => {
                    let time = || simulator::plain(call, len);
                    Some((call.to_str()?, *plain_times.entry((call, len)).or_insert_with(time)))
                }
            };
            table.add(&Row { name: &name, seconds: trial.seconds(), cost, baseline })?;
        }
    }
    Ok(())
}
