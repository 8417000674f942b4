//! One step's random choices: those that all ranks share, and those of this rank alone.

use std::{any::type_name, thread, time::Duration};

use fastrand::Rng;
use rankwise::Comm;

use crate::buffer::Guarded;
use crate::element::Element;
use crate::outstanding::Outstanding;
use crate::position;

/// Sizes in bytes at which rankwise or an MPI changes its protocol.
const SHORT: [usize; 10] = [0, 8, 16, 48, 256, 981, 3960, 4000, 4096, 8 << 10];
const MEDIUM: [usize; 4] = [16 << 10, 32 << 10, (64 << 10) - 128, 64 << 10];
const LONG: [usize; 2] = [196_608, 512 << 10];
const HUGE: [usize; 2] = [2 << 20, 4 << 20];

/// Inputs repeat after this many elements, so that long ones are cheap to make and to reduce.
/// It is a prime, and divides no chunk size.
pub const PERIOD: usize = 211;

pub struct Step<'a> {
    pub comm: &'a Comm,
    pub rank: usize,
    pub size: usize,
    pub root: usize,
    /// A tag that no nearby step uses.
    pub unique_tag: usize,
    /// Every rank must draw the same sequence from this.
    pub shared: Rng,
    pub own: Rng,
    pub outstanding: &'a mut Outstanding,
    seed: u64,
}

/// A seed that depends on all bits of both arguments.
pub fn mix(seed: u64, salt: u64) -> u64 {
    Rng::with_seed(Rng::with_seed(seed).u64(..) ^ salt).u64(..)
}

/// The first `len` elements of the endless repetition of `period`.
pub fn repeated<T: Copy>(period: &[T], len: usize) -> Vec<T> {
    let mut values = period.repeat(len.div_ceil(period.len().max(1)));
    values.truncate(len);
    values
}

impl<'a> Step<'a> {
    pub fn new(comm: &'a Comm, number: u64, seed: u64, outstanding: &'a mut Outstanding) -> Self {
        let (rank, size, mut shared) = (comm.rank(), comm.size(), Rng::with_seed(seed));
        let (root, own) = (shared.usize(..size), Rng::with_seed(mix(!seed, rank as u64)));
        let unique_tag = 100 + number as usize % 30_000;
        Self { comm, rank, size, root, unique_tag, shared, own, outstanding, seed }
    }

    pub fn is_root(&self) -> bool {
        self.rank == self.root
    }

    /// Names the next call for the report of a failure.
    pub fn call<T>(&self, name: &str, len: usize) {
        let (element, root) = (type_name::<T>(), self.root);
        position::enter_call(format!("{name}, {len} of {element}, root {root}"));
    }

    /// A shared length, mostly within one element of a threshold.
    pub fn len<T>(&mut self) -> usize {
        self.part_len::<T>(1)
    }

    /// As `len`, such that either one part or all `parts` together are near a threshold.
    pub fn part_len<T>(&mut self, parts: usize) -> usize {
        let shared = &mut self.shared;
        let bytes = match shared.u8(..100) {
            0 if size_of::<T>() >= 8 => shared.choice(HUGE),
            1..9 if size_of::<T>() >= 8 => shared.choice(LONG),
            1 => shared.choice(LONG),
            9..30 => shared.choice(MEDIUM),
            30..40 => Some(shared.usize(..40_000) >> shared.u8(..10)),
            _ => shared.choice(SHORT),
        };
        let bytes = bytes.unwrap();
        let parts = if bytes >= HUGE[0] || shared.bool() { parts } else { 1 };
        (bytes / parts / size_of::<T>().max(1) + shared.usize(..3)).saturating_sub(1)
    }

    /// `count` shared lengths that differ. Some are zero.
    pub fn ragged_lens<T>(&mut self, count: usize) -> Vec<usize> {
        let longest = self.part_len::<T>(count);
        let len = |_| match self.shared.u8(..5) {
            0 => 0,
            1 => self.shared.usize(..=longest.min(5)),
            2 => self.shared.usize(..=longest),
            _ => longest,
        };
        (0..count).map(len).collect()
    }

    /// This step's input number `index`, which any rank can compute.
    pub fn input<T: Element>(&self, index: usize, len: usize) -> Vec<T> {
        self.input_by(index, len, T::from_bits)
    }

    pub fn input_by<T: Copy>(&self, index: usize, len: usize, make: fn(u64) -> T) -> Vec<T> {
        let mut rng = Rng::with_seed(mix(self.seed, index as u64));
        repeated(&Vec::from_iter((0..len.min(PERIOD)).map(|_| make(rng.u64(..)))), len)
    }

    /// The inputs 0, 1 and so on, with these lengths.
    pub fn inputs<T: Element>(&self, lens: &[usize]) -> Vec<Vec<T>> {
        lens.iter().enumerate().map(|(index, &len)| self.input(index, len)).collect()
    }

    pub fn buffer<T: Element>(&mut self, values: &[T]) -> Guarded<T> {
        Guarded::new(values, &mut self.own)
    }

    pub fn output<T: Element>(&mut self, len: usize) -> Guarded<T> {
        self.buffer(&[T::filler()].repeat(len))
    }

    /// A `Vec` with old contents, for calls that reuse its memory.
    pub fn used_vec<T: Element>(&mut self) -> Vec<T> {
        [T::filler()].repeat(self.own.usize(..600))
    }

    /// Makes `rank` late enough for the others to start their hang detection.
    pub fn nap(&mut self, rank: usize) {
        if self.rank == rank && self.size > 1 {
            thread::sleep(Duration::from_millis(self.own.u64(250..=450)));
        }
    }
}
