//! Finds the pairs of near atoms with cell lists, and computes their Lennard-Jones forces.

use std::array;

use super::space::{CUTOFF, REACH, Vector, plus, square};

#[derive(Default)]
pub struct Pairs {
    /// For each of this rank's atoms, where its partners end in their list.
    ends: Vec<usize>,
    partners: Vec<u32>,
}

impl Pairs {
    /// The first `own` of the `positions` are this rank's atoms, and the others ghosts.
    pub fn rebuild(&mut self, positions: &[Vector], own: usize) {
        let along = |axis: usize| positions.iter().map(move |position| position[axis]);
        let corner: Vector = array::from_fn(|axis| along(axis).fold(f64::INFINITY, f64::min));
        // An empty layer of cells lies all round, so that each atom's cell has 26 neighbours.
        let layer =
            |axis: usize, coordinate: f64| ((coordinate - corner[axis]) / REACH) as usize + 1;
        let layers: [usize; 3] =
            array::from_fn(|axis| along(axis).map(|it| layer(axis, it)).max().unwrap_or(0) + 2);
        let cell_of =
            |at: &Vector| (0..3).fold(0, |cell, axis| cell * layers[axis] + layer(axis, at[axis]));
        let cells = Vec::from_iter(positions.iter().map(cell_of));

        // A counting sort puts the atoms of each cell together.
        let mut starts = vec![0; layers.iter().product::<usize>() + 1];
        cells.iter().for_each(|&cell| starts[cell] += 1);
        (1..starts.len()).for_each(|cell| starts[cell] += starts[cell - 1]);
        let mut sorted = vec![([0.0; 3], 0); positions.len()];
        for (atom, &cell) in cells.iter().enumerate().rev() {
            starts[cell] -= 1;
            sorted[starts[cell]] = (positions[atom], atom as u32);
        }

        self.ends.clear();
        let mut count = 0;
        for (atom, &position) in positions[..own].iter().enumerate() {
            // Three cells along the last axis follow each other.
            for row in 0..9 {
                let middle = cells[atom] + (row / 3 * layers[1] + row % 3) * layers[2]
                    - (layers[1] + 1) * layers[2];
                let candidates = &sorted[starts[middle - 1]..starts[middle + 2]];
                self.partners.resize(self.partners.len().max(count + candidates.len()), 0);
                // Each is written, and only some are kept, since a branch here could not be predicted.
                for &(theirs, other) in candidates {
                    self.partners[count] = other;
                    let is_near = square(plus(position, -1.0, theirs)) < REACH * REACH;
                    count += usize::from(is_near & (other as usize > atom));
                }
            }
            self.ends.push(count);
        }
    }

    /// Sets the `forces` on atoms and ghosts, and returns the energy, which is zero at the cutoff.
    pub fn forces(&self, positions: &[Vector], forces: &mut [Vector]) -> f64 {
        let at_the_cutoff = 4.0 * (CUTOFF.powi(-12) - CUTOFF.powi(-6));
        forces.fill([0.0; 3]);
        let (mut energy, mut start) = (0.0, 0);
        for (atom, &end) in self.ends.iter().enumerate() {
            let (position, mut total) = (positions[atom], forces[atom]);
            for &other in &self.partners[start..end] {
                let apart = plus(position, -1.0, positions[other as usize]);
                let counts = f64::from(square(apart) < CUTOFF * CUTOFF);
                let second = counts / square(apart);
                let sixth = second * second * second;
                let push = 24.0 * second * sixth * (2.0 * sixth - 1.0);
                energy += 4.0 * sixth * (sixth - 1.0) - counts * at_the_cutoff;
                total = plus(total, push, apart);
                forces[other as usize] = plus(forces[other as usize], -push, apart);
            }
            forces[atom] = total;
            start = end;
        }
        energy
    }
}
