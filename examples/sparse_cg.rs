//! Solves a system with conjugate gradients. The matrix is a 27-point operator on a cube, but it is stored
//! as any sparse matrix would be. Ghosts travel while the rank multiplies by its own columns.
//!
//! `mpirun -n 4 sparse_cg --side 32`

use std::collections::BTreeSet;
use std::ops::Range;

use rankwise::{Comm, Distribution, Ghosts, Result, op};

mod flags;

/// The columns and values in one row of the operator.
fn row(side: usize, index: usize) -> impl Iterator<Item = (usize, f64)> {
    let near = move |at: usize| at.saturating_sub(1)..side.min(at + 2);
    let [k, j, i] = [index / side / side, index / side % side, index % side];
    let rows = near(k).flat_map(move |k| near(j).map(move |j| k * side + j));
    let columns = rows.flat_map(move |row| near(i).map(move |i| row * side + i));
    columns.map(move |column| (column, if column == index { 27.0 } else { -1.0 }))
}

/// Compressed rows.
struct Sparse {
    entries: Vec<(usize, f64)>,
    ends: Vec<usize>,
}

impl Sparse {
    /// The entries of `rows` for whose columns `place` has a number.
    fn new(side: usize, rows: Range<usize>, place: impl Fn(usize) -> Option<usize>) -> Self {
        let (mut entries, mut ends) = (Vec::new(), vec![0]);
        for index in rows {
            entries.extend(
                row(side, index).filter_map(|(column, value)| Some((place(column)?, value))),
            );
            ends.push(entries.len());
        }
        Self { entries, ends }
    }

    fn add_product(&self, x: &[f64], y: &mut [f64]) {
        for (sum, ends) in y.iter_mut().zip(self.ends.windows(2)) {
            *sum += self.entries[ends[0]..ends[1]]
                .iter()
                .map(|&(at, value)| value * x[at])
                .sum::<f64>();
        }
    }
}

/// This rank's rows, as the columns that it owns and the others.
struct Matrix {
    own: Sparse,
    others: Sparse,
    plan: Ghosts<f64>,
    ghosts: Vec<f64>,
}

impl Matrix {
    fn new(world: &Comm, side: usize, rows: Range<usize>) -> Result<Self> {
        let columns = rows.clone().flat_map(|index| row(side, index)).map(|entry| entry.0);
        let needed = Vec::from_iter(BTreeSet::from_iter(columns.filter(|it| !rows.contains(it))));
        Ok(Self {
            own: Sparse::new(side, rows.clone(), |it| rows.contains(&it).then(|| it - rows.start)),
            others: Sparse::new(side, rows.clone(), |it| needed.binary_search(&it).ok()),
            plan: world.ghosts(rows.len(), &needed)?,
            ghosts: vec![0.0; needed.len()],
        })
    }

    fn multiply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()> {
        self.plan.start_forward(x)?;
        y.fill(0.0);
        self.own.add_product(x, y);
        self.plan.finish_forward(&mut self.ghosts)?;
        self.others.add_product(&self.ghosts, y);
        Ok(())
    }
}

/// The solution of `matrix` × x = `b`, and the steps that it has taken.
fn solve(world: &Comm, matrix: &mut Matrix, b: Vec<f64>) -> Result<(Vec<f64>, usize)> {
    let dot = |a: &[f64], b: &[f64]| {
        world.all_reduce_value(a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>(), op::Sum)
    };
    let (mut x, mut q, mut p, mut r) = (vec![0.0; b.len()], b.clone(), b.clone(), b);
    let (mut norm, mut steps) = (dot(&r, &r)?, 0);
    let goal = 1e-24 * norm;
    while norm > goal {
        matrix.multiply(&p, &mut q)?;
        let alpha = norm / dot(&p, &q)?;
        x.iter_mut().zip(&p).for_each(|(x, p)| *x += alpha * p);
        r.iter_mut().zip(&q).for_each(|(r, q)| *r -= alpha * q);
        let before = std::mem::replace(&mut norm, dot(&r, &r)?);
        p.iter_mut().zip(&r).for_each(|(p, r)| *p = r + norm / before * *p);
        steps += 1;
    }
    Ok((x, steps))
}

fn main() {
    rankwise::run(|world| {
        let [side] = flags::read([("--side", 32_usize)])?;
        if !(1..=1000).contains(&side) {
            return Err(format!("--side is {side}, but must be from 1 to 1000").into());
        }
        let rows =
            Distribution::block(side.pow(3), world.size())?.range(world.rank()).unwrap_or(0..0);
        let mut matrix = Matrix::new(world, side, rows.clone())?;
        let known = |index: usize| (index % 7) as f64;
        let b =
            rows.clone().map(|index| row(side, index).map(|(at, value)| value * known(at)).sum());

        let (x, steps) = solve(world, &mut matrix, b.collect())?;

        let errors = rows.zip(x).map(|(index, x)| (x - known(index)).abs());
        let error = world.all_reduce_value(errors.fold(0.0, f64::max), op::Max)?;
        assert!(error < 1e-8, "the largest error is {error:e}");
        if world.rank() == 0 {
            println!("{} unknowns in {steps} steps, to within {error:.1e}: all right", side.pow(3));
        }
        Ok(())
    });
}
