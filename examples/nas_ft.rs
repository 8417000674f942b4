//! The kernel FT of the NAS Parallel Benchmarks: solves a diffusion equation with FFTs along three axes.
//!
//! `mpirun -n 4 nas_ft --class S`. The classes are S, W and A.

use std::f64::consts::PI;
use std::ops::Range;
use std::time::Instant;

use rankwise::{Comm, Complex, op::Sum};
use rustfft::{FftDirection, FftPlanner};

mod flags;
mod nas;

use nas::{Class, Random};

/// The array's axes are z, y and x. In each layout one of them is whole and contiguous.
const ALONG_X: [usize; 3] = [0, 1, 2];
const ALONG_Y: [usize; 3] = [0, 2, 1];
const ALONG_Z: [usize; 3] = [1, 2, 0];

/// The checksums of class S after the first and the last step.
const PUBLISHED: [(i32, [f64; 2]); 2] =
    [(1, [554.6087004964, 484.5363331978]), (6, [554.2683411902, 493.2597244941])];

/// The indices of a block's cells, in the order of its layout.
fn indices([a, b, c]: &[Range<usize>; 3]) -> impl Iterator<Item = [usize; 3]> {
    a.clone().flat_map(move |i| b.clone().flat_map(move |j| c.clone().map(move |k| [i, j, k])))
}

fn solve(world: &Comm, class: Class) -> Result<(), Box<dyn std::error::Error>> {
    let shape @ [nz, ny, nx] = match class {
        Class::S => [64, 64, 64],
        Class::W => [32, 128, 128],
        Class::A => [128, 256, 256],
    };
    let grid = world.balanced_grid::<2>()?;
    let mut x_to_y = grid.transpose(shape, ALONG_X, ALONG_Y)?;
    let mut y_to_z = grid.transpose(shape, ALONG_Y, ALONG_Z)?;
    let ([x_block, y_block], [_, z_block]) = (x_to_y.blocks(), y_to_z.blocks());
    let [mut x, mut y, mut z] =
        [&x_block, &y_block, &z_block].map(|it| vec![Complex::ZERO; indices(it).count()]);
    let mut planner = FftPlanner::<f64>::new();
    let mut transform = |pencils: &mut [Complex<f64>], len, direction| {
        if !pencils.is_empty() {
            planner.plan_fft(len, direction).process(pencils);
        }
    };

    for (row, [k, j, _]) in x.chunks_mut(nx).zip(indices(&x_block).step_by(nx)) {
        let mut random = Random::after(314_159_265, (2 * nx * (k * ny + j)) as u64);
        row.fill_with(|| Complex::new(random.draw(), random.draw()));
    }
    // What rustfft calls inverse has the sign +.
    transform(&mut x, nx, FftDirection::Inverse);
    x_to_y.forward(&x, &mut y)?;
    transform(&mut y, ny, FftDirection::Inverse);
    y_to_z.forward(&y, &mut z)?;
    transform(&mut z, nz, FftDirection::Inverse);

    let square = |at: usize, len: usize| (((at + len / 2) % len) as f64 - (len / 2) as f64).powi(2);
    let decay = |[j, i, k]: [usize; 3]| {
        (-4e-6 * PI * PI * (square(i, nx) + square(j, ny) + square(k, nz))).exp()
    };
    let (decays, mut spectrum) = (Vec::from_iter(indices(&z_block).map(decay)), z.clone());
    for step in 1..=6 {
        spectrum.iter_mut().zip(&decays).for_each(|(wave, decay)| *wave *= decay);
        z.copy_from_slice(&spectrum);
        transform(&mut z, nz, FftDirection::Forward);
        y_to_z.reverse(&z, &mut y)?;
        transform(&mut y, ny, FftDirection::Forward);
        x_to_y.reverse(&y, &mut x)?;
        transform(&mut x, nx, FftDirection::Forward);

        let [planes, rows, _] = &x_block;
        let samples = (1..=1024).map(|at| [5 * at % nz, 3 * at % ny, at % nx]);
        let own = samples.filter(|[k, j, _]| planes.contains(k) && rows.contains(j));
        let sum = own
            .map(|[k, j, i]| x[((k - planes.start) * rows.len() + j - rows.start) * nx + i])
            .sum();
        let checksum: Complex<f64> =
            world.all_reduce_value::<Complex<f64>>(sum, Sum)? / (nx * ny * nz) as f64;
        if world.rank() == 0 {
            println!("checksum = {} {}", checksum.re, checksum.im);
            for (_, [re, im]) in
                PUBLISHED.into_iter().filter(|it| it.0 == step && matches!(class, Class::S))
            {
                println!(
                    "{}; {}",
                    nas::verify(checksum.re, re, 1e-12)?,
                    nas::verify(checksum.im, im, 1e-12)?
                );
            }
        }
    }
    Ok(())
}

fn main() {
    rankwise::run(|world| {
        let ([class], start) = (flags::read([("--class", Class::S)])?, Instant::now());
        solve(world, class)?;
        if world.rank() == 0 {
            println!("FT class {class} on {} ranks took {:.3?}", world.size(), start.elapsed());
        }
        Ok(())
    });
}
