//! The exchange on every kind of schedule, with all ranks on one thread and queues between them.

use std::collections::{HashMap, VecDeque};

use crate::exchange::{
    Exchange, Header, Link, Payload, Radix, Role, Step, Workspace, recursive_doubling,
};
use crate::op::{self, Kernel, Operands, Typed};
use crate::types::{Byte, bytes, mix};

type Queues = HashMap<[usize; 2], VecDeque<(Header, Vec<Byte>)>>;

struct Wires<'a> {
    rank: usize,
    queues: &'a mut Queues,
}

impl Link for Wires<'_> {
    fn start(&mut self, step: &Step, header: &Header, payload: &[Byte]) {
        if step.role.sends() {
            let queue = self.queues.entry([self.rank, step.peer]).or_default();
            queue.push_back((*header, payload.to_vec()));
        }
    }

    fn finish(&mut self, step: &Step, take: impl FnOnce(&Header, &[Byte])) -> bool {
        if matches!(step.role, Role::ToChild | Role::ToOtherPair) {
            return true;
        }
        let next = self.queues.entry([step.peer, self.rank]).or_default().pop_front();
        next.map(|(header, payload)| take(&header, &payload)).is_some()
    }
}

/// The leaders of jobs of many sizes, with few and with many ranks on a host.
fn layouts() -> impl Iterator<Item = (usize, Vec<usize>)> {
    let mut rng = fastrand::Rng::with_seed(3);
    (2..70).flat_map(|size| [(size, 1), (size, 3), (size, 20)]).map(move |(size, one_in)| {
        (size, Vec::from_iter((0..size).filter(|&rank| rank == 0 || rng.u8(..one_in) == 0)))
    })
}

/// Runs one exchange, and returns each rank's status.
fn run(
    leaders: &[usize],
    radix: Radix,
    headers: &[Header],
    payloads: &mut [Payload<'_>],
) -> Vec<u32> {
    let size = headers.len();
    let mut queues = Queues::new();
    let mut ranks = Vec::from_iter((0..size).map(|rank| {
        let steps = recursive_doubling(rank, size, leaders, radix);
        (steps, Exchange::new(headers[rank]), Workspace::default())
    }));
    let mut statuses = vec![None; size];
    for rank in (0..size).cycle().take(100 * size) {
        let (steps, exchange, workspace) = &mut ranks[rank];
        let wires = &mut Wires { rank, queues: &mut queues };
        statuses[rank] =
            statuses[rank].or_else(|| exchange.poll(steps, wires, workspace, &mut payloads[rank]));
    }
    assert!(queues.values().all(VecDeque::is_empty));
    statuses.into_iter().map(|status| status.expect("the exchange has ended")).collect()
}

/// Each rank's output, where each has one value of `inputs`.
fn outputs(
    leaders: &[usize],
    radix: Radix,
    inputs: &[[u64; 2]],
    output_len: usize,
    kernel: &dyn Kernel,
    payload: impl for<'a> Fn(Operands<'a>, &'a dyn Kernel) -> Payload<'a>,
) -> Vec<Vec<[u64; 2]>> {
    let mut outputs = vec![vec![[7, 7]; output_len]; inputs.len()];
    let mut payloads = Vec::from_iter(inputs.iter().zip(&mut outputs).map(|(input, output)| {
        payload(Operands::Into(bytes::of_one(input), bytes::of_numbers(output)), kernel)
    }));
    let headers = vec![Header::default(); inputs.len()];
    assert!(run(leaders, radix, &headers, &mut payloads).iter().all(|&status| status == 0));
    outputs
}

fn in_place(operands: Operands<'_>) -> &mut [Byte] {
    let Operands::InPlace(data) = operands.into_place() else { unreachable!("it has an output") };
    data
}

#[test]
fn joins_reductions_and_scans_keep_rank_order() {
    let append = &Typed::new(op::from_fn(|[start, middle]: [u64; 2], [next, end]| {
        assert_eq!(middle, next);
        [start, end]
    }));
    for (size, leaders) in layouts() {
        let ranges = Vec::from_iter((0..size as u64).map(|rank| [rank, rank + 1]));
        for radix in [Radix::Two, Radix::Four] {
            let joined = outputs(&leaders, radix, &ranges, size, append, |it, _| Payload::join(it));
            let reduced =
                outputs(&leaders, radix, &ranges, 1, append, |it, op| Payload::reduce(it, op));
            let scanned = outputs(&leaders, radix, &ranges, 1, append, |it, op| {
                Payload::exclusive_scan(in_place(it), op)
            });
            let with_own = outputs(&leaders, radix, &ranges, 1, append, |it, op| {
                Payload::scan(in_place(it), op)
            });
            for rank in 0..size {
                assert_eq!(with_own[rank], [[0, rank as u64 + 1]]);
                assert_eq!(joined[rank], ranges);
                assert_eq!(reduced[rank], [[0, size as u64]]);
                assert_eq!(scanned[rank], [[0, rank.max(1) as u64]]);
            }
        }
    }
}

#[test]
fn all_ranks_bracket_alike_with_either_radix() {
    let hash = &Typed::new(op::from_fn(|[left, _]: [u64; 2], [right, _]| [mix(left, right), 0]));
    for (size, leaders) in layouts() {
        let inputs = Vec::from_iter((0..size as u64).map(|rank| [rank, 0]));
        let [two, four] = [Radix::Two, Radix::Four].map(|radix| {
            outputs(&leaders, radix, &inputs, 1, hash, |it, op| Payload::reduce(it, op))
        });
        assert!(two.iter().chain(&four).all(|result| *result == two[0]));
    }
}

/// Whether extents are compared depends on what has been heard of failures, and so on the order of merges.
#[test]
fn all_ranks_end_with_one_status() {
    let mut rng = fastrand::Rng::with_seed(4);
    for (size, leaders) in layouts() {
        let mut headers = vec![Header::default(); size];
        headers[rng.usize(..size)].status = Header::FAILED;
        headers[rng.usize(..size)].words[3] = 1;
        let mut payloads = Vec::from_iter((0..size).map(|_| Payload::NONE));
        let statuses = run(&leaders, Radix::Four, &headers, &mut payloads);
        assert!(statuses[0] != 0 && statuses.iter().all(|&status| status == statuses[0]));
    }
}
