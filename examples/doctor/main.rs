//! Says what a job runs on, whether its all-reduces are as fast as the network allows, and whether
//! more hosts would pay. Build it with `--release`, and launch it as you launch your program.
//!
//! `mpirun -n 4 doctor --bytes 4MiB --compute 500ms`. The flags describe one step of your program:
//! the bytes that it all-reduces, and the time that it computes when it runs on one host.

use rankwise::{Comm, Link, Result};

#[path = "../flags/mod.rs"]
mod flags;
mod measure;
mod model;
mod units;

use model::{Model, Wire};
use units::{size, time};

const MOST_HOSTS: usize = 1024;
/// A step that takes more seconds or more bytes than this is predicted, but not tried.
const MOST_TRIED: (f64, usize) = (5.0, 256 << 20);

/// Prints a line on rank 0.
macro_rules! say {
    ($world:expr, $($text:tt)*) => { if $world.rank() == 0 { println!($($text)*) } };
}

fn main() {
    rankwise::run(|world| {
        let defaults = [("--bytes", String::from("4MiB")), ("--compute", String::from("500ms"))];
        let [bytes, compute] = flags::read(defaults)?;
        let (bytes, compute) = (units::read_bytes(&bytes)?, units::read_seconds(&compute)?);

        let report = world.report();
        say!(world, "{report}\n");
        if cfg!(debug_assertions) {
            say!(world, "This is a debug build: use --release for times that mean something.\n");
        }

        let on =
            |host| Vec::from_iter((0..world.size()).filter(|&r| report.host_of(r) == Some(host)));
        let (first, second) = (on(0), on(1));
        let near = first.get(1).map(|&peer| wire(world, peer, "on one host")).transpose()?;
        let far = second.first().map(|&peer| wire(world, peer, "between hosts")).transpose()?;
        let Some(between_hosts) = far.or(near) else {
            say!(world, "One rank has nothing to measure: launch two or more with mpirun.");
            return Ok(());
        };
        all_reduces(world, between_hosts)?;

        let on_host = near.map(|wire| (first.len(), wire));
        let (ring, adding) = (report.link() == Link::Slow, measure::adding(world)?);
        Ok(predict(world, &Model { between_hosts, on_host, ring, adding, bytes, compute })?)
    });
}

fn wire(world: &Comm, peer: usize, place: &str) -> Result<Wire> {
    let wire = measure::wire(world, peer)?;
    let (latency, burst) = (time(wire.latency), size(wire.burst as usize));
    say!(
        world,
        "MPI {place}, rank 0 to {peer}: latency {latency}, bandwidth {:.0} Mbit/s, burst {burst}",
        wire.rate * 8e-6
    );
    Ok(wire)
}

fn all_reduces(world: &Comm, wire: Wire) -> Result<()> {
    let hosts = world.report().hosts();
    let (peers, kind) = if hosts > 1 { (hosts, "hosts") } else { (world.size(), "ranks") };
    say!(world, "\nAll-reduce of f64. The floor for h = {peers} {kind} is");
    say!(world, "2(h-1)/h × bytes / bandwidth + log2(h) × latency.");
    if hosts == 1 {
        say!(
            world,
            "On one host that is the floor of MPI's messages, which shared memory can beat."
        );
    }
    say!(world, "{:>10} {:>11} {:>11} {:>7}", "bytes", "time", "floor", "ratio");
    for bytes in [320, 32 << 10, 256 << 10, 4 << 20] {
        let floor = wire.floor(peers, bytes);
        let taken = measure::step(world, bytes, 0.0, floor)?;
        let ratio = taken / floor;
        say!(world, "{:>10} {:>11} {:>11} {ratio:>7.2}", size(bytes), time(taken), time(floor));
    }
    Ok(())
}

fn predict(world: &Comm, model: &Model) -> Result<()> {
    let (report, &Model { bytes, compute, .. }) = (world.report(), model);
    let mut counts: Vec<_> =
        (0..=MOST_HOSTS.ilog2()).map(|power| 1 << power).chain([report.hosts()]).collect();
    counts.sort_unstable();
    counts.dedup();

    let (computed, reduced) = (time(compute), size(bytes));
    say!(world, "\nA step of {computed} on one host, then an all-reduce of {reduced}.");
    say!(
        world,
        "The prediction is a model: compute divides evenly, and each host has a full link."
    );
    if report.hosts() == 1 {
        say!(world, "No network was measured: it takes hosts to be joined as these ranks are.");
    }
    say!(world, "Steps that are short enough are measured too, with sleep in place of compute.");
    say!(
        world,
        "{:>6} {:>11} {:>9} {:>11} {:>7}",
        "hosts",
        "predicted",
        "speed-up",
        "measured",
        "error"
    );
    for &hosts in &counts {
        let predicted = model.step(hosts);
        let mut beside = String::new();
        if hosts <= report.hosts() && predicted <= MOST_TRIED.0 && bytes <= MOST_TRIED.1 {
            let chosen = report.host_of(world.rank()) < Some(hosts);
            let share = compute / hosts as f64;
            let taken = measure::step_among(world, chosen, bytes, share, predicted)?;
            beside = format!(" {:>11} {:>+6.0}%", time(taken), 100.0 * (predicted / taken - 1.0));
        }
        let gain = if hosts == 1 { 1.0 } else { model.step(1) / predicted };
        say!(world, "{hosts:>6} {:>11} {gain:>9.2}{beside}", time(predicted));
    }

    let verdict = match model.enough(MOST_HOSTS) {
        Some(hosts) => format!("stop paying at {hosts}: twice as many gain under 10%"),
        None => format!("still pay at {MOST_HOSTS}"),
    };
    say!(world, "\nBy this model more hosts {verdict}.");
    Ok(())
}
