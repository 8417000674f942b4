//! CG under rankwise.

use rankwise::{Comm, op::Sum};

use super::numerics::Problem;
use crate::contest::Outcome;

pub fn zeta(world: &Comm, problem: &Problem) -> Outcome<f64> {
    // communication begins
    let grid = world.balanced_grid()?;
    let (shape, place) = (grid.shape(), grid.coordinates());
    let along_row = |part: &[f64], sum: &mut [f64]| grid.row().all_reduce_into(part, sum, Sum);
    let along_column =
        |part: &[f64], sum: &mut [f64]| grid.column().all_reduce_into(part, sum, Sum);
    // communication ends

    Ok(problem.solve(shape, place, along_row, along_column)?)
}
