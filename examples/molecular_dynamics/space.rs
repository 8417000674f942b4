//! The periodic box, cut into one domain for each rank.

use std::array;

pub type Vector = [f64; 3];

/// Atoms interact up to the cutoff. Pairs are listed a skin further, so that a list lasts some steps.
pub const CUTOFF: f64 = 2.5;
pub const SKIN: f64 = 0.3;
pub const REACH: f64 = CUTOFF + SKIN;

pub struct Space {
    pub sides: Vector,
    /// The shape of the grid of ranks, and this rank's place in it.
    pub ranks: [usize; 3],
    pub place: [usize; 3],
}

/// A copy of an atom that a domain needs, which may be this one across the edge of the box.
pub struct Image {
    pub rank: usize,
    pub atom: usize,
    pub shift: Vector,
}

impl Space {
    /// The same point inside the box. Just below 0, `rem_euclid` rounds to the side itself.
    pub fn wrap(&self, position: Vector) -> Vector {
        array::from_fn(|axis| position[axis].rem_euclid(self.sides[axis]) % self.sides[axis])
    }

    /// The rank whose domain has a `position` inside the box.
    pub fn owner(&self, position: Vector) -> usize {
        self.rank_at(array::from_fn(|axis| {
            self.domain(axis, position[axis]).min(self.ranks[axis] as isize - 1)
        }))
    }

    /// Domains are counted on beyond the box, in both directions.
    fn domain(&self, axis: usize, coordinate: f64) -> isize {
        (coordinate / self.sides[axis] * self.ranks[axis] as f64).floor() as isize
    }

    /// A grid has its ranks in row-major order.
    fn rank_at(&self, domain: [isize; 3]) -> usize {
        let axes = domain.into_iter().zip(self.ranks);
        axes.fold(0, |rank, (at, len)| rank * len + at.rem_euclid(len as isize) as usize)
    }

    /// Adds the images of an `atom` at this `position`. Of two domains only the earlier gets the other's
    /// atoms, so that each pair is computed once.
    pub fn add_images(&self, atom: usize, position: Vector, images: &mut Vec<Image>) {
        let near = |axis: usize| {
            self.domain(axis, position[axis] - REACH)..self.domain(axis, position[axis] + REACH) + 1
        };
        let (xs, ys, zs) = (near(0), near(1), near(2));
        let own = self.place.map(|at| at as isize);
        for x in xs {
            for y in ys.clone() {
                for domain in zs.clone().map(|z| [x, y, z]).filter(|&domain| domain < own) {
                    let shift = array::from_fn(|axis| {
                        -domain[axis].div_euclid(self.ranks[axis] as isize) as f64
                            * self.sides[axis]
                    });
                    images.push(Image { rank: self.rank_at(domain), atom, shift });
                }
            }
        }
    }
}

pub fn plus(a: Vector, factor: f64, b: Vector) -> Vector {
    [a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]]
}

pub fn square(a: Vector) -> f64 {
    a[0] * a[0] + a[1] * a[1] + a[2] * a[2]
}
