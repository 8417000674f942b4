//! What a case is, and what it has to work with.

use std::cell::{Cell, OnceCell};
use std::error::Error;
use std::ffi::CStr;
use std::fmt;

use rankwise::{Comm, Grid};

use crate::cost::{Cost, Shape};
use crate::simulator;

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    /// Each makes a row.
    pub sizes: &'static [Size],
    /// `--check` has time only for the first size, and for this one.
    pub also_checked: Option<Size>,
    pub baseline: Baseline,
    /// What a good algorithm takes. The call's time may grow with the ranks only as that does.
    pub cost: fn(Shape) -> Cost,
    /// Whether one machine can simulate it.
    pub fits: fn(Shape) -> bool,
    pub run: fn(&Trial<'_>) -> Outcome,
}

impl Case {
    pub const fn new(
        name: &'static str,
        sizes: &'static [Size],
        cost: fn(Shape) -> Cost,
        run: fn(&Trial<'_>) -> Outcome,
    ) -> Self {
        Self {
            name,
            sizes,
            also_checked: None,
            baseline: Baseline::None,
            cost,
            fits: |_| true,
            run,
        }
    }

    /// Sets it beside the baseline of this name in `plain.c`.
    pub const fn beside(self, call: &'static CStr) -> Self {
        Self { baseline: Baseline::Plain(call), ..self }
    }

    /// Sets it beside the time that the bytes of its cost take on the wire.
    pub const fn beside_the_floor(self) -> Self {
        Self { baseline: Baseline::Floor, ..self }
    }

    pub const fn check_also(self, size: Size) -> Self {
        Self { also_checked: Some(size), ..self }
    }

    pub fn is_checked_at(&self, size: Size) -> bool {
        size == self.sizes[0] || Some(size) == self.also_checked
    }

    pub const fn only_if(self, fits: fn(Shape) -> bool) -> Self {
        Self { fits, ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Baseline {
    None,
    Plain(&'static CStr),
    Floor,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    /// The call has no data.
    None,
    /// The bytes of a buffer, or of each part if it has several.
    Each(usize),
    /// The bytes of a buffer that has a part for each rank.
    InAll(usize),
}

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

pub const LONG: Size = Size::Each(64 * KIB);
pub const MIB_IN_ALL: Size = Size::InAll(MIB);

pub const NO_DATA: &[Size] = &[Size::None];
pub const SHORT: &[Size] = &[Size::Each(8)];
pub const SHORT_AND_LONG: &[Size] = &[Size::Each(8), LONG];
pub const BUFFERS: &[Size] = &[Size::Each(8), Size::Each(KIB), LONG, Size::Each(MIB)];
pub const PARTS: &[Size] = &[Size::Each(8), Size::Each(KIB), LONG, MIB_IN_ALL];

impl Size {
    /// The doubles in a buffer or a part.
    pub fn doubles(self, ranks: usize) -> usize {
        match self {
            Self::None => 0,
            Self::Each(bytes) => bytes / size_of::<f64>(),
            Self::InAll(bytes) => bytes / size_of::<f64>() / ranks,
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::None => Ok(()),
            Self::Each(bytes @ ..KIB) => write!(f, "{bytes} B"),
            Self::Each(bytes @ ..MIB) => write!(f, "{} KiB", bytes / KIB),
            Self::Each(bytes) => write!(f, "{} MiB", bytes / MIB),
            Self::InAll(bytes) => write!(f, "{} in all", Self::Each(bytes)),
        }
    }
}

/// One case at one size, on one rank.
pub struct Trial<'a> {
    pub world: &'a Comm,
    pub rank: usize,
    pub ranks: usize,
    /// The doubles in a buffer or a part.
    pub len: usize,
    grid: &'a OnceCell<Grid<2>>,
    seconds: Cell<Option<f64>>,
}

impl<'a> Trial<'a> {
    pub fn new(world: &'a Comm, grid: &'a OnceCell<Grid<2>>, len: usize) -> Self {
        Self { world, rank: world.rank(), ranks: world.size(), len, grid, seconds: Cell::new(None) }
    }

    /// A grid that is as square as it can be. All trials share it, since it takes long to simulate.
    pub fn grid(&self) -> &Grid<2> {
        self.grid.get_or_init(|| self.world.balanced_grid().expect("any size has a grid"))
    }

    /// Times `call` from a common start until the last rank is done. A rank that is done serves no other.
    pub fn time<T>(&self, call: impl FnOnce() -> rankwise::Result<T>) -> Outcome<T> {
        let start = simulator::meet();
        let result = call()?;
        self.seconds.set(Some(simulator::meet() - start));
        Ok(result)
    }

    pub fn seconds(&self) -> f64 {
        self.seconds.get().expect("each case times a call")
    }

    /// This rank's first `len` values.
    pub fn own(&self, len: usize) -> Vec<f64> {
        values(self.rank, 0..len).collect()
    }

    /// The ranks before and after this one, in a circle.
    pub fn neighbours(&self) -> [usize; 2] {
        [(self.rank + self.ranks - 1) % self.ranks, (self.rank + 1) % self.ranks]
    }
}

/// More than the ranks of any job here, so that no two ranks have the same value.
const STRIDE: usize = 1 << 13;

/// The value that `rank` has at place `at`. Values are whole numbers, so their sums are exact in any order.
pub fn value(rank: usize, at: usize) -> f64 {
    (1 + rank + at * STRIDE) as f64
}

pub fn values(rank: usize, places: impl Iterator<Item = usize>) -> impl Iterator<Item = f64> {
    places.map(move |at| value(rank, at))
}

/// The sums of the values of the first `ranks`.
pub fn sums(ranks: usize, places: impl Iterator<Item = usize>) -> impl Iterator<Item = f64> {
    places.map(move |at| (ranks * (ranks + 1) / 2 + ranks * at * STRIDE) as f64)
}

/// An error that names the first place at which the two differ.
pub fn check<T: PartialEq + fmt::Debug>(
    got: &[T],
    expected: impl IntoIterator<Item = T>,
) -> Outcome {
    let mut expected = expected.into_iter();
    for at in 0..=got.len() {
        let (got, expected) = (got.get(at), expected.next());
        if got != expected.as_ref() {
            return Err(format!("value {at} is {got:?}, and should be {expected:?}").into());
        }
    }
    Ok(())
}
