//! Draws values from black through red and yellow to white.

use std::fs::{self, File};
use std::path::Path;

/// Finds a bad path before the run, and leaves an existing picture as it is.
pub fn check_writable(path: &Path) -> Result<(), String> {
    let file = File::options().append(true).create(true).open(path);
    file.map(drop).map_err(|why| format!("cannot write {}: {why}", path.display()))
}

/// `cells` come row by row, and the largest is white.
pub fn write<'a>(
    path: &Path,
    cells: impl Iterator<Item = &'a f64> + Clone,
    shape: [usize; 2],
) -> Result<(), String> {
    let most = cells.clone().copied().fold(0.0, f64::max);
    // The cast saturates, and makes the 0 / 0 of an empty picture black.
    let colour = |cell: &f64| [0.0, 255.0, 510.0].map(|from| (cell / most * 765.0 - from) as u8);
    let save = || Ok(fs::write(path, encode(&Vec::from_iter(cells.flat_map(colour)), shape)?)?);
    save().map_err(|why: png::EncodingError| format!("cannot write {}: {why}", path.display()))
}

fn encode(pixels: &[u8], [rows, columns]: [usize; 2]) -> Result<Vec<u8>, png::EncodingError> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, columns as u32, rows as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels)?;
    writer.finish()?;
    Ok(bytes)
}
