//! Counts the bytes that a rank moves and the flags that it waits for, as ranks grow in number,
//! and the bytes that cross between the caches and sockets of a described machine.
//!
//! `cargo test --lib exchange::tests::work -- --nocapture` prints the tables.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::thread;

use super::TestComm;
use crate::op::{Sum, Typed};
use crate::shm::{Geometry, Memory, Node, Place};
use crate::types::{Byte, bytes};

struct Share {
    words: Vec<AtomicU64>,
    bytes: Mutex<Vec<Byte>>,
}

#[derive(Default)]
struct Counting<'a> {
    shares: &'a [Share],
    share: usize,
    /// Where each rank runs, and where this one does.
    places: &'a [Place],
    place: Place,
    moved: Cell<usize>,
    /// The bytes that it has used in the shares of other caches, and of other sockets.
    across_caches: Cell<usize>,
    across_sockets: Cell<usize>,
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
        let (own, theirs) = (self.place, self.places[at / self.share]);
        if own != theirs {
            self.across_caches.set(self.across_caches.get() + len);
        }
        if own[0] != theirs[0] {
            self.across_sockets.set(self.across_sockets.get() + len);
        }
        let (share, start) = self.lock(at);
        share[start..start + len].to_vec()
    }
}

impl Memory for Counting<'_> {
    unsafe fn load<const N: usize>(&self, at: usize, order: Ordering) -> [u64; N] {
        // The words behind a flag are read once, when the flag has been seen.
        self.flags.set(self.flags.get() + usize::from(at % 64 == 8));
        std::array::from_fn(|index| self.word(at + 8 * index).load(order))
    }

    unsafe fn store<const N: usize>(&self, at: usize, words: [u64; N], order: Ordering) {
        (at..).step_by(8).zip(words).for_each(|(at, word)| self.word(at).store(word, order));
    }

    unsafe fn claim(&self, _: usize, _: u64) -> bool {
        unreachable!("collectives use no rings")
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

/// The most bytes and flags of any rank, and the bytes of all that cross caches and sockets.
#[derive(Default)]
struct Work {
    bytes: usize,
    flags: usize,
    across_caches: usize,
    across_sockets: usize,
}

/// The work when ranks at `places` each make `call`.
fn work(places: &[Place], call: impl Fn(TestComm<'_, Counting<'_>>) + Sync) -> Work {
    let (ranks, call) = (places.len(), &call);
    let geometry = Geometry::new(ranks).unwrap();
    let share = geometry.share();
    let new = |_| Share {
        words: (0..share / 128 * 6).map(|_| AtomicU64::new(0)).collect(),
        bytes: Mutex::new(bytes::of(&vec![0_u8; share]).to_vec()),
    };
    let shares: &[Share] = &Vec::from_iter((0..ranks).map(new));
    let rank = move |me: usize| {
        let memory = Counting { shares, share, places, place: places[me], ..Counting::default() };
        // SAFETY: the shares start as zero, and each thread has its own rank.
        let node = unsafe { Node::new(memory, geometry, me) };
        call(TestComm::new(&node, (0..ranks).collect(), me, thread::yield_now));
        Work {
            bytes: node.memory.moved.get(),
            flags: node.memory.flags.get(),
            across_caches: node.memory.across_caches.get(),
            across_sockets: node.memory.across_sockets.get(),
        }
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..ranks).map(|me| scope.spawn(move || rank(me))).collect();
        let counts = threads.into_iter().map(|thread| thread.join().unwrap());
        counts.fold(Work::default(), |all, own| Work {
            bytes: all.bytes.max(own.bytes),
            flags: all.flags.max(own.flags),
            across_caches: all.across_caches + own.across_caches,
            across_sockets: all.across_sockets + own.across_sockets,
        })
    })
}

type Collective = fn(TestComm<'_, Counting<'_>>, usize);

fn sum(comm: TestComm<'_, Counting<'_>>, len: usize) {
    let mut values = vec![1; len];
    comm.reduce(&mut values, &Typed::<u64, _>::new(Sum), None).unwrap();
    assert!(values == vec![comm.host.members.len() as u64; len]);
}

#[test]
fn work_per_rank_stays_flat_or_grows_as_log_p() {
    const LONG: usize = 131_072;
    println!("ranks | 8 B: bytes, flags | 1 MiB: bytes, flags");
    for ranks in [2, 8, 32, 100, 128] {
        let [short, long] = [1, LONG].map(|len| work(&vec![[0; 3]; ranks], |comm| sum(comm, len)));
        println!("{ranks:5} | {}, {} | {}, {}", short.bytes, short.flags, long.bytes, long.flags);
        let steps = ranks.next_power_of_two().ilog2() as usize;
        assert!(short.bytes <= 16 * steps && short.flags <= steps);
        assert!(long.bytes < 5 * 8 * LONG && long.flags <= 40 * steps);
    }
}

/// Two sockets, each with two NUMA nodes of four caches. The ranks are spread evenly.
#[test]
fn long_calls_cross_a_socket_once_in_each_direction() {
    const LEN: usize = 16_384;
    println!("ranks | call | buffers across caches, sockets: in groups | without");
    for ranks in [32, 64, 128] {
        // On 64 ranks they are dealt to the caches in turn.
        let cache = |rank: u32| if ranks == 64 { rank % 16 } else { rank * 16 / ranks };
        let places = Vec::from_iter((0..ranks).map(cache).map(|at| [at / 8, at / 4, at]));
        let broadcast = |comm: TestComm<'_, Counting<'_>>, len: usize| {
            let mut values = vec![comm.host.index as u64; len];
            comm.on_stages(&mut values, |stages, data| stages.broadcast(21, data)).unwrap();
            assert!(values == vec![21; len]);
        };
        let calls: [(_, Collective, _); 2] = [("all-reduce", sum, 2), ("broadcast", broadcast, 1)];
        for (name, call, directions) in calls {
            let grouped = work(&places, |comm| call(comm.placed(&places), LEN));
            let plain = work(&places, |comm| call(comm, LEN));
            let buffers = |work: &Work| {
                [work.across_caches, work.across_sockets]
                    .map(|bytes| bytes as f64 / (8 * LEN) as f64)
            };
            println!("{ranks:5} | {name} | {:.1?} | {:.1?}", buffers(&grouped), buffers(&plain));
            assert_eq!(grouped.across_sockets, directions * 8 * LEN);
            assert!(
                grouped.across_caches <= directions * 18 * 8 * LEN && grouped.bytes < 6 * 8 * LEN
            );
        }
    }
}

#[test]
fn the_segment_stays_under_four_mebibytes_and_short_calls_fit() {
    let geometry = |ranks| Geometry::new(ranks).unwrap();
    assert!((2..=8448).all(|ranks| geometry(ranks).with_spare(usize::MAX).share() < 4 << 20));
    let rings = |ranks| geometry(ranks).with_spare(usize::MAX).rings;
    assert_eq!([2, 8, 33, 128].map(rings), [1, 7, 32, 32]);
    assert!((2..=256).all(|ranks| geometry(ranks).payload >= 4096));
    assert!(Geometry::new(8449).is_none());
}

#[test]
fn a_length_between_powers_of_two_takes_no_more_rounds() {
    let flags = |len| work(&[Place::default(); 2], |comm| sum(comm, len)).flags;
    assert_eq!(flags(50_000), flags(65_536));
}
