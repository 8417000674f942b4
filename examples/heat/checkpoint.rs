//! The whole state of a run in one file, which NumPy opens.

use std::path::Path;

use ndarray::Array2;
use rankwise::{Datatype, Grid, Halo, Result};

use super::plate::Plate;

/// Every cell has the clock, since only what lies in one file is replaced together.
#[derive(Clone, Copy, Default, Datatype)]
#[repr(C)]
struct Cell {
    temperature: f64,
    time: f64,
    step: u64,
}

pub fn write(
    grid: &Grid<2>,
    (path, cells): (&Path, [usize; 2]),
    plate: &Plate,
    (step, time): (u64, f64),
) -> Result<()> {
    let state = plate.temperature.map(|&temperature| Cell { temperature, time, step });
    grid.write_npy(path, cells, Halo::new(1), &state)
}

/// Returns the step and the time.
pub fn read(
    grid: &Grid<2>,
    (path, cells): (&Path, [usize; 2]),
    plate: &mut Plate,
) -> Result<(u64, f64)> {
    let mut state = Array2::<Cell>::default(plate.temperature.dim());
    grid.read_npy(path, cells, Halo::new(1), &mut state)?;
    plate.temperature = state.map(|cell| cell.temperature);
    // Even an edited file must give all ranks the same clock.
    let mut first = state[[1, 1]];
    grid.comm().broadcast(0, &mut first)?;
    Ok((first.step, first.time))
}
