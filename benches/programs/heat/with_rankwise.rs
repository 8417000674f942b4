//! Heat under rankwise.

use ndarray::Axis;
use rankwise::{Comm, Distribution, Halo, op};

use super::Findings;
use super::config::Config;
use super::plate::{Limit, Plate, Reason};
use crate::contest::Outcome;

pub fn simulate(world: &Comm, config: &Config) -> Outcome<Findings> {
    // communication begins
    let grid = world.balanced_grid()?;
    let block = grid.block(config.cells);
    // communication ends
    let mut plate = Plate::new(config, block);
    // communication begins
    let mut halo = grid.halo(&plate.temperature, Halo::new(1))?;
    // communication ends

    let (mut step, mut time, mut reports) = (0_u64, 0.0, Vec::new());
    while time < config.end_time {
        // communication begins
        halo.start(&plate.temperature)?;
        // communication ends
        let inner = plate.inner_rates();
        // communication begins
        halo.finish(&mut plate.temperature)?;
        // communication ends
        let own = inner.tighter(plate.rim_rates());
        // communication begins
        let limit = world.all_reduce_value(own, op::min_by_key(Limit::key))?;
        // communication ends

        let (dt, reached, _) = limit.step(time, config.end_time)?;
        plate.advance(dt);
        (step, time) = (step + 1, reached);

        if step.is_multiple_of(config.report_every) {
            // communication begins
            let heat = world.exact_sum(&plate.block())?;
            // communication ends
            let Reason { cause, cell } = limit.reason;
            reports.push((heat, [cause as u32, cell[0], cell[1]]));
        }
    }

    // communication begins
    let whole = match grid.row().gather_axis(0, Axis(1), Distribution::block, &plate.block())? {
        Some(strip) => grid.column().gather_axis(0, Axis(0), Distribution::block, &strip)?,
        None => None,
    };
    // communication ends
    Ok(Findings { reports, whole })
}
