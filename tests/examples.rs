//! Launches the examples as a user does, and reads what they print.

#[path = "support/launch.rs"]
mod launch;

use std::collections::HashMap;
use std::process::Command;
use std::sync::LazyLock;

use rankwise::__private::testing::library;
use serde_json::Value;

use crate::launch::Launch;

/// The executables by name. `cargo test --test examples` does not build them, so this does.
static EXAMPLES: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
    let features = [
        ("--no-default-features", !cfg!(feature = "link")),
        ("--features=ndarray", cfg!(feature = "ndarray")),
        ("--features=rsmpi", cfg!(feature = "rsmpi")),
        ("--features=bytemuck", cfg!(feature = "bytemuck")),
        ("--features=npy", cfg!(feature = "npy")),
        ("--features=serde", cfg!(feature = "serde")),
        ("--release", !cfg!(debug_assertions)),
    ];
    let build = Command::new(env!("CARGO"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["build", "--examples", "--message-format=json-render-diagnostics"])
        .args(features.iter().filter(|(_, on)| *on).map(|(flag, _)| flag))
        .output()
        .unwrap();
    assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    let executable = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some((message["target"]["name"].as_str()?.into(), message["executable"].as_str()?.into()))
    };
    String::from_utf8_lossy(&build.stdout).lines().filter_map(executable).collect()
});

fn launch(ranks: usize, command: &str) -> Launch {
    let mut words = command.split(' ');
    Launch::program(&EXAMPLES[words.next().unwrap()], ranks).args(words)
}

#[track_caller]
fn has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// The output of a job that must succeed, and print all of `parts`.
#[track_caller]
fn prints(launch: Launch, parts: &[&str]) -> String {
    let job = launch.output();
    assert!(job.status.success() && !job.timed_out, "{launch:?}\n{}{}", job.stdout, job.stderr);
    has(&job.stdout, parts);
    job.stdout
}

/// The numbers on the line that starts with `label`.
#[track_caller]
fn numbers(output: &str, label: &str) -> Vec<f64> {
    let line = output.lines().find_map(|line| line.strip_prefix(label)).expect(output);
    let words = line.split([' ', ',', '[', ']']).filter(|word| !word.is_empty());
    words.map(|word| word.parse().unwrap()).collect()
}

#[test]
fn the_five_jobs_take_their_flags() {
    let jobs = [
        ("long_sum --len 1_000", "summed 1000 elements over 3 ranks: total 1501500"),
        ("grid_sums --len=5 --steps 20 --rows 1", "20 steps of 5 elements on a 1 × 3 grid"),
        ("batched_sums --len 7", "3 arrays of 7 over 3 ranks: (rho, vx, hits) = (3.0, 3.0, 2)"),
        ("interleaved_gather --len 99", "gathered 99 elements on 3 ranks: total 0.990000"),
        ("min_time_step --cells 1", "dt = 1.5 with flag 0 over 3 ranks"),
    ];
    for (command, expected) in jobs {
        prints(launch(3, command), &[expected, "all right"]);
    }
}

#[test]
fn bad_flags_end_the_job_and_name_the_cause() {
    let jobs: [(_, &[_]); 7] = [
        ("long_sum --length 5", &["\"--length\" is not understood", "usage: [--len 1000000]"]),
        ("grid_sums --steps many", &["--steps", "'many'"]),
        ("nas_cg --class Q", &["'Q'", "S, W and A"]),
        ("sample_sort --distinct 0", &["--distinct must be at least 1"]),
        ("task_farm --tasks few", &["Error: reading --tasks", "Caused by", "'few'"]),
        ("doctor --bytes 4furlongs", &["--bytes \"4furlongs\" is not understood"]),
        ("doctor --compute -1s", &["--compute \"-1s\" is not understood"]),
    ];
    for (command, parts) in jobs {
        let job = launch(1, command).launcher([""; 0]).output();
        assert!(!job.status.success() && !job.timed_out, "{command}: {job:?}");
        has(&job.stderr, parts);
    }
}

#[test]
fn nas_cg_finds_the_published_zeta() {
    for (ranks, grid) in [(1, "1 × 1"), (3, "3 × 1"), (4, "2 × 2"), (6, "3 × 2")] {
        let output = prints(launch(ranks, "nas_cg --class s"), &[grid, "matches the published"]);
        let zeta = numbers(&output, "zeta = ")[0];
        assert!((zeta / 8.5971775078648 - 1.0).abs() < 1e-10, "{output}");
    }
}

#[test]
fn nas_ep_finds_the_published_sums() {
    for ranks in [2, 5] {
        let output = prints(launch(ranks, "nas_ep --class S"), &["matches the published"]);
        has(&output, &["bins = [6140517, 5865300, 1100361, 68546, 1648, 17, 0, 0, 0, 0]"]);
        let sums = numbers(&output, "sums = ");
        assert!((sums[0] / -3247.83465203474 - 1.0).abs() < 1e-8, "{output}");
        assert!((sums[1] / -6958.407078382297 - 1.0).abs() < 1e-8, "{output}");
    }
}

#[test]
fn nas_ft_finds_the_published_checksums() {
    for ranks in [1, 6] {
        let output = prints(launch(ranks, "nas_ft --class S"), &["matches the published 493.25"]);
        let first = numbers(&output, "checksum = ");
        assert!((first[0] / 554.6087004964 - 1.0).abs() < 1e-12, "{output}");
        assert_eq!(output.matches("checksum = ").count(), 6);
    }
}

#[test]
fn sparse_cg_finds_a_known_solution() {
    for (ranks, side) in [(1, 9), (4, 9), (3, 1)] {
        prints(launch(ranks, &format!("sparse_cg --side {side}")), &["all right"]);
    }
}

#[cfg(feature = "bytemuck")]
#[test]
fn particles_draw_the_same_picture_on_any_ranks() {
    let picture = |ranks| {
        let file = format!("{}/particles-{}.png", env!("CARGO_TARGET_TMPDIR"), std::process::id());
        let job = launch(ranks, "particles --count 2000 --steps 40").args(["--png", &file]);
        prints(job, &["step    40 of 40: 2000 particles", "conserved"]);
        let bytes = std::fs::read(&file).unwrap();
        std::fs::remove_file(file).unwrap();
        bytes
    };
    let alone = picture(1);
    assert!(alone.len() > 5000 && picture(3) == alone && picture(4) == alone);
}

#[cfg(feature = "npy")]
#[test]
fn molecular_dynamics_goes_on_on_other_ranks() {
    let file = format!("{}/atoms-{}.npz", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let run = |ranks, steps, flags: &[&str]| {
        let job = launch(
            ranks,
            &format!("molecular_dynamics --cells 3 --report-every 20 --steps {steps}"),
        );
        prints(job.args(flags), &["108 atoms, temperature"])
    };
    let last_figures = |output: &str| {
        let words = output.lines().last().unwrap().split([' ', ',']);
        Vec::from_iter(words.filter_map(|word| word.parse::<f64>().ok()))
    };
    let whole = run(1, 80, &[]);
    run(4, 30, &["--checkpoint", &file]);
    let rest = run(3, 80, &["--restart", &file]);
    std::fs::remove_file(file).unwrap();
    assert!(rest.starts_with("step     30 of 80") && whole.lines().count() == 5, "{rest}{whole}");
    let (ours, expected) = (last_figures(&rest), last_figures(&whole));
    assert!(
        ours.len() == 7 && ours.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2e-6),
        "{rest}{whole}"
    );
}

#[test]
fn sample_sort_balances_equal_keys_and_empty_ranks() {
    let cases = [(1, 50, 9), (4, 5000, 1), (5, 5000, 3), (3, 5000, u64::MAX), (4, 1, 2), (3, 0, 2)];
    for (ranks, len, distinct) in cases {
        let command = format!("sample_sort --len {len} --distinct {distinct}");
        let output = prints(launch(ranks, &command), &["all right"]);
        let (shares, total) = (numbers(&output, "shares = "), (len * ranks.div_ceil(2)) as f64);
        assert_eq!((shares.len(), shares.iter().sum()), (ranks, total));
        let most = (1.2 * total / ranks as f64).ceil();
        assert!(shares.iter().all(|&share| share <= most), "{output}");
    }
}

#[test]
fn task_farm_counts_each_prime_once() {
    for ranks in [1, 2, 4] {
        prints(launch(ranks, "task_farm --tasks 10"), &["168 primes below 1000 in 10 tasks"]);
    }
    prints(launch(4, "task_farm --tasks 2"), &["4 primes below 8"]);
}

#[test]
fn doctor_reports_measures_and_predicts() {
    let job = launch(2, "doctor --bytes 64kib").args(["--compute", " 2 MS"]);
    let output = prints(job, &[&library(), "ranks:     2", "container: process_vm_readv is"]);
    has(&output, &["rank 0 to 1: latency", "bandwidth", "floor", "4.0 MiB", "is a model"]);
    has(&output, &["A step of 2.00 ms on one host, then an all-reduce of 64.0 KiB"]);
    let rows = output.lines().skip_while(|line| !line.contains("predicted")).skip(1);
    let rows: Vec<_> = rows.take_while(|row| !row.is_empty()).map(str::trim).collect();
    let hosts = rows.iter().map(|row| row.split(' ').next().unwrap().parse::<usize>().unwrap());
    assert!(hosts.eq((0..=10).map(|power| 1 << power)), "{output}");
    assert!(rows[0].ends_with('%') && !rows[10].ends_with('%'), "{output}");
    assert!(output.lines().last().unwrap().contains("this model"), "{output}");
}

#[test]
fn doctor_shows_settings_and_does_not_try_a_huge_step() {
    let job = launch(2, "doctor --bytes 100GB --compute 1000h")
        .env("RANKWISE_NODE", "off")
        .env("RANKWISE_MAX_MESSAGE", "4kB");
    let output = prints(job, &["the node path is off: switched off", "capped at 4000 bytes"]);
    has(&output, &["RANKWISE_NODE=0 RANKWISE_MAX_MESSAGE=4000", "more hosts still pay at 1024"]);
    assert!(!output.contains('%'), "{output}");
    prints(launch(1, "doctor"), &["none is needed for one rank", "nothing to measure"]);
}
