//! The settings of a run. `plate.toml` shows all keys with their defaults.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

const MOST_CELLS: usize = 16_384;

/// Lengths are in widths of the plate, whose cells are square.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Rows and columns.
    pub cells: [usize; 2],
    /// Whether each axis wraps around. The edges of the others are held at 0.
    pub periodic: [bool; 2],
    pub end_time: f64,
    /// At the temperature T the plate conducts with `conductivity * (1 + slope * T)`.
    pub conductivity: f64,
    pub slope: f64,
    /// The most that a cell's temperature may change in one step.
    pub max_change: f64,
    pub report_every: u64,
    pub heaters: Vec<Heater>,
}

/// A disc that is heated, most at its centre.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Heater {
    /// From the top and from the left.
    pub centre: [f64; 2],
    pub radius: f64,
    pub power: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            cells: [120, 180],
            periodic: [false, true],
            end_time: 0.004,
            conductivity: 1.0,
            slope: 0.5,
            max_change: 0.004,
            report_every: 200,
            heaters: vec![
                Heater { centre: [0.22, 0.42], radius: 0.12, power: 900.0 },
                Heater { centre: [0.47, 0.9], radius: 0.08, power: 1400.0 },
            ],
        }
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, String> {
        let text = fs::read_to_string(path).map_err(|why| why.to_string());
        text.and_then(|text| Self::parse(&text)).map_err(|why| format!("{}: {why}", path.display()))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let config: Self = toml::from_str(text).map_err(|why| why.to_string())?;
        let Self { cells, report_every, .. } = config;
        if !cells.iter().all(|len| (1..=MOST_CELLS).contains(len)) {
            return Err(format!("cells is {cells:?}, but each must be from 1 to {MOST_CELLS}"));
        }
        if report_every == 0 {
            return Err("report_every is 0, but must be at least 1".into());
        }
        positive("end_time", config.end_time)?;
        positive("conductivity", config.conductivity)?;
        positive("max_change", config.max_change)?;
        not_negative("slope", config.slope)?;
        for (number, Heater { centre, radius, power }) in (1..).zip(&config.heaters) {
            centre
                .iter()
                .try_for_each(|&at| not_negative(&format!("the centre of heater {number}"), at))?;
            positive(&format!("the radius of heater {number}"), *radius)?;
            not_negative(&format!("the power of heater {number}"), *power)?;
        }
        Ok(config)
    }
}

fn positive(key: &str, value: f64) -> Result<(), String> {
    let fine = value.is_finite() && value > 0.0;
    fine.then_some(()).ok_or_else(|| format!("{key} is {value}, but must be finite and above 0"))
}

fn not_negative(key: &str, value: f64) -> Result<(), String> {
    let fine = value.is_finite() && value >= 0.0;
    fine.then_some(()).ok_or_else(|| format!("{key} is {value}, but must be finite and at least 0"))
}
