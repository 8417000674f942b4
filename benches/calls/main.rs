//! Measures rankwise against the direct C calls. docs/performance.md has the method.
//!
//! Started by cargo, it launches itself several times and prints the medians.

mod baseline;
mod bench;
mod borrowed;
mod files;
mod hosts;
mod jobs;
mod messages;
mod one_sided;
mod patterns;
mod plans;
mod report;
mod sizes;
mod traffic;

use std::process::{Command, ExitCode, Stdio};

use baseline::Baseline;
use bench::Bench;
use rankwise::Settings;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "usage: ci/bench MPI [--group GROUP,...] [--only 'TEXT|...'] [--launches 7] [--ranks 2] \
    [--launcher 'COMMAND...'] [--tuned 'NAME=VALUE ...']... [--chart FILE.svg]";
const GROUPS: [&str; 14] = [
    "jobs",
    "plans",
    "node-off",
    "sizes",
    "sizes-node-off",
    "limits",
    "traffic",
    "messages",
    "borrowed",
    "patterns",
    "files",
    "one-sided",
    "tasks",
    "hosts",
];

fn main() -> ExitCode {
    drive().map_or_else(
        |error| {
            eprintln!("{error}\n{USAGE}\nThe groups are {}.", GROUPS.join(", "));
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
    let (group, filter) =
        (text("--group", "jobs")?.replace(' ', "").to_lowercase(), text("--only", "")?);
    let (launches, ranks) =
        (text("--launches", "7")?.parse::<usize>()?, text("--ranks", "2")?.parse::<usize>()?);
    let (launcher, chart) = (
        text("--launcher", &std::env::var("MPIEXEC").unwrap_or("mpiexec".into()))?,
        text("--chart", "")?,
    );
    let tunings: Vec<String> = arguments.values_from_str("--tuned")?;
    if arguments.contains("--rank") {
        rankwise::run(|world| measure(world, &group, &filter));
        return Ok(());
    }
    arguments.contains("--bench");
    if !arguments.finish().is_empty()
        || !group.split(',').all(|group| GROUPS.contains(&group))
        || ranks == 0
        || ranks % 2 == 1
    {
        return Err("a flag or the group is unknown, or the ranks are not an even number".into());
    }

    Baseline::build()?;
    // The first report is for the library's defaults.
    let tunings = Vec::from_iter([""].into_iter().chain(tunings.iter().map(String::as_str)));
    let mut reports = Vec::from_iter(tunings.iter().map(|_| report::Report::default()));
    for at in (0..launches).flat_map(|_| 0..tunings.len()) {
        let mut command = Command::new("timeout");
        for setting in tunings[at].split_whitespace() {
            let (name, value) = setting.split_once('=').ok_or("--tuned takes NAME=VALUE")?;
            command.env(name, value);
        }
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
        reports[at].add(&String::from_utf8_lossy(&output.stdout));
    }
    let library = rankwise::__private::testing::library();
    let (report, tuned) = reports.split_first().expect("one for the defaults");
    println!(
        "{group}: {library} on {}, {ranks} ranks, medians of {launches} launches\n\n{}",
        report.processor,
        report.table(tuned)
    );
    if !chart.is_empty() {
        std::fs::write(chart, report.chart(&format!("Speed against C: {library}, {ranks} ranks")))?;
    }
    Ok(())
}

fn measure(world: &rankwise::Comm, groups: &str, filter: &str) -> Outcome {
    let baseline = &Baseline::load()?;
    let bench = &Bench { world, baseline, filter: &filter.replace('~', " ") };
    baseline.case("set_up", 0)(&mut [], &mut [], 1);
    if world.rank() == 0 {
        println!("processor\t{}", processor());
    }
    for group in groups.split(',') {
        match group {
            "jobs" => jobs::jobs(bench, world)?,
            "plans" => plans::plans(bench)?,
            "node-off" => jobs::jobs(bench, &world.with_settings(Settings::new().node(false))?)?,
            "sizes" => sizes::sizes(bench, world)?,
            "sizes-node-off" => {
                sizes::sizes(bench, &world.with_settings(Settings::new().node(false))?)?
            }
            "limits" => jobs::limits(bench)?,
            "traffic" => traffic::traffic(bench)?,
            "messages" => messages::messages(bench)?,
            "borrowed" => borrowed::borrowed(bench)?,
            "patterns" => patterns::patterns(bench)?,
            "files" => files::files(bench)?,
            "one-sided" => one_sided::one_sided(bench)?,
            "tasks" => one_sided::tasks(bench)?,
            _ => hosts::hosts(bench)?,
        }
    }
    baseline.case("tear_down", 0)(&mut [], &mut [], 1);
    Ok(())
}

/// Virtual machines hide most of the name, so this adds the numbers.
fn processor() -> String {
    let text = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let pairs = text.lines().filter_map(|line| line.split_once(':'));
    let [name, family, model] = ["model name", "cpu family", "model"]
        .map(|key| pairs.clone().find(|it| it.0.trim() == key).map_or("unknown", |it| it.1.trim()));
    format!("{name} (family {family}, model {model})")
}
