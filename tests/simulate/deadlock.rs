//! A deadlock of all ranks, which ends the job. `ci/simulate` reads the report.

use std::sync::OnceLock;

use rankwise::Comm;

use crate::case::Outcome;
use crate::cost::{Shape, tree};
use crate::simulator;
use crate::table::{Row, Table};

struct Deadlock {
    start: f64,
    ranks: usize,
    table: Table,
}

static DEADLOCK: OnceLock<Deadlock> = OnceLock::new();

/// The last rank waits for a message that nobody sends, and all others wait for it in a barrier.
pub fn run(world: &Comm, table: Table) -> Outcome {
    DEADLOCK.get_or_init(|| Deadlock { start: simulator::meet(), ranks: world.size(), table });
    if world.rank() == world.size() - 1 {
        world.receive::<f64>(0, 7)?;
    }
    world.barrier()?;
    Err("the deadlock has ended by itself".into())
}

/// Adds the row for the time until the job was ended, if this is such a job.
pub fn ends() {
    let Some(Deadlock { start, ranks, table }) = DEADLOCK.get() else { return };
    let (seconds, cost) = (simulator::now() - start, tree(Shape { ranks: *ranks, part: 0 }));
    let row = Row { name: "deadlock, until the job ends", seconds, cost, baseline: None };
    table.add(&row).expect("the records can be written");
}
