//! One rank's atoms and ghosts, and velocity Verlet on them. Nothing here communicates.

use std::array;

use super::pairs::Pairs;
use super::space::{Image, SKIN, Space, Vector, plus, square};

/// In Lennard-Jones units, those of a liquid near its triple point.
pub const TIME_STEP: f64 = 0.005;
const DENSITY: f64 = 0.8442;
const TEMPERATURE: f64 = 1.44;

#[derive(Clone, Copy, rankwise::Datatype)]
#[repr(C)]
pub struct Atom {
    pub position: Vector,
    pub velocity: Vector,
    pub id: usize,
}

/// The sides of a face-centred cubic crystal of so many `cells`, each with four atoms.
pub fn sides(cells: [usize; 3]) -> Vector {
    cells.map(|count| count as f64 * (4.0 / DENSITY).cbrt())
}

/// An atom of that crystal. Each two have opposite velocities, so that the whole is at rest.
pub fn atom(cells: [usize; 3], id: usize) -> Atom {
    let cell = [id / 4 / cells[2] / cells[1], id / 4 / cells[2] % cells[1], id / 4 % cells[2]];
    let inside = [[1, 1, 1], [3, 3, 1], [3, 1, 3], [1, 3, 3]][id % 4];
    let quarter = sides([1; 3])[0] / 4.0;
    let mut random = fastrand::Rng::with_seed(id as u64 / 2);
    let scale = (12.0 * TEMPERATURE).sqrt() * [1.0, -1.0][id % 2];
    Atom {
        position: array::from_fn(|axis| (4 * cell[axis] + inside[axis]) as f64 * quarter),
        velocity: array::from_fn(|_| scale * (random.f64() - 0.5)),
        id,
    }
}

pub struct System {
    pub space: Space,
    pub atoms: Vec<Atom>,
    /// Sorted by the rank that gets them.
    images: Vec<Image>,
    /// One for each image: its position on the way out, and the force on it on the way back.
    travelling: Vec<Vector>,
    /// These two have the atoms, and then the ghosts.
    positions: Vec<Vector>,
    forces: Vec<Vector>,
    /// Where the atoms were when the pairs were listed. It is empty while they must be listed anew.
    anchors: Vec<Vector>,
    pairs: Pairs,
    potential: f64,
}

impl System {
    pub fn new(space: Space, atoms: Vec<Atom>) -> Self {
        Self {
            space,
            atoms,
            images: Vec::new(),
            travelling: Vec::new(),
            positions: Vec::new(),
            forces: Vec::new(),
            anchors: Vec::new(),
            pairs: Pairs::default(),
            potential: 0.0,
        }
    }

    /// Half a step of the velocities.
    pub fn kick(&mut self) {
        for (atom, &force) in self.atoms.iter_mut().zip(&self.forces) {
            atom.velocity = plus(atom.velocity, TIME_STEP / 2.0, force);
        }
    }

    /// A whole step of the positions. Returns whether an atom has come so far that a pair might be missed.
    pub fn drift(&mut self) -> bool {
        let mut is_stale = false;
        for (atom, &anchor) in self.atoms.iter_mut().zip(&self.anchors) {
            atom.position = plus(atom.position, TIME_STEP, atom.velocity);
            is_stale |= square(plus(atom.position, -1.0, anchor)) > SKIN * SKIN / 4.0;
        }
        is_stale
    }

    pub fn wrap(&mut self) {
        self.atoms.iter_mut().for_each(|atom| atom.position = self.space.wrap(atom.position));
    }

    /// Returns each rank that needs some of the atoms, with their number. All must lie in this domain.
    pub fn choose_images(&mut self) -> Vec<(usize, usize)> {
        self.images.clear();
        for (at, atom) in self.atoms.iter().enumerate() {
            self.space.add_images(at, atom.position, &mut self.images);
        }
        self.images.sort_by_key(|image| image.rank);
        self.images
            .chunk_by(|a, b| a.rank == b.rank)
            .map(|same| (same[0].rank, same.len()))
            .collect()
    }

    /// Makes room for so many ghosts, which are new.
    pub fn expect_ghosts(&mut self, count: usize) {
        self.positions.resize(self.atoms.len() + count, [0.0; 3]);
        self.forces.resize(self.atoms.len() + count, [0.0; 3]);
        self.anchors.clear();
    }

    /// The positions of the images, and the room for those of the ghosts.
    pub fn positions_to_trade(&mut self) -> (&[Vector], &mut [Vector]) {
        let shifted = |image: &Image| plus(self.atoms[image.atom].position, 1.0, image.shift);
        self.travelling.clear();
        self.travelling.extend(self.images.iter().map(shifted));
        (&self.travelling, &mut self.positions[self.atoms.len()..])
    }

    /// Computes the forces. Returns those on the ghosts, and the room for those on the images.
    pub fn forces_to_trade(&mut self) -> (&[Vector], &mut [Vector]) {
        let own = self.atoms.len();
        self.positions
            .iter_mut()
            .zip(&self.atoms)
            .for_each(|(position, atom)| *position = atom.position);
        if self.anchors.is_empty() {
            self.anchors.extend(&self.positions[..own]);
            self.pairs.rebuild(&self.positions, own);
        }
        self.potential = self.pairs.forces(&self.positions, &mut self.forces);
        (&self.forces[own..], &mut self.travelling)
    }

    pub fn add_forces_of_images(&mut self) {
        for (image, &force) in self.images.iter().zip(&self.travelling) {
            self.forces[image.atom] = plus(self.forces[image.atom], 1.0, force);
        }
    }

    /// This rank's number of atoms, its kinetic and its potential energy, and its momentum.
    pub fn sums(&self) -> [f64; 6] {
        let kinetic = self.atoms.iter().map(|atom| square(atom.velocity) / 2.0).sum();
        let [x, y, z] = self.atoms.iter().fold([0.0; 3], |all, atom| plus(all, 1.0, atom.velocity));
        [self.atoms.len() as f64, kinetic, self.potential, x, y, z]
    }
}
