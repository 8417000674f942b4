//! Melts a crystal of Lennard-Jones atoms in a periodic box. It needs the feature `npy`.
//!
//! `mpirun -n 8 molecular_dynamics --cells 10 --steps 1000 --checkpoint atoms.npz`
//!
//! `--restart atoms.npz` goes on from the last report up to the step `--steps`, on any number of ranks.
//! All communication is in `parallel.rs`, apart from the checkpoint here.

mod pairs;
mod parallel;
mod space;
mod system;

use std::error::Error;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use rankwise::{Comm, Result};

use parallel::Simulation;
use space::{REACH, Vector, square};
use system::{Atom, System};

const USAGE: &str = "usage: molecular_dynamics [--cells 6] [--steps 1000] [--report-every 100] \
                     [--checkpoint FILE] [--restart FILE]";

struct Flags {
    /// The cells of the crystal along each axis.
    cells: u8,
    steps: usize,
    report_every: NonZeroUsize,
    checkpoint: Option<PathBuf>,
    restart: Option<PathBuf>,
}

impl Flags {
    fn read() -> Result<Self, Box<dyn Error>> {
        let mut arguments = pico_args::Arguments::from_env();
        let flags = Self {
            cells: arguments.opt_value_from_str("--cells")?.unwrap_or(6),
            steps: arguments.opt_value_from_str("--steps")?.unwrap_or(1000),
            report_every: arguments
                .opt_value_from_str("--report-every")?
                .unwrap_or(100.try_into()?),
            checkpoint: arguments.opt_value_from_str("--checkpoint")?,
            restart: arguments.opt_value_from_str("--restart")?,
        };
        match arguments.finish().first() {
            Some(unknown) => Err(format!("{unknown:?} is not understood").into()),
            None => Ok(flags),
        }
    }
}

struct Start {
    sides: Vector,
    step: usize,
    atoms: Vec<Atom>,
}

fn crystal(world: &Comm, cells: [usize; 3]) -> Start {
    let ids = world.interleaved(4 * cells.iter().product::<usize>());
    Start {
        sides: system::sides(cells),
        step: 0,
        atoms: ids.map(|id| system::atom(cells, id)).collect(),
    }
}

fn save(world: &Comm, path: &Path, system: &System, step: usize) -> Result<()> {
    // communication begins
    let mut state = world.create_npz(path)?;
    state.write("atoms", &system.atoms)?;
    state.write_value("sides", &system.space.sides)?;
    state.write_value("step", &step)?;
    state.commit()
    // communication ends
}

fn load(world: &Comm, path: &Path) -> Result<Start> {
    // communication begins
    let state = world.open_npz(path)?;
    let (sides, step) = (state.read_value("sides")?, state.read_value("step")?);
    Ok(Start { sides, step, atoms: state.read("atoms")? })
    // communication ends
}

fn simulate(world: &Comm) -> Result<(), Box<dyn Error>> {
    let flags = world.agree(Flags::read().map_err(|why| format!("{why}; {USAGE}")))?;
    let start = match &flags.restart {
        Some(path) => load(world, path)?,
        None => crystal(world, [flags.cells.into(); 3]),
    };
    if !start.sides.iter().all(|&side| side >= REACH) {
        return Err(
            format!("the box of {:?} is too small: give --cells 2 or more", start.sides).into()
        );
    }
    let mut simulation = Simulation::new(world, start.sides, start.atoms)?;
    for step in start.step..=flags.steps.max(start.step) {
        if step > start.step {
            simulation.step()?;
        }
        if step % flags.report_every != 0 && step != flags.steps && step != start.step {
            continue;
        }
        let [atoms, kinetic, potential, momentum @ ..] = simulation.totals()?;
        if world.rank() == 0 {
            println!(
                "step {step:>6} of {}: {atoms} atoms, temperature {:.6}, kinetic {:.9}, potential {:.9}, \
                 total {:.9}, momentum {:.0e}",
                flags.steps,
                2.0 * kinetic / (3.0 * atoms - 3.0),
                kinetic / atoms,
                potential / atoms,
                (kinetic + potential) / atoms,
                square(momentum).sqrt()
            );
        }
        if let Some(path) = &flags.checkpoint {
            save(world, path, &simulation.system, step)?;
        }
    }
    Ok(())
}

fn main() {
    rankwise::run(simulate);
}
