//! Heats a plate whose conductivity rises with its temperature, and draws the result.
//!
//! `mpirun -n 4 heat --config examples/heat/plate.toml --png heat.png`
//!
//! The figures and the picture have the same bits on any number of ranks. That holds too if a run with
//! `--checkpoint state.npz` is killed or reaches its `end_time`, and one with `--restart state.npz` goes on.
//! Those two need the feature `npy`.

use std::error::Error;
use std::path::PathBuf;

use ndarray::Axis;
use rankwise::{Comm, Distribution, Halo, op};

#[cfg(feature = "npy")]
mod checkpoint;
mod config;
#[path = "../picture/mod.rs"]
mod picture;
mod plate;

#[cfg(feature = "npy")]
use checkpoint::Checkpoint;
use config::Config;
use plate::{Limit, Plate};

const USAGE: &str =
    "usage: heat [--config FILE.toml] [--png heat.png] [--checkpoint FILE] [--restart FILE]";

/// The config, and the files for the picture, the checkpoints and the restart.
type Setup = (Config, PathBuf, [Option<PathBuf>; 2]);

fn setup() -> Result<Setup, Box<dyn Error>> {
    let mut flags = pico_args::Arguments::from_env();
    let mut path = |flag| {
        flags.opt_value_from_str::<_, PathBuf>(flag).map_err(|why| format!("{why}; {USAGE}"))
    };
    let (config, png) = (path("--config")?, path("--png")?.unwrap_or("heat.png".into()));
    let states = [path("--checkpoint")?, path("--restart")?];
    if !cfg!(feature = "npy") && states != [None, None] {
        return Err("--checkpoint and --restart need a build with the feature npy".into());
    }
    if let Some(unknown) = flags.finish().first() {
        return Err(format!("{unknown:?} is not understood; {USAGE}").into());
    }
    let config = config.map_or(Ok(Config::default()), |path| Config::read(&path))?;
    picture::check_writable(&png)?;
    Ok((config, png, states))
}

fn simulate(world: &Comm) -> Result<(), Box<dyn Error>> {
    let is_root = world.rank() == 0;
    let mut setup = world.agree(if is_root { setup() } else { Ok(Setup::default()) })?;
    world.broadcast_object(0, &mut setup)?;
    #[cfg_attr(not(feature = "npy"), allow(unused_variables))]
    let (config, png, [checkpoint, restart]) = setup;

    let grid = world.balanced_grid()?;
    let mut plate = Plate::new(&config, grid.block(config.cells));
    let mut halo = grid.halo(&plate.temperature, Halo::new(1).periodic(config.periodic))?;

    let (mut step, mut time) = (0_u64, 0.0);
    #[cfg(feature = "npy")]
    if let Some(path) = &restart {
        (step, time) =
            Checkpoint { path, grid: &grid, cells: config.cells }.read(&mut plate.temperature)?;
    }
    while time < config.end_time {
        halo.start(&plate.temperature)?;
        let inner = plate.inner_rates();
        halo.finish(&mut plate.temperature)?;
        let own = inner.tighter(plate.rim_rates());
        let limit = world.all_reduce_value(own, op::min_by_key(Limit::key))?;

        let (dt, reached, reason) = limit.step(time, config.end_time)?;
        // The last step is cut short, so a longer run must go on from the state before it.
        #[cfg(feature = "npy")]
        if let Some(path) = &checkpoint
            && (step % config.report_every == 0 || reached == config.end_time)
        {
            Checkpoint { path, grid: &grid, cells: config.cells }.write(
                &plate.temperature,
                step,
                time,
            )?;
        }
        plate.advance(dt);
        (step, time) = (step + 1, reached);

        if step == 1 || step % config.report_every == 0 || time == config.end_time {
            let heat = world.exact_sum(&plate.block())?;
            if is_root {
                println!(
                    "step {step:>6}  time {time:.6e}  heat {heat:<22e}  dt {dt:.4e}, limited by {reason}"
                );
            }
        }
    }

    // Join the blocks of each row of ranks, and then the strips.
    let Some(strip) = grid.row().gather_axis(0, Axis(1), Distribution::block, &plate.block())?
    else {
        return Ok(());
    };
    if let Some(whole) = grid.column().gather_axis(0, Axis(0), Distribution::block, &strip)? {
        let hottest = whole.fold(0.0, |most: f64, &cell| most.max(cell));
        println!("hottest {hottest:e}");
        picture::write(&png, whole.iter(), whole.dim().into())?;
    }
    Ok(())
}

fn main() {
    rankwise::run(simulate);
}
