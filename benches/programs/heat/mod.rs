//! The example `heat`, without its files. Both forms use its numerics and overlap the halo exchange.

#[allow(dead_code, reason = "no config is read from a file")]
#[path = "../../../examples/heat/config.rs"]
mod config;
#[path = "../../../examples/heat/plate.rs"]
mod plate;
mod with_rankwise;
mod with_rsmpi;

use ndarray::Array2;

use crate::contest::{Contest, Outcome};
use config::Config;

/// What a run finds.
pub struct Findings {
    /// At each step that is reported: the total heat, and the cause and the cell of the limit.
    reports: Vec<(f64, [u32; 3])>,
    /// The final temperatures, on rank 0.
    whole: Option<Array2<f64>>,
}

pub fn compare(contest: &Contest<'_>) -> Outcome {
    for (side, end_time) in [(64, 0.05), (1024, 4e-5)] {
        // No axis wraps, which spares the baseline messages from a rank to itself.
        let (cells, periodic) = ([side; 2], [false; 2]);
        let config = Config { cells, periodic, end_time, ..Config::default() };
        contest.case(
            &format!("heat {side}"),
            |world| with_rankwise::simulate(world, &config),
            |world, clock| with_rsmpi::simulate(world, &config, clock),
            check,
        )?;
    }
    contest.lines("heat", include_str!("with_rankwise.rs"), include_str!("with_rsmpi.rs"));
    Ok(())
}

/// All must have the same bits, but for the total heat, which the baseline rounds as it adds.
fn check(ours: &Findings, theirs: &Findings) -> Outcome {
    let alike = |(a, b): (&(f64, _), &(f64, _))| (a.0 / b.0 - 1.0).abs() < 1e-9 && a.1 == b.1;
    let (a, b) = (&ours.reports, &theirs.reports);
    if a.is_empty() || a.len() != b.len() || !a.iter().zip(b).all(alike) {
        return Err(format!("the reports differ: {a:?} and {b:?}").into());
    }
    if ours.whole != theirs.whole {
        return Err("the final temperatures differ".into());
    }
    Ok(())
}
