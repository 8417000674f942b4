//! The whole state of a run in one file, which NumPy opens.

use std::path::Path;

use ndarray::Array2;
use rankwise::{Datatype, Grid, Halo, Result};

/// The file, and how the plate is cut.
pub struct Checkpoint<'a> {
    pub path: &'a Path,
    pub grid: &'a Grid<2>,
    pub cells: [usize; 2],
}

impl Checkpoint<'_> {
    pub fn write(&self, temperature: &Array2<f64>, step: u64, time: f64) -> Result<()> {
        let mut state = self.grid.comm().create_npz(self.path)?;
        state.write_blocks("temperature", self.grid, self.cells, Halo::new(1), temperature)?;
        state.write_value("step", &step)?;
        state.write_value("time", &time)?;
        state.commit()
    }

    /// Returns the step and the time.
    pub fn read(&self, temperature: &mut Array2<f64>) -> Result<(u64, f64)> {
        if self.grid.comm().npy_shape(self.path).is_ok() {
            return self.read_cells(temperature);
        }
        let state = self.grid.comm().open_npz(self.path)?;
        state.read_blocks("temperature", self.grid, self.cells, Halo::new(1), temperature)?;
        Ok((state.read_value("step")?, state.read_value("time")?))
    }

    /// A checkpoint may also be an `.npy` file in which every cell has the clock.
    fn read_cells(&self, temperature: &mut Array2<f64>) -> Result<(u64, f64)> {
        #[derive(Clone, Copy, Default, Datatype)]
        #[repr(C)]
        struct Cell {
            temperature: f64,
            time: f64,
            step: u64,
        }

        let mut state = Array2::<Cell>::default(temperature.dim());
        self.grid.read_npy(self.path, self.cells, Halo::new(1), &mut state)?;
        *temperature = state.map(|cell| cell.temperature);
        // Even an edited file must give all ranks the same clock.
        let mut first = state[[1, 1]];
        self.grid.comm().broadcast(0, &mut first)?;
        Ok((first.step, first.time))
    }
}
