//! Sizes and times as people type and read them.

const SIZES: &[(&[&str], f64)] = &[
    (&["", "b", "byte", "bytes"], 1.0),
    (&["k", "ki", "kib"], 1024.0),
    (&["m", "mi", "mib"], 1_048_576.0),
    (&["g", "gi", "gib"], 1_073_741_824.0),
    (&["kb"], 1e3),
    (&["mb"], 1e6),
    (&["gb"], 1e9),
];

const TIMES: &[(&[&str], f64)] = &[
    (&["ns"], 1e-9),
    (&["us", "µs", "μs"], 1e-6),
    (&["ms", "msec"], 1e-3),
    (&["", "s", "sec", "second", "seconds"], 1.0),
    (&["m", "min", "minute", "minutes"], 60.0),
    (&["h", "hour", "hours"], 3600.0),
];

pub fn read_bytes(text: &str) -> Result<usize, String> {
    let bytes = quantity(text, SIZES).map(|bytes| bytes.ceil() as usize);
    bytes.ok_or(format!("--bytes {text:?} is not understood: give a size such as 320 or 4MiB"))
}

pub fn read_seconds(text: &str) -> Result<f64, String> {
    quantity(text, TIMES)
        .ok_or(format!("--compute {text:?} is not understood: give a time such as 0.5 or 20ms"))
}

fn quantity(text: &str, units: &[(&[&str], f64)]) -> Option<f64> {
    let text = text.to_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let (_, scale) = units.iter().find(|(names, _)| names.contains(&&text[number.len()..]))?;
    let value = number.trim().parse::<f64>().ok()? * scale;
    (0.0..1e18).contains(&value).then_some(value)
}

pub fn size(bytes: usize) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..1_048_576 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.1} MiB", bytes as f64 / 1_048_576.0),
    }
}

pub fn time(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.2} µs", seconds * 1e6),
        1e-3..1.0 => format!("{:.2} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}
