//! Measures rankwise against the direct C calls. docs/performance.md has the method.
//!
//! Started by cargo, it launches itself several times and prints the medians.

mod baseline;
mod bench;
mod hosts;
mod jobs;
mod report;
mod sizes;
mod traffic;

use std::process::{Command, ExitCode, Stdio};

use baseline::Baseline;
use bench::Bench;
use rankwise::Settings;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "usage: ci/bench MPI [--group jobs|node-off|sizes|sizes-node-off|limits|traffic|hosts] [--only TEXT] \
    [--launches 7] [--ranks 2] [--launcher 'COMMAND...'] [--chart FILE.svg]";
const GROUPS: [&str; 7] =
    ["jobs", "node-off", "sizes", "sizes-node-off", "limits", "traffic", "hosts"];

fn main() -> ExitCode {
    drive().map_or_else(
        |error| {
            eprintln!("{error}\n{USAGE}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn drive() -> Outcome {
    let mut arguments = pico_args::Arguments::from_env();
    let mut text = |flag, default: &str| {
        arguments.opt_value_from_str(flag).map(|value| value.unwrap_or(default.to_owned()))
    };
    let (group, filter) = (text("--group", "jobs")?.trim().to_lowercase(), text("--only", "")?);
    let (launches, ranks) =
        (text("--launches", "7")?.parse::<usize>()?, text("--ranks", "2")?.parse::<usize>()?);
    let (launcher, chart) = (
        text("--launcher", &std::env::var("MPIEXEC").unwrap_or("mpiexec".into()))?,
        text("--chart", "")?,
    );
    if arguments.contains("--rank") {
        rankwise::run(|world| measure(world, &group, &filter));
        return Ok(());
    }
    arguments.contains("--bench");
    if !arguments.finish().is_empty()
        || !GROUPS.contains(&group.as_str())
        || ranks == 0
        || ranks % 2 == 1
    {
        return Err("a flag or the group is unknown, or the ranks are not an even number".into());
    }

    Baseline::build()?;
    let mut report = report::Report::default();
    for _ in 0..launches {
        let mut command = Command::new("timeout");
        command
            .args(["-k", "5", "900"])
            .args(launcher.split_whitespace())
            .args(["-n", &ranks.to_string()]);
        command.arg(std::env::current_exe()?).args(["--rank", "--group", &group]);
        // Some launchers drop empty arguments, or split those with spaces.
        command.args((!filter.is_empty()).then(|| format!("--only={}", filter.replace(' ', "~"))));
        let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output()?;
        if !output.status.success() {
            return Err(format!("{launcher} ended with {}", output.status).into());
        }
        report.add(&String::from_utf8_lossy(&output.stdout));
    }
    let library = rankwise::__private::testing::library();
    println!(
        "{group}: {library}, {ranks} ranks, medians of {launches} launches\n\n{}",
        report.table()
    );
    if !chart.is_empty() {
        std::fs::write(
            chart,
            report.chart(&format!("Speed against the C call: {library}, {ranks} ranks")),
        )?;
    }
    Ok(())
}

fn measure(world: &rankwise::Comm, group: &str, filter: &str) -> Outcome {
    let baseline = &Baseline::load()?;
    let bench = &Bench { world, baseline, filter: &filter.replace('~', " ") };
    baseline.case("set_up", 0)(&mut [], &mut [], 1);
    match group {
        "jobs" => jobs::jobs(bench, world)?,
        "node-off" => jobs::jobs(bench, &world.with_settings(Settings::new().node(false))?)?,
        "sizes" => sizes::sizes(bench, world)?,
        "sizes-node-off" => {
            sizes::sizes(bench, &world.with_settings(Settings::new().node(false))?)?
        }
        "limits" => jobs::limits(bench)?,
        "traffic" => traffic::traffic(bench)?,
        _ => hosts::hosts(bench)?,
    }
    baseline.case("tear_down", 0)(&mut [], &mut [], 1);
    Ok(())
}
