//! The numerics on one block of the plate. Nothing here communicates.
//!
//! A cell's new value depends only on its neighbours and the time step, and only on operations that
//! IEEE 754 defines exactly. So it does not matter how the plate is cut.

use std::fmt;
use std::ops::Range;

use ndarray::{Array2, ArrayView2, s};
use rankwise::Datatype;

use super::config::{Config, Heater};

/// What keeps a time step from being longer.
#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(u32)]
pub enum Cause {
    Stability,
    Change,
    End,
}

/// A cause, and the cell that has it.
#[derive(Clone, Copy, Debug, Datatype)]
#[repr(C)]
pub struct Reason {
    pub cause: Cause,
    pub cell: [u32; 2],
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause {
            Cause::Stability => write!(f, "stability at {:?}", self.cell),
            Cause::Change => write!(f, "max_change at {:?}", self.cell),
            Cause::End => write!(f, "end_time"),
        }
    }
}

/// The longest step that some cells allow.
#[derive(Clone, Copy, Debug, Datatype)]
#[repr(C)]
pub struct Limit {
    /// Steps per unit of time, which spares a division in every cell.
    pub pace: f64,
    pub reason: Reason,
}

impl Limit {
    const NONE: Self =
        Self { pace: 0.0, reason: Reason { cause: Cause::End, cell: [u32::MAX; 2] } };

    /// Smallest for the shortest step. The cell breaks ties, since the rank that has it varies.
    pub fn key(&self) -> (f64, [u32; 2]) {
        (-self.pace, self.reason.cell)
    }

    pub fn tighter(self, other: Self) -> Self {
        if other.key() < self.key() || other.pace.is_nan() { other } else { self }
    }

    /// The step from `time`, the time that it reaches, and the reason for its length.
    pub fn step(self, time: f64, end: f64) -> Result<(f64, f64, Reason), String> {
        let (dt, reason) = (1.0 / self.pace, self.reason);
        if time + dt >= end {
            Ok((end - time, end, Self::NONE.reason))
        } else if end - dt < end {
            Ok((dt, time + dt, reason))
        } else {
            Err(format!(
                "at time {time:e} the step is {dt:e}, too short to reach {end:e}: limited by {reason}"
            ))
        }
    }
}

pub struct Plate {
    /// The block, with one more cell at both ends of each axis.
    pub temperature: Array2<f64>,
    source: Array2<f64>,
    rate: Array2<f64>,
    origin: [usize; 2],
    /// The conductivity at 0, over the area of a cell.
    conductance: f64,
    slope: f64,
    per_change: f64,
}

impl Plate {
    /// The given rows and columns of a cold plate.
    pub fn new(config: &Config, [rows, columns]: [Range<usize>; 2]) -> Self {
        let (shape, width) = ((rows.len(), columns.len()), config.cells[1] as f64);
        let source = Array2::from_shape_fn(shape, |(row, column)| {
            let [y, x] =
                [rows.start + row, columns.start + column].map(|at| (at as f64 + 0.5) / width);
            config.heaters.iter().fold(0.0, |sum, Heater { centre, radius, power }| {
                let (dy, dx) = ((y - centre[0]) / radius, (x - centre[1]) / radius);
                sum + power * (1.0 - (dy * dy + dx * dx)).max(0.0)
            })
        });
        Self {
            temperature: Array2::zeros((shape.0 + 2, shape.1 + 2)),
            source,
            rate: Array2::zeros(shape),
            origin: [rows.start, columns.start],
            conductance: config.conductivity * width * width,
            slope: config.slope,
            per_change: 1.0 / config.max_change,
        }
    }

    /// The temperatures without the halo.
    pub fn block(&self) -> ArrayView2<'_, f64> {
        let (rows, columns) = self.rate.dim();
        self.temperature.slice(s![1..=rows, 1..=columns])
    }

    /// Finds the rates of the cells that do not touch the halo.
    pub fn inner_rates(&mut self) -> Limit {
        let (rows, columns) = self.rate.dim();
        self.rates(1..rows - 1, 1..columns - 1)
    }

    /// Finds the rates of the cells that touch the halo.
    pub fn rim_rates(&mut self) -> Limit {
        let (rows, columns) = self.rate.dim();
        self.rates(0..1, 0..columns)
            .tighter(self.rates(rows - 1..rows, 0..columns))
            .tighter(self.rates(1..rows - 1, 0..1))
            .tighter(self.rates(1..rows - 1, columns - 1..columns))
    }

    pub fn advance(&mut self, dt: f64) {
        let (rows, columns) = self.rate.dim();
        self.temperature.slice_mut(s![1..=rows, 1..=columns]).scaled_add(dt, &self.rate);
    }

    fn rates(&mut self, rows: Range<usize>, columns: Range<usize>) -> Limit {
        let Self { conductance, slope, per_change, origin, .. } = *self;
        let (width, len, mut limit) = (self.rate.ncols(), columns.len(), Limit::NONE);
        let temperature = self.temperature.as_slice().expect("the standard layout");
        let source = self.source.as_slice().expect("the standard layout");
        let rate = self.rate.as_slice_mut().expect("the standard layout");
        for row in rows {
            let line = |down: usize, right: usize| {
                &temperature[(row + down) * (width + 2) + columns.start + right..][..len]
            };
            let (here, north, south, west, east) =
                (line(1, 1), line(0, 1), line(2, 1), line(1, 0), line(1, 2));
            let first = row * width + columns.start;
            let (source, rate) = (&source[first..][..len], &mut rate[first..][..len]);
            for i in 0..len {
                let flow = |other: f64| (1.0 + slope * 0.5 * (here[i] + other)) * (other - here[i]);
                let inflow = (flow(north[i]) + flow(south[i])) + (flow(west[i]) + flow(east[i]));
                rate[i] = conductance * inflow + source[i];
            }
            for i in 0..len {
                // The scheme is stable from a factor of 4 on.
                let stability = 5.0 * conductance * (1.0 + slope * here[i]);
                let change = rate[i].abs() * per_change;
                if stability < limit.pace && change < limit.pace {
                    continue;
                }
                let (pace, cause) = if stability >= change {
                    (stability, Cause::Stability)
                } else {
                    (change, Cause::Change)
                };
                let cell = [origin[0] + row, origin[1] + columns.start + i].map(|at| at as u32);
                limit = limit.tighter(Limit { pace, reason: Reason { cause, cell } });
            }
        }
        limit
    }
}
