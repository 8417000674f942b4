//! The example `heat` against a serial solver that shares no code with it.

#[path = "support/launch.rs"]
mod launch;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use rankwise::__private::testing::Outcome;

use crate::launch::Launch;

/// Of the printed text and the pixels.
const CHECKSUM: u64 = 0x9a16_031a_9198_4c51;

const ROWS: usize = 23;
const COLUMNS: usize = 32;
/// The first two heaters mirror each other, so cells on different ranks tie for the time step.
const HEATERS: [[f64; 4]; 3] =
    [[0.375, 0.25, 0.125, 300.0], [0.375, 0.75, 0.125, 300.0], [0.0625, 0.0, 0.125, 100.0]];

/// As an editor on Windows saves it.
fn config() -> String {
    let mut text = format!(
        "\u{feff}cells = [{ROWS}, {COLUMNS}]\nperiodic = [false, true]\nend_time = 0.02\n\
         conductivity = 1\nslope = 0.75\nmax_change = 0.03125\nreport_every = 10\n"
    );
    for [y, x, radius, power] in HEATERS {
        writeln!(text, "[[heaters]]\ncentre = [{y}, {x}]\nradius = {radius}\npower = {power}")
            .unwrap();
    }
    text.replace('\n', "\r\n")
}

/// The correctly rounded sum, but for what lies below 2⁻¹⁰⁰ in each term.
fn sum(terms: &[f64]) -> f64 {
    let scale = (1_u128 << 100) as f64;
    terms.iter().map(|term| (term * scale) as i128).sum::<i128>() as f64 / scale
}

/// The text and the pixels.
fn serial() -> (String, Vec<u8>) {
    let (end, slope, conductance) = (0.02, 0.75, (COLUMNS * COLUMNS) as f64);
    let (mut u, mut text) = (vec![0.0_f64; ROWS * COLUMNS], String::new());
    let (mut step, mut time) = (0, 0.0);
    while time < end {
        let (mut rates, mut pace, mut reason) = (Vec::new(), 0.0, String::new());
        for (cell, &here) in u.iter().enumerate() {
            let (row, column) = (cell / COLUMNS, cell % COLUMNS);
            let flow = |row: usize, column: usize| {
                let other = if row < ROWS { u[row * COLUMNS + column % COLUMNS] } else { 0.0 };
                (1.0 + slope * 0.5 * (here + other)) * (other - here)
            };
            let mut source = 0.0;
            for [y, x, radius, power] in HEATERS {
                let dy = ((row as f64 + 0.5) / COLUMNS as f64 - y) / radius;
                let dx = ((column as f64 + 0.5) / COLUMNS as f64 - x) / radius;
                source += power * (1.0 - (dy * dy + dx * dx)).max(0.0);
            }
            let down = flow(row.wrapping_sub(1), column) + flow(row + 1, column);
            let across = flow(row, column + COLUMNS - 1) + flow(row, column + 1);
            let rate = conductance * (down + across) + source;
            let stability = 5.0 * conductance * (1.0 + slope * here);
            for (needed, cause) in [(stability, "stability"), (rate.abs() * 32.0, "max_change")] {
                if needed > pace {
                    (pace, reason) = (needed, format!("{cause} at [{row}, {column}]"));
                }
            }
            rates.push(rate);
        }
        let mut dt = 1.0 / pace;
        if time + dt >= end {
            (dt, time, reason) = (end - time, end, "end_time".into());
        } else {
            time += dt;
        }
        u.iter_mut().zip(rates).for_each(|(cell, rate)| *cell += dt * rate);
        step += 1;
        if step == 1 || step % 10 == 0 || time == end {
            let heat = sum(&u);
            writeln!(text, "step {step:>6}  time {time:.6e}  heat {heat:<22e}  dt {dt:.4e}, limited by {reason}").unwrap();
        }
    }
    let hottest = u.iter().copied().fold(0.0, f64::max);
    writeln!(text, "hottest {hottest:e}").unwrap();
    let levels = u.iter().map(|cell| (cell / hottest * 765.0) as i32);
    (
        text,
        levels
            .flat_map(|level| [0, 255, 510].map(|from| (level - from).clamp(0, 255) as u8))
            .collect(),
    )
}

/// FNV-1a.
fn checksum(text: &str, pixels: &[u8]) -> u64 {
    let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    text.as_bytes().iter().chain(pixels).fold(0xcbf2_9ce4_8422_2325, mix)
}

/// Runs the example on `config`, and returns the path of its picture too.
fn heat(name: &str, ranks: usize, config: &str, more: &[&str]) -> (Outcome, PathBuf) {
    let program = env::current_exe().unwrap().parent().unwrap().with_file_name("examples/heat");
    assert!(program.exists(), "{program:?} is missing: build it with `cargo build --examples`");
    let toml = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("heat {name}.toml"));
    let png = toml.with_extension("png");
    fs::write(&toml, config).unwrap();
    fs::write(&png, "").unwrap();
    let flags = ["--config", toml.to_str().unwrap(), "--png", png.to_str().unwrap()];
    let outcome = Launch::program(program, ranks).args(flags).args(more).output();
    assert!(!outcome.timed_out, "{outcome:?}");
    (outcome, png)
}

#[test]
fn the_same_bits_on_any_number_of_ranks() {
    let (text, pixels) = serial();
    for cause in ["max_change", "stability", "end_time"] {
        assert!(text.contains(cause), "no step is limited by {cause}:\n{text}");
    }
    let mut first = None;
    for ranks in 1..=6 {
        let (outcome, png) = heat("bits", ranks, &config(), &[]);
        assert!(outcome.status.success(), "{outcome:?}");
        assert_eq!(outcome.stdout, text, "on {ranks} ranks");
        let file = fs::read(png).unwrap();
        let mut drawn = vec![0; pixels.len()];
        let mut reader = png::Decoder::new(io::Cursor::new(&file)).read_info().unwrap();
        assert_eq!(reader.next_frame(&mut drawn).unwrap().width as usize, COLUMNS);
        assert!(drawn == pixels, "the picture differs on {ranks} ranks");
        assert!(*first.get_or_insert(file.clone()) == file, "the file differs on {ranks} ranks");
    }
    assert_eq!(checksum(&text, &pixels), CHECKSUM);
}

#[cfg(feature = "npy")]
#[test]
fn a_run_that_stops_on_four_ranks_goes_on_on_three() {
    let path = |name: &str| format!("{}/heat {name}.npz", env!("CARGO_TARGET_TMPDIR"));
    let [stopped, resumed, whole] = ["stopped", "resumed", "whole"].map(path);
    let run = |ranks, config: &str, flags: &[&str]| {
        let (outcome, png) = heat("restart", ranks, config, flags);
        assert!(outcome.status.success(), "{outcome:?}");
        (outcome.stdout, fs::read(png).unwrap())
    };
    run(4, &config().replace("end_time = 0.02", "end_time = 0.007"), &["--checkpoint", &stopped]);
    let (rest, picture) = run(3, &config(), &["--restart", &stopped, "--checkpoint", &resumed]);
    let (text, expected) = run(2, &config(), &["--checkpoint", &whole]);
    assert!(text == serial().0 && text.ends_with(&rest), "{rest}");
    assert!((3..text.lines().count() - 3).contains(&rest.lines().count()), "{rest}");
    assert!(picture == expected && fs::read(resumed).unwrap() == fs::read(whole).unwrap());

    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/npy/fixtures/heat.npy");
    assert!(run(3, &config(), &["--restart", stored]) == (rest, picture));

    let (outcome, _) = heat("restart", 2, "cells = [8, 8]", &["--restart", &stopped]);
    assert!(outcome.stderr.contains("has the shape [23, 32], not [8, 8]"), "{outcome:?}");
}

#[test]
fn bad_input_is_explained() {
    let cases: [(&str, &[&str], &[&str]); 7] = [
        ("End_Time = 1", &[], &["heat bad.toml", "unknown field `End_Time`", "`end_time`"]),
        ("\nend_time = \"1 s\"", &[], &["line 2", "\"1 s\""]),
        ("max_change = nan", &[], &["max_change is NaN"]),
        ("cells = [0, 8]", &[], &["cells is [0, 8]"]),
        ("cells = [1, 8]", &[], &["wider than the block of rank 1"]),
        ("cells = [8, 8]\nconductivity = 1e300", &[], &["too short", "stability at [0, 0]"]),
        ("", &["--fast"], &["\"--fast\" is not understood"]),
    ];
    for (config, more, parts) in cases {
        let (outcome, _) = heat("bad", 2, config, more);
        assert!(!outcome.status.success(), "{config:?} was accepted");
        for part in parts {
            assert!(outcome.stderr.contains(part), "{part:?} is not in: {}", outcome.stderr);
        }
    }
}
