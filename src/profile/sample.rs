//! What is recorded of one call.

use std::time::{Duration, Instant};

use crate::exchange::Site;

/// How a call's bytes moved. Where a call takes several ways, the later one here names it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Path {
    Local,
    Node,
    Mpi,
    TwoLevel,
    Ring,
    Sparse,
    Single,
}

impl Path {
    /// In the order of the variants.
    pub(super) const NAMES: [&str; 7] =
        ["local", "node", "mpi", "two-level", "ring", "sparse", "f32"];

    /// The names of the paths that have their bit in `set`.
    pub(super) fn list(set: u64) -> String {
        let taken = (0..Self::NAMES.len()).filter(|bit| set >> bit & 1 == 1);
        Vec::from_iter(taken.map(|bit| Self::NAMES[bit])).join("+")
    }
}

/// One call.
pub(crate) struct Sample {
    pub(crate) site: Site,
    pub(crate) bytes: usize,
    pub(crate) path: Path,
    pub(crate) start: Instant,
    pub(crate) waited: Duration,
    /// The rank that was waited for, if it is known.
    pub(crate) blamed: Option<usize>,
    pub(crate) collective: bool,
}
