//! What each kind of algorithm should take. Only the growth of these times with the ranks is a bound.

/// The seconds of a short message between two leaves, with its send and its receive, and the bytes a
/// second of a link. Both follow from the model in `ci/simulate`.
const ROUND: f64 = 1.4e-6;
const RATE: f64 = 12.5e9;
/// The seconds of a send alone, as a share of a round.
const SEND: f64 = 0.2e-6 / ROUND;

#[derive(Clone, Copy)]
pub struct Shape {
    pub ranks: usize,
    /// The bytes of a buffer, or of each part if it has several.
    pub part: usize,
}

impl Shape {
    fn levels(self) -> f64 {
        self.ranks.next_power_of_two().ilog2().into()
    }

    fn other_parts(self) -> f64 {
        ((self.ranks - 1) * self.part) as f64
    }
}

/// The messages that follow each other, and the bytes that pass the busiest link.
#[derive(Clone, Copy)]
pub struct Cost {
    pub rounds: f64,
    pub bytes: f64,
}

impl Cost {
    pub fn seconds(self) -> f64 {
        self.rounds * ROUND + self.bytes / RATE
    }
}

/// A rank meets only its neighbours, however many ranks there are.
pub fn neighbours(shape: Shape) -> Cost {
    Cost { rounds: 1.0, bytes: shape.part as f64 }
}

/// The ranks find out who sends to them, and then meet only those.
pub fn sparse(shape: Shape) -> Cost {
    Cost { rounds: shape.levels(), bytes: shape.part as f64 }
}

/// The whole buffer passes each level of a tree, or of a recursive doubling.
pub fn tree(shape: Shape) -> Cost {
    Cost { rounds: shape.levels(), bytes: shape.levels() * shape.part as f64 }
}

/// Parts are joined or cut along a tree, so each passes a link once.
pub fn parts(shape: Shape) -> Cost {
    Cost { rounds: shape.levels(), bytes: shape.other_parts() }
}

/// Bruck's all-to-all sends half of the parts on each level.
pub fn bruck(shape: Shape) -> Cost {
    Cost { rounds: shape.levels(), bytes: shape.levels() * shape.other_parts() / 2.0 }
}

/// A rank sends each other one a message.
pub fn pairs(shape: Shape) -> Cost {
    Cost { rounds: shape.levels() + SEND * shape.ranks as f64, bytes: shape.other_parts() }
}

/// In SMPI's `MPI_Comm_split` rank 0 sends each rank its group, so whatever calls it grows with the ranks.
pub fn communicator(shape: Shape) -> Cost {
    Cost { rounds: shape.levels() + SEND * shape.ranks as f64, bytes: 0.0 }
}

/// Whether all ranks can have a buffer with a part for each, and a few copies of it.
pub fn fits_on_all(shape: Shape) -> bool {
    shape.ranks * shape.ranks * shape.part <= 1 << 30
}
