//! Counts the bytes that a rank moves and the flags that it waits for, as ranks grow in number.
//!
//! `cargo test --lib transport::tests::work -- --nocapture` prints the table.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::thread;

use super::TestComm;
use crate::data::{Byte, bytes};
use crate::op::{Sum, Typed};
use crate::shm::{Geometry, Memory, Node};

struct Share {
    words: Vec<AtomicU64>,
    bytes: Mutex<Vec<Byte>>,
}

struct Counting<'a> {
    shares: &'a [Share],
    share: usize,
    moved: Cell<usize>,
    flags: Cell<usize>,
}

impl Counting<'_> {
    fn word(&self, at: usize) -> &AtomicU64 {
        &self.shares[at / self.share].words[at % self.share / 128 * 6 + at % 64 / 8]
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
    unsafe fn load(&self, at: usize, words: &mut [u64], order: Ordering) {
        // The words behind a flag are read once, when the flag has been seen.
        self.flags.set(self.flags.get() + usize::from(at % 64 == 8));
        (at..).step_by(8).zip(words).for_each(|(at, word)| *word = self.word(at).load(order));
    }

    unsafe fn store(&self, at: usize, words: &[u64], order: Ordering) {
        (at..).step_by(8).zip(words).for_each(|(at, &word)| self.word(at).store(word, order));
    }

    unsafe fn read(&self, at: usize, len: usize, work: impl FnOnce(&[Byte])) {
        work(&self.copy(at, len));
    }

    unsafe fn write(&self, at: usize, len: usize, work: impl FnOnce(&mut [Byte])) {
        let mut copy = self.copy(at, len);
        work(&mut copy);
        let (mut share, start) = self.lock(at);
        share[start..start + len].copy_from_slice(&copy);
    }
}

/// The most bytes and the most flags of any rank in one all-reduce of `len` words.
fn work(ranks: usize, len: usize) -> (usize, usize) {
    let geometry = Geometry::new(ranks).unwrap();
    let share = geometry.share();
    let new = |_| Share {
        words: (0..share / 128 * 6).map(|_| AtomicU64::new(0)).collect(),
        bytes: Mutex::new(bytes::of(&vec![0_u8; share]).to_vec()),
    };
    let shares: Vec<_> = (0..ranks).map(new).collect();
    let rank = |me: usize| {
        let memory = Counting { shares: &shares, share, moved: Cell::new(0), flags: Cell::new(0) };
        // SAFETY: the shares start as zero, and each thread has its own rank.
        let (node, mut values) = (unsafe { Node::new(memory, geometry, me) }, vec![1; len]);
        let comm = TestComm::new(&node, (0..ranks).collect(), me, thread::yield_now);
        comm.reduce(&mut values, &Typed::<u64, _>::new(Sum), None).unwrap();
        assert!(values == vec![ranks as u64; len]);
        (node.memory.moved.get(), node.memory.flags.get())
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
fn the_segment_stays_under_a_mebibyte_a_rank() {
    assert!((2..=3072).all(|ranks| Geometry::new(ranks).unwrap().share() < 1 << 20));
    assert!(Geometry::new(3073).is_none());
}
