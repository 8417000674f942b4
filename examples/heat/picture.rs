//! Draws temperatures from black through red and yellow to white.

use std::fs::{self, File};
use std::path::Path;

use ndarray::Array2;

/// Finds a bad path before the run, and leaves an existing picture as it is.
pub fn check_writable(path: &Path) -> Result<(), String> {
    let file = File::options().append(true).create(true).open(path);
    file.map(drop).map_err(|why| format!("cannot write {}: {why}", path.display()))
}

pub fn write(path: &Path, temperature: &Array2<f64>, hottest: f64) -> Result<(), String> {
    let save = || Ok(fs::write(path, encode(temperature, hottest)?)?);
    save().map_err(|why: png::EncodingError| format!("cannot write {}: {why}", path.display()))
}

fn encode(temperature: &Array2<f64>, hottest: f64) -> Result<Vec<u8>, png::EncodingError> {
    // The cast saturates, and makes a cold plate's 0 / 0 black.
    let colour = |cell: &f64| [0.0, 255.0, 510.0].map(|from| (cell / hottest * 765.0 - from) as u8);
    let pixels: Vec<u8> = temperature.iter().flat_map(colour).collect();
    let (mut bytes, (rows, columns)) = (Vec::new(), temperature.dim());
    let mut encoder = png::Encoder::new(&mut bytes, columns as u32, rows as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish()?;
    Ok(bytes)
}
