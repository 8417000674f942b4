//! Particles swirl on a torus, change ranks as they go, and deposit their charge on a grid.
//!
//! `mpirun -n 4 particles --count 100000 --steps 200 --png particles.png`
//!
//! Charges are whole numbers, so their total is exact, and the picture is the same on any number of ranks.

use std::error::Error;
use std::f64::consts::TAU;
use std::path::PathBuf;

use glam::DVec2;
use rankwise::{Comm, Datatype, Distribution, Halo, op::Sum};

mod picture;

const USAGE: &str = "usage: particles [--count 100000] [--steps 200] [--png particles.png]";
/// The cells along each axis, and the parts of a cell by which charge is shared out.
const CELLS: usize = 256;
const PARTS: u64 = 64;

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Particle {
    /// The row and the column, in cells.
    #[datatype(pod)]
    position: DVec2,
    charge: u64,
}

impl Particle {
    /// It starts in a band across the torus.
    fn new(number: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(number as u64);
        let position = DVec2::new(0.4 + 0.2 * rng.f64(), rng.f64()) * CELLS as f64;
        Self { position, charge: PARTS * PARTS * rng.u64(1..4) }
    }

    fn advance(&mut self) {
        let wave = |at: f64| (TAU * at / CELLS as f64).sin();
        self.position.x += 0.8 * wave(self.position.y);
        self.position.y += 0.3 + 0.8 * wave(self.position.x);
        self.position = (self.position + CELLS as f64) % CELLS as f64;
    }

    fn cell(&self) -> [usize; 2] {
        self.position.to_array().map(|at| at as usize)
    }

    /// The four cells round it, as steps from its own, each with its share of the charge.
    fn shares(&self) -> [([usize; 2], u64); 4] {
        let past = self.position.to_array().map(|at| (at.fract() * PARTS as f64) as u64);
        let weight = |axis: usize, step: usize| [PARTS - past[axis], past[axis]][step];
        [[0, 0], [0, 1], [1, 0], [1, 1]]
            .map(|[a, b]| ([a, b], self.charge / PARTS / PARTS * weight(0, a) * weight(1, b)))
    }
}

fn read_flags() -> Result<(usize, usize, PathBuf), Box<dyn Error>> {
    let mut flags = pico_args::Arguments::from_env();
    let mut number = |flag, default| {
        let given = flags.opt_value_from_fn(flag, |text| text.trim().replace('_', "").parse());
        given.map(|it| it.unwrap_or(default)).map_err(|why| format!("{flag}: {why}; {USAGE}"))
    };
    let (count, steps) = (number("--count", 100_000)?, number("--steps", 200)?);
    let png = flags.opt_value_from_str("--png")?.unwrap_or("particles.png".into());
    match flags.finish().first() {
        Some(unknown) => Err(format!("{unknown:?} is not understood; {USAGE}").into()),
        None => Ok((count, steps, png)),
    }
}

fn simulate(world: &Comm) -> Result<(), Box<dyn Error>> {
    let ((count, steps, png), is_root) = (world.agree(read_flags())?, world.rank() == 0);
    world.agree(if is_root { picture::check_writable(&png) } else { Ok(()) })?;
    let grid = world.balanced_grid::<2>()?;
    let cuts = [
        Distribution::block(CELLS, grid.shape()[0])?,
        Distribution::block(CELLS, grid.shape()[1])?,
    ];
    let owner = |it: &Particle| {
        let place =
            [0, 1].map(|axis| cuts[axis].owner(it.cell()[axis]).expect("it is on the torus"));
        grid.rank_at(place).expect("it is on the grid")
    };
    let [rows, columns] = grid.block([CELLS; 2]);
    let shape = [rows.len() + 2, columns.len() + 2];
    let place =
        |row: usize, column: usize| (row + 1 - rows.start) * shape[1] + column + 1 - columns.start;
    let cells = || rows.clone().flat_map(|row| columns.clone().map(move |column| (row, column)));
    let mut halo = grid.halo_fields(&shape, 1, Halo::new(1).periodic([true; 2]).corners(true))?;

    let mut particles = Vec::from_iter(world.interleaved(count).map(Particle::new));
    let charge = world.all_reduce_value(particles.iter().map(|it| it.charge).sum::<u64>(), Sum)?;
    let mut density = vec![0_u64; shape[0] * shape[1]];
    for step in 0..=steps {
        particles.iter_mut().filter(|_| step > 0).for_each(Particle::advance);
        world.migrate(&mut particles, owner)?;

        density.fill(0);
        for particle in &particles {
            let [row, column] = particle.cell();
            particle
                .shares()
                .iter()
                .for_each(|([a, b], share)| density[place(row + a, column + b)] += share);
        }
        halo.accumulate(&mut [&mut density], Sum)?;

        let own = [
            particles.len() as u64,
            cells().map(|(row, column)| density[place(row, column)]).sum(),
        ];
        assert_eq!(world.all_reduce_value(own, Sum)?, [count as u64, charge], "something is lost");
        if is_root && (step % steps.div_ceil(10).max(1) == 0 || step == steps) {
            println!(
                "step {step:>5} of {steps}: {count} particles, charge {charge}, both conserved"
            );
        }
    }

    let mut whole = vec![0.0; CELLS * CELLS];
    cells().for_each(|(row, column)| {
        whole[row * CELLS + column] = (density[place(row, column)] as f64).sqrt()
    });
    world.reduce(0, &mut whole, Sum)?;
    if is_root {
        picture::write(&png, whole.iter(), [CELLS; 2])?;
        println!("the picture is in {}", png.display());
    }
    Ok(())
}

fn main() {
    rankwise::run(simulate);
}
