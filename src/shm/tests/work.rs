//! Counts the bytes that a rank moves and the flags that it waits for, as ranks grow in number.
//!
//! `cargo test --lib shm::tests::work -- --nocapture` prints the table.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::thread;

use super::reduce;
use crate::data::bytes::{self, Byte};
use crate::op::{Sum, Typed};
use crate::shm::memory::Memory;
use crate::shm::{Geometry, HostRanks, Idle, Node};

struct Share {
    words: Vec<AtomicU64>,
    bytes: Mutex<Vec<Byte>>,
}

struct Counting<'a> {
    shares: &'a [Share],
    share: usize,
    moved: Cell<usize>,
}

impl Counting<'_> {
    fn word(&self, at: usize) -> &AtomicU64 {
        &self.shares[at / self.share].words[at % self.share / 128 * 2 + at % 16 / 8]
    }

    fn lock(&self, at: usize) -> (MutexGuard<'_, Vec<Byte>>, usize) {
        (self.shares[at / self.share].bytes.lock().unwrap(), at % self.share)
    }

    fn copy(&self, at: usize, len: usize) -> Vec<Byte> {
        self.moved.set(self.moved.get() + len);
        let (share, start) = self.lock(at);
        share[start..start + len].to_vec()
    }
}

impl Memory for Counting<'_> {
    fn load(&self, at: usize, order: Ordering) -> u64 {
        self.word(at).load(order)
    }

    fn store(&self, at: usize, value: u64, order: Ordering) {
        self.word(at).store(value, order);
    }

    fn read(&self, at: usize, len: usize, work: impl FnOnce(&[Byte])) {
        work(&self.copy(at, len));
    }

    fn write(&self, at: usize, len: usize, work: impl FnOnce(&mut [Byte])) {
        let mut copy = self.copy(at, len);
        work(&mut copy);
        let (mut share, start) = self.lock(at);
        share[start..start + len].copy_from_slice(&copy);
    }
}

impl Idle for Cell<usize> {
    fn until(&self, _: usize, mut ready: impl FnMut() -> Option<u64>) -> u64 {
        self.set(self.get() + 1);
        std::iter::repeat_with(|| (ready(), thread::yield_now()).0).flatten().next().unwrap()
    }
}

/// The most bytes and the most flags of any rank in one all-reduce of `len` words.
fn work(ranks: usize, len: usize) -> (usize, usize) {
    let geometry = Geometry::new(ranks).unwrap();
    let share = geometry.share();
    let new = |_| Share {
        words: (0..share / 64).map(|_| AtomicU64::new(0)).collect(),
        bytes: Mutex::new(bytes::of(&vec![0_u8; share]).to_vec()),
    };
    let shares: Vec<_> = (0..ranks).map(new).collect();
    let rank = |me: usize| {
        let node = Node::new(Counting { shares: &shares, share, moved: Cell::new(0) }, geometry);
        let (group, flags) = (HostRanks::new(&geometry, (0..ranks).collect(), me), Cell::new(0));
        let mut values = vec![1; len];
        reduce(&node.party(&group, 0, 0, &flags), &mut values, &Typed::<u64, _>::new(Sum), None)
            .unwrap();
        assert!(values == vec![ranks as u64; len]);
        (node.memory.moved.get(), flags.get())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..ranks).map(|me| scope.spawn(move || rank(me))).collect();
        let counts = threads.into_iter().map(|thread| thread.join().unwrap());
        counts.fold((0, 0), |most, own| (most.0.max(own.0), most.1.max(own.1)))
    })
}

#[test]
fn work_per_rank_stays_flat_or_grows_as_log_p() {
    const LONG: usize = 131_072;
    println!("ranks | 8 B: bytes, flags | 1 MiB: bytes, flags");
    for ranks in [2, 8, 32, 64, 100, 128] {
        let (short, long) = (work(ranks, 1), work(ranks, LONG));
        println!("{ranks:5} | {short:?} | {long:?}");
        let steps = ranks.next_power_of_two().ilog2() as usize;
        assert!(short.0 <= 16 * steps && short.1 <= steps);
        assert!(long.0 < 5 * 8 * LONG && long.1 <= 40 * steps);
    }
}

#[test]
fn the_window_stays_under_a_mebibyte_a_rank() {
    assert!((2..=3072).all(|ranks| Geometry::new(ranks).unwrap().share() < 1 << 20));
    assert!(Geometry::new(3073).is_none());
}
