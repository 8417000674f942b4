//! Model checks. Loom tries the interleavings, and the stale values that a weak processor such as
//! an Arm may read, and fails on any access to the segment that is not ordered with the one before.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{self, Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;

use super::{TestComm, digits};
use crate::exchange::Payload;
use crate::op::Operands;
use crate::shm::{Channel, Geometry, Memory, Node, RingReader, Stream};
use crate::types::{Byte, Cyclic, ErrorKind, bytes};

const LINE: usize = 64;
/// A length that no test sends.
const DATA_AS_A_FLAG: u64 = 3;

struct Shared {
    words: BTreeMap<usize, AtomicU64>,
    /// Loom watches these in the place of the lines' bytes. It sees no order in locks of `std`.
    lines: BTreeMap<usize, Mutex<UnsafeCell<()>>>,
    bytes: Mutex<Vec<Byte>>,
    stores: Stores,
}

#[derive(Clone, Copy, PartialEq)]
enum Stores {
    AsWritten,
    /// To show that the check notices.
    AllRelaxed,
}

struct Model(Arc<Shared>);

impl Model {
    fn lines(&self, at: usize, len: usize) -> impl Iterator<Item = MutexGuard<'_, UnsafeCell<()>>> {
        (at / LINE..(at + len).div_ceil(LINE))
            .filter(move |_| len > 0)
            .map(|line| self.0.lines[&line].lock().unwrap())
    }
}

impl Memory for Model {
    unsafe fn load<const N: usize>(&self, at: usize, order: Ordering) -> [u64; N] {
        std::array::from_fn(|index| self.0.words[&(at + 8 * index)].load(order))
    }

    unsafe fn store<const N: usize>(&self, at: usize, words: [u64; N], order: Ordering) {
        let order = if self.0.stores == Stores::AllRelaxed { Relaxed } else { order };
        (at..).step_by(8).zip(words).for_each(|(at, word)| self.0.words[&at].store(word, order));
    }

    unsafe fn claim(&self, at: usize, value: u64) -> bool {
        self.0.words[&at].compare_exchange(0, value, Ordering::AcqRel, Ordering::Acquire).is_ok()
    }

    unsafe fn read(&self, at: usize, len: usize, work: impl FnOnce(&[Byte])) {
        self.lines(at, len).for_each(|line| line.with(|_| ()));
        let copy = self.0.bytes.lock().unwrap()[at..at + len].to_vec();
        work(&copy);
    }

    unsafe fn write(&self, at: usize, len: usize, work: impl FnOnce(&mut [Byte])) {
        self.lines(at, len).for_each(|line| line.with_mut(|_| ()));
        // In a ring, data lies where a flag was before and will be again.
        self.0.words.range(at..at + len).for_each(|(_, word)| word.store(DATA_AS_A_FLAG, Relaxed));
        let mut copy = self.0.bytes.lock().unwrap()[at..at + len].to_vec();
        work(&mut copy);
        self.0.bytes.lock().unwrap()[at..at + len].copy_from_slice(&copy);
    }
}

/// Runs `rank` on `ranks` threads, with a mailbox and a slice of one line each, and a ring of six.
fn check(ranks: usize, preemptions: usize, stores: Stores, rank: fn(&Node<Model>, usize)) {
    let geometry = Geometry {
        ranks,
        payload: LINE,
        stage: ranks * LINE,
        slice: LINE,
        plans: 4 * LINE,
        rings: 1,
        ring: 8 * LINE,
    };
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_branches = 100_000;
    builder.check(move || {
        let pairs = (0..ranks).flat_map(|from| (0..ranks).map(move |to| (from, to)));
        let mailboxes = pairs.map(|(owner, peer)| geometry.mailbox(owner, peer));
        let slots = (0..ranks).flat_map(|rank| geometry.slots(rank).step_by(LINE));
        let rings = (0..ranks).map(|rank| geometry.ring(rank, 0));
        let rings = rings.flat_map(|ring| [ring.start + 8].into_iter().chain(ring.step_by(LINE)));
        let lines = (0..ranks)
            .flat_map(|rank| rank * geometry.share() / LINE..geometry.ring(rank, 0).end / LINE);

        let shared = Arc::new(Shared {
            words: mailboxes
                .flat_map(|at| (at..at + 48).step_by(8))
                .chain(slots)
                .chain(rings)
                .map(|at| (at, AtomicU64::new(0)))
                .collect(),
            lines: lines.map(|line| (line, Mutex::new(UnsafeCell::new(())))).collect(),
            bytes: Mutex::new(bytes::of(&vec![0_u8; ranks * geometry.share()]).to_vec()),
            stores,
        });
        for me in 0..ranks {
            // SAFETY: the model starts as zero, and each thread has its own rank.
            let node = unsafe { Node::new(Model(shared.clone()), geometry, me) };
            let work = loom::thread::Builder::new().stack_size(1 << 15);
            work.spawn(move || rank(&node, me)).unwrap();
        }
    });
}

fn everyone(node: &Node<Model>, me: usize) -> TestComm<'_, Model> {
    TestComm::new(node, (0..node.geometry.ranks).collect(), me, loom::thread::yield_now)
}

/// Reduces `len` elements, and checks that they spell the members in order.
fn spell(comm: &TestComm<'_, Model>, len: usize, root: Option<usize>) {
    let (members, index) = (&comm.host.members, comm.host.index);
    let own = members[index] as u64 + 1;
    let mut values = vec![own; len];
    comm.reduce(&mut values, &digits(), root).unwrap();
    let all = members.iter().fold(0, |all, &member| all << 4 | (member as u64 + 1));
    assert_eq!(values, vec![if root.is_none_or(|root| root == index) { all } else { own }; len]);
}

#[test]
fn mailboxes_are_reused_safely() {
    check(2, 4, Stores::AsWritten, |node, me| {
        [1, 8, 2].into_iter().for_each(|len| spell(&everyone(node, me), len, None));
    });
}

#[test]
#[should_panic(expected = "Causality violation")]
fn a_relaxed_flag_is_noticed() {
    // A stale header would be a mismatch, which is not what this test is after.
    check(2, 1, Stores::AllRelaxed, |node, me| {
        let _ = everyone(node, me).reduce(&mut [1], &digits(), None);
    });
}

#[test]
fn stages_are_reused_safely() {
    check(2, 2, Stores::AsWritten, |node, me| {
        spell(&everyone(node, me), 40, None);
        spell(&everyone(node, me), 20, Some(1));
    });
}

#[test]
fn three_ranks_reduce_in_cells() {
    check(3, 0, Stores::AsWritten, |node, me| spell(&everyone(node, me), 24, None));
    check(3, 0, Stores::AsWritten, |node, me| spell(&everyone(node, me), 24, Some(2)));
}

#[test]
fn three_ranks_scan_in_cells() {
    check(3, 0, Stores::AsWritten, |node, me| {
        let (comm, mut values) = (everyone(node, me), [me as u64 + 1; 24]);
        comm.on_stages(&mut values, |stages, data| stages.scan(data, &super::digits())).unwrap();
        assert_eq!(values, [[0x1, 0x12, 0x123][me]; 24]);
    });
}

#[test]
fn broadcasts_and_gathers_follow_each_other() {
    check(2, 2, Stores::AsWritten, |node, me| {
        let (comm, cyclic) = (everyone(node, me), Cyclic { len: 160, block: 8, ranks: 2 });
        let mut values: [u64; 20] =
            std::array::from_fn(|i| if i % 2 == me { i as u64 } else { 99 });
        comm.on_stages(&mut values, |stages, all| stages.gather_cyclic(cyclic, all)).unwrap();
        assert!(values.into_iter().eq(0..20));
        values.fill(me as u64);
        comm.on_stages(&mut values, |stages, data| stages.broadcast(1, data)).unwrap();
        assert_eq!(values, [1; 20]);
        values.fill(me as u64);
        let span = |member: usize| [0..24, 24..160][member].clone();
        comm.on_stages(&mut values, |stages, all| stages.gather_spans(all, &span)).unwrap();
        assert!(values[..3] == [0; 3] && values[3..] == [1; 17]);
    });
}

#[test]
fn three_ranks_gather_and_broadcast() {
    check(3, 0, Stores::AsWritten, |node, me| {
        let (comm, mut values) = (everyone(node, me), [me as u64; 12]);
        let span = |member: usize| [0..8, 8..88, 88..96][member].clone();
        comm.on_stages(&mut values, |stages, all| stages.gather_spans(all, &span)).unwrap();
        assert!(values[0] == 0 && values[1..11] == [1; 10] && values[11] == 2);
    });
    check(3, 0, Stores::AsWritten, |node, me| {
        let (comm, mut values) = (everyone(node, me), [me as u64; 20]);
        comm.on_stages(&mut values, |stages, data| stages.broadcast(1, data)).unwrap();
        assert_eq!(values, [1; 20]);
    });
}

#[test]
fn communicators_overlap() {
    check(3, 0, Stores::AsWritten, |node, me| {
        for (members, len) in [(vec![0, 1], 9), (vec![1, 2], 9), (vec![0, 1, 2], 1)] {
            if let Some(index) = members.iter().position(|&member| member == me) {
                spell(&TestComm::new(node, members, index, loom::thread::yield_now), len, None);
            }
        }
    });
}

#[test]
fn all_learn_of_a_mismatch_and_go_on() {
    check(3, 0, Stores::AsWritten, |node, me| {
        let (comm, mut values) = (everyone(node, me), vec![1; if me == 0 { 30 } else { 1 }]);
        let error = comm.reduce(&mut values, &digits(), None).unwrap_err();
        assert!(error.kind() == ErrorKind::Mismatch && values.iter().all(|&value| value == 1));
        spell(&comm, 1, None);
    });
}

/// Waits for room, which there is for one channel only, and connects it as a plan's set-up does.
fn connect(node: &Node<Model>, me: usize, room: usize) -> Channel<0> {
    let slot = loop {
        node.reclaim();
        match node.reserve(room) {
            Some(slot) => break slot,
            None => loom::thread::yield_now(),
        }
    };
    let (own, mut offsets) = (slot.offset(), [0_usize; 2]);
    bytes::overwrite(&mut offsets, |all| {
        everyone(node, me).exchange(0, Payload::join(Operands::Into(bytes::of_one(&own), all)))
    })
    .unwrap();
    // SAFETY: the other rank does the same.
    unsafe { node.connect(slot, offsets[1 - me]) }
}

fn post(node: &Node<Model>, channel: &Channel<0>, values: &[usize]) {
    let data = bytes::of(values);
    node.post_with(channel, 0, [], data.len(), |room| room.copy_from_slice(data));
}

fn expect(node: &Node<Model>, channel: &Channel<0>, values: &[usize]) {
    let compare = |_, sent: &mut [Byte]| {
        assert!(sent.chunks(8).map(|word| bytes::read::<usize>(word).unwrap()).eq(values.to_vec()))
    };
    while !node.take_with(channel, 1, compare) {
        loom::thread::yield_now();
    }
}

#[test]
fn the_slots_of_a_plan_change_hands() {
    check(2, 3, Stores::AsWritten, |node, me| {
        let channel = connect(node, me, LINE);
        for (turn, len) in [8, 1, 8].into_iter().enumerate() {
            post(node, &channel, &vec![2 * turn + me; len]);
            expect(node, &channel, &vec![2 * turn + 1 - me; len]);
        }
    });
}

#[test]
fn a_slot_is_used_again_only_once_both_ranks_have_closed_it() {
    check(2, 2, Stores::AsWritten, |node, me| {
        // Rank 0 drops the plan half way, and rank 1 can still finish.
        let channel = connect(node, me, LINE);
        post(node, &channel, &[me; 8]);
        if me == 1 {
            expect(node, &channel, &[0; 8]);
        }
        node.close(channel);
        let channel = connect(node, me, 2 * LINE);
        post(node, &channel, &[2 + me; 16]);
        expect(node, &channel, &[3 - me; 16]);
    });
}

#[test]
fn streams_of_two_lengths_end_together() {
    check(2, 3, Stores::AsWritten, |node, me| {
        let of = |rank: usize| Vec::from_iter((0..[20, 3][rank]).map(|i| 100 * rank + i));
        let (own, mut theirs) = (of(me), vec![0; of(1 - me).len()]);
        let run = |incoming: &mut [Byte]| {
            let stream = &mut Stream::new(1 - me, bytes::of(&own), incoming);
            while !stream.is_over() {
                if !node.advance(&node.mailboxes[1 - me], stream, 1) {
                    loom::thread::yield_now();
                }
            }
            Ok(())
        };
        bytes::overwrite(&mut theirs, run).unwrap();
        assert_eq!(theirs, of(1 - me));
        spell(&everyone(node, me), 1, None);
    });
}

#[test]
fn groups_reduce_and_broadcast() {
    const PLACES: [[u32; 3]; 3] = [[0; 3], [1; 3], [1; 3]];
    check(3, 0, Stores::AsWritten, |node, me| spell(&everyone(node, me).placed(&PLACES), 16, None));
    check(3, 0, Stores::AsWritten, |node, me| {
        let (comm, mut values) = (everyone(node, me).placed(&PLACES), [me as u64; 20]);
        comm.on_stages(&mut values, |stages, data| stages.broadcast(2, data)).unwrap();
        assert_eq!(values, [2; 20]);
    });
}

/// Rank 1 sends records of so many words to rank 0, through a ring whose end they meet half way
/// through a record.
fn pass_records(node: &Node<Model>, me: usize) {
    let records = [9, 1, 10, 11, 12].into_iter().enumerate().map(|(at, len)| vec![at; len]);
    if me == 1 {
        let mut writer = node.claim_ring(0, 7).unwrap();
        for record in records {
            let data = bytes::of(&record);
            while !node.write_record(&mut writer, data.len(), |room| room.copy_from_slice(data)) {
                loom::thread::yield_now();
            }
        }
        return;
    }
    let (mut reader, writer) = await_ring(node);
    assert_eq!(writer, 7);
    for record in records {
        let is_right = |sent: &[Byte]| {
            assert!(
                sent.chunks(8).map(|word| bytes::read::<usize>(word).unwrap()).eq(record.clone())
            );
            true
        };
        while !node.read_record(&mut reader, is_right) {
            loom::thread::yield_now();
        }
    }
}

fn await_ring(node: &Node<Model>) -> (RingReader, usize) {
    loop {
        match node.open_ring() {
            Some(ring) => return ring,
            None => loom::thread::yield_now(),
        }
    }
}

#[test]
fn a_ring_is_reused_safely() {
    check(2, 2, Stores::AsWritten, pass_records);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn a_relaxed_flag_in_a_ring_is_noticed() {
    check(2, 1, Stores::AllRelaxed, pass_records);
}

#[test]
fn of_two_ranks_one_gets_the_last_ring() {
    check(3, 2, Stores::AsWritten, |node, me| {
        if me == 0 {
            let (mut reader, writer) = await_ring(node);
            let is_its = |sent: &[Byte]| bytes::read::<usize>(sent).unwrap() == writer;
            while !node.read_record(&mut reader, is_its) {
                loom::thread::yield_now();
            }
            assert!(node.open_ring().is_none());
        } else if let Some(mut writer) = node.claim_ring(0, me) {
            assert!(node.write_record(&mut writer, 8, |it| it.copy_from_slice(bytes::of_one(&me))));
        }
    });
}
