//! CG's matrix and solver. The caller supplies the two sums that cross ranks.
//!
//! A rank holds one block of the matrix, and of each vector the part under the block's columns.

use std::ops::Range;

use crate::nas::{self, Class, Random};

const ITERATIONS: usize = 15;
const CG_STEPS: usize = 25;
/// The reciprocal of the condition number, before the shift.
const RCOND: f64 = 0.1;

pub struct Problem {
    order: usize,
    /// The random entries of each vector that the matrix is made of.
    entries: usize,
    shift: f64,
    published: f64,
}

impl Problem {
    pub fn new(class: Class) -> Self {
        let (order, entries, shift, published) = match class {
            Class::S => (1400, 7, 10.0, 8.5971775078648),
            Class::W => (7000, 8, 12.0, 10.362595087124),
            Class::A => (14_000, 11, 20.0, 17.130235054029),
        };
        Self { order, entries, shift, published }
    }

    pub fn verify(&self, zeta: f64) -> Result<String, String> {
        nas::verify(zeta, self.published, 1e-10)
    }

    /// Computes ζ on the rank at `place` in a grid of `shape`. Each of the two functions adds up its
    /// first argument over the ranks of one line of the grid, into its second.
    pub fn solve<E>(
        &self,
        shape: [usize; 2],
        place: [usize; 2],
        along_row: impl Fn(&[f64], &mut [f64]) -> Result<(), E>,
        along_column: impl Fn(&[f64], &mut [f64]) -> Result<(), E>,
    ) -> Result<f64, E> {
        let edge = |axis: usize, side: usize| self.order * (place[axis] + side) / shape[axis];
        let [rows, columns] = [0, 1].map(|axis| edge(axis, 0)..edge(axis, 1));
        let block = self.block(&rows, &columns);
        let dot = |a: &[f64], b: &[f64]| {
            let mut sum = [0.0];
            along_row(&[a.iter().zip(b).map(|(a, b)| a * b).sum()], &mut sum).map(|()| sum[0])
        };

        let [mut partial, mut product] = [(); 2].map(|()| vec![0.0; rows.len()]);
        let mut padded = vec![0.0; columns.len()];
        let (from, to) = (overlap(&rows, &columns), overlap(&columns, &rows));
        let mut multiply = |p: &[f64], q: &mut [f64]| {
            block.multiply(p, &mut partial);
            along_row(&partial, &mut product)?;
            // The product now lies beside the block's rows. Each element that is needed under its
            // columns is on exactly one rank of the grid's column, and the others add zero.
            padded[to.clone()].copy_from_slice(&product[from.clone()]);
            along_column(&padded, q)
        };

        let [mut x, mut z, mut r, mut p, mut q] = [(); 5].map(|()| vec![1.0; columns.len()]);
        let mut zeta = 0.0;
        for _ in 0..ITERATIONS {
            z.fill(0.0);
            r.copy_from_slice(&x);
            p.copy_from_slice(&x);
            let mut rho = dot(&r, &r)?;
            for _ in 0..CG_STEPS {
                multiply(&p, &mut q)?;
                let alpha = rho / dot(&p, &q)?;
                z.iter_mut().zip(&p).for_each(|(z, p)| *z += alpha * p);
                r.iter_mut().zip(&q).for_each(|(r, q)| *r -= alpha * q);
                let before = std::mem::replace(&mut rho, dot(&r, &r)?);
                let beta = rho / before;
                p.iter_mut().zip(&r).for_each(|(p, r)| *p = r + beta * *p);
            }
            zeta = self.shift + 1.0 / dot(&x, &z)?;
            let norm = dot(&z, &z)?.sqrt();
            x.iter_mut().zip(&z).for_each(|(x, z)| *x = z / norm);
        }
        Ok(zeta)
    }

    /// One block of a weighted sum of outer products of sparse vectors, with a shifted diagonal.
    fn block(&self, rows: &Range<usize>, columns: &Range<usize>) -> Block {
        let mut terms = vec![Vec::new(); rows.len()];
        let mut add = |row: usize, column: usize, value: f64| {
            if rows.contains(&row) && columns.contains(&column) {
                terms[row - rows.start].push(((column - columns.start) as u32, value));
            }
        };
        let mut random = Random::after(314_159_265, 1);
        for i in 0..self.order {
            let vector = self.sparse_vector(i, &mut random);
            let weight = RCOND.powf(i as f64 / self.order as f64);
            for &(row, a) in &vector {
                vector.iter().for_each(|&(column, b)| add(row, column, weight * a * b));
            }
            add(i, i, RCOND - self.shift);
        }

        let mut block = Block { starts: vec![0], columns: Vec::new(), values: Vec::new() };
        for mut row in terms {
            row.sort_by_key(|term| term.0);
            for same in row.chunk_by(|a, b| a.0 == b.0) {
                block.columns.push(same[0].0);
                block.values.push(same.iter().map(|term| term.1).sum());
            }
            block.starts.push(block.values.len());
        }
        block
    }

    /// Random values at random positions, and 0.5 at position `i`.
    fn sparse_vector(&self, i: usize, random: &mut Random) -> Vec<(usize, f64)> {
        let mut vector = Vec::with_capacity(self.entries + 1);
        while vector.len() < self.entries {
            let value = random.draw();
            let position = (self.order.next_power_of_two() as f64 * random.draw()) as usize;
            if position < self.order && vector.iter().all(|&(used, _)| used != position) {
                vector.push((position, value));
            }
        }
        vector.retain(|&(position, _)| position != i);
        vector.push((i, 0.5));
        vector
    }
}

/// The indices that are in both ranges, counted from the start of `own`.
fn overlap(own: &Range<usize>, other: &Range<usize>) -> Range<usize> {
    let local = |index: usize| index.clamp(own.start, own.end) - own.start;
    local(other.start)..local(other.end)
}

/// A sparse matrix in compressed rows.
struct Block {
    starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl Block {
    // One copy of the hot loop serves all callers, so that timings of two of them compare.
    #[inline(never)]
    fn multiply(&self, x: &[f64], out: &mut [f64]) {
        for (out, ends) in out.iter_mut().zip(self.starts.windows(2)) {
            let row = self.columns[ends[0]..ends[1]].iter().zip(&self.values[ends[0]..ends[1]]);
            *out = row.map(|(&column, value)| value * x[column as usize]).sum();
        }
    }
}
