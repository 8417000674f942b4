//! Reductions and scans, and their model: a fold in rank order with functions of its own.

use std::{any::type_name, thread};

use rankwise::ErrorKind;
use rankwise::op::{self, BitXor, Max, Min, Op, Product, SparseSum, Sum, SumAsF32};

use crate::distributed::block;
use crate::element::{Element, Record, ZeroSized, same};
use crate::step::{PERIOD, Step, repeated};
use crate::{Outcome, is_skipped};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    AllReduce,
    Reduce,
    ReduceScatter,
    Scan,
    ExclusiveScan,
    StartAllReduce,
    StartReduce,
    Plan,
}

/// How to make an op's operands, and what it should do with them.
#[derive(Clone, Copy)]
pub struct Model<T>(fn(u64) -> T, fn(T, T) -> T);

pub const FLOAT_SUM: Model<f64> = Model(<f64 as Element>::from_bits, |a, b| a + b);
const BYTE_SUM: Model<u8> = Model(u8::from_bits, u8::wrapping_add);
const COMPOSITION: Model<u64> = Model(|bits| bits | 1 << 32, compose);

impl<T: Element> Model<T> {
    pub fn input(self, step: &Step, index: usize, len: usize) -> Vec<T> {
        step.input_by(index, len, self.0)
    }

    /// The fold of the inputs with these indices.
    pub fn fold(self, step: &Step, indices: impl Iterator<Item = usize>, len: usize) -> Vec<T> {
        let join = |a: Vec<T>, b: Vec<T>| a.iter().zip(b).map(|(&a, b)| self.1(a, b)).collect();
        let period = indices.map(|index| self.input(step, index, len.min(PERIOD))).reduce(join);
        repeated(&period.unwrap(), len)
    }
}

/// Composes maps x → ax + b, with a in the upper half. This is associative but does not commute.
fn compose(first: u64, second: u64) -> u64 {
    let [a, b, c, d] = [first >> 32, first, second >> 32, second].map(|half| half as u32);
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(b.wrapping_mul(c).wrapping_add(d))
}

fn mostly_zero(bits: u64) -> f64 {
    if bits >> 59 == 0 { Element::from_bits(bits) } else { 0.0 }
}

/// Makes `call` with an op that the ranks draw together.
pub fn any(step: &mut Step, call: Call) -> Outcome {
    match step.shared.u8(..24) {
        0 if is_skipped("zero_sized") => Ok(()),
        0 => with(step, call, op::from_fn(|a: ZeroSized, _| a), Model(|_| [], |_, _| [])),
        1 | 2 => with(step, call, Sum, BYTE_SUM),
        3 => with(step, call, Product, Model(|bits| bits | 1, u64::wrapping_mul)),
        4 => with(step, call, Max, Model(|bits| bits, u64::max)),
        5 => with(step, call, BitXor, Model(|bits| bits, |a, b| a ^ b)),
        6 => with(step, call, Min, Model(FLOAT_SUM.0, f64::min)),
        7..10 => with(step, call, op::from_fn(compose), COMPOSITION),
        10 | 11 => {
            let model = Model(Record::from_bits, |a, b| if b.key < a.key { b } else { a });
            with(step, call, op::min_by_key(|record: &Record| record.key), model)
        }
        12 | 13 => with(step, call, SparseSum, Model(mostly_zero, FLOAT_SUM.1)),
        14 => with(step, call, SparseSum, FLOAT_SUM),
        15 | 16 => with(step, call, SumAsF32, FLOAT_SUM),
        _ => with(step, call, Sum, FLOAT_SUM),
    }
}

fn with<T: Element, O>(step: &mut Step, call: Call, op: O, model: Model<T>) -> Outcome
where
    O: Op<T> + Send + 'static,
{
    let Step { comm, rank, size, root, .. } = *step;
    let len = if step.shared.u8(..8) == 0 { 1 } else { step.len::<T>() };
    let own = model.input(step, rank, len);
    let expected = match call {
        Call::Reduce | Call::StartReduce if rank != root => own.clone(),
        Call::Scan => model.fold(step, 0..rank + 1, len),
        Call::ExclusiveScan => model.fold(step, 0..rank.max(1), len),
        _ => model.fold(step, 0..size, len),
    };
    let by_value = len == 1 && step.own.bool();
    let into = step.own.bool() && !(call == Call::AllReduce && is_skipped("all_reduce_into"));
    let form = format!("{call:?} with {} (value: {by_value}, into: {into})", type_name::<O>());
    step.call::<T>(&form, len);
    let (mut buf, mut afterwards) = (step.buffer(&own), &own);
    match call {
        Call::AllReduce if by_value => same(&[comm.all_reduce_value(own[0], op)?], &expected),
        Call::Scan if by_value => same(&[comm.scan_value(own[0], op)?], &expected),
        Call::ExclusiveScan if by_value => {
            assert_eq!(comm.exclusive_scan_value(own[0], op)?, (rank > 0).then_some(expected[0]));
        }
        Call::AllReduce if into => {
            let mut out = step.output(len);
            comm.all_reduce_into(buf.get(), out.get_mut(), op)?;
            out.holds(&expected);
        }
        Call::AllReduce | Call::Reduce | Call::Scan | Call::ExclusiveScan => {
            match call {
                Call::AllReduce => comm.all_reduce(buf.get_mut(), op)?,
                Call::Reduce => comm.reduce(root, buf.get_mut(), op)?,
                Call::Scan => comm.scan(buf.get_mut(), op)?,
                _ => comm.exclusive_scan(buf.get_mut(), op)?,
            }
            afterwards = &expected;
        }
        Call::ReduceScatter if into => {
            let mut out = step.output(block(len, size, rank).len());
            comm.reduce_scatter_into(buf.get(), out.get_mut(), op)?;
            out.holds(&expected[block(len, size, rank)]);
        }
        Call::ReduceScatter => {
            same(&comm.reduce_scatter(buf.get(), op)?, &expected[block(len, size, rank)]);
        }
        Call::StartAllReduce | Call::StartReduce => {
            let request = match call {
                Call::StartReduce => comm.start_reduce(root, own, op)?,
                _ => comm.start_all_reduce(own, op)?,
            };
            step.outstanding.keep_or_drop(request, expected, &mut step.own);
            return Ok(());
        }
        Call::Plan => return repeat(step, comm.plan_all_reduce(own, op)?, model, expected),
    }
    buf.holds(afterwards);
    Ok(())
}

/// Runs a plan a few times, and leaves its last run outstanding.
fn repeat<T: Element>(
    step: &mut Step,
    mut plan: rankwise::Plan<T>,
    model: Model<T>,
    mut expected: Vec<T>,
) -> Outcome {
    let len = expected.len();
    for run in 1..step.shared.usize(1..5) {
        plan.start()?;
        if step.shared.bool() {
            step.comm.barrier()?;
        }
        let polls = step.own.bool();
        while polls && !crate::broken::is_broken() && !plan.test()? {
            thread::yield_now();
        }
        same(plan.wait()?, &expected);
        let first = run * step.size;
        plan.values_mut()?.copy_from_slice(&model.input(step, first + step.rank, len));
        expected = model.fold(step, first..first + step.size, len);
    }
    plan.start()?;
    if step.own.u8(..6) > 0 {
        step.outstanding.defer(move || plan.wait().map(|got| same(got, &expected)));
    }
    Ok(())
}

pub fn batch(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, root, .. } = *step;
    let lens = [step.len::<f64>(), step.len::<u8>(), step.len::<u64>()];
    let (to_all, parts) = (step.shared.bool(), step.shared.usize(..=3));
    step.call::<()>(&format!("the first {parts} of {lens:?} (to all: {to_all})"), parts);
    let mut floats = step.buffer(&FLOAT_SUM.input(step, rank, lens[0]));
    let mut bytes = step.buffer(&BYTE_SUM.input(step, rank, lens[1]));
    let mut maps = step.buffer(&COMPOSITION.input(step, rank, lens[2]));
    let mut batch = comm.batch();
    if parts > 0 {
        batch = batch.with(floats.get_mut(), Sum);
    }
    if parts > 1 {
        batch = batch.with(bytes.get_mut(), Sum);
    }
    if parts > 2 {
        batch = batch.with(maps.get_mut(), op::from_fn(compose));
    }
    if to_all { batch.all_reduce() } else { batch.reduce(root) }?;
    let ranks =
        |part| if part < parts && (to_all || rank == root) { 0..size } else { rank..rank + 1 };
    floats.holds(&FLOAT_SUM.fold(step, ranks(0), lens[0]));
    bytes.holds(&BYTE_SUM.fold(step, ranks(1), lens[1]));
    maps.holds(&COMPOSITION.fold(step, ranks(2), lens[2]));
    Ok(())
}

/// The terms are whole numbers of up to 90 bits: `i128` adds them exactly, and `f64` does not.
pub fn exact(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, .. } = *step;
    let term: fn(u64) -> i128 = |bits| (i128::from(bits % 2001) - 1000) << ((bits >> 32) % 80);
    let floats = |whole: &[i128]| Vec::from_iter(whole.iter().map(|&whole| whole as f64));
    let form = step.shared.usize(..3);
    let mut lens = step.ragged_lens::<f64>(size);
    lens.iter_mut().for_each(|len| *len = (*len).min(70_000));
    if form == 2 {
        lens = vec![lens[0]; size];
    }
    step.call::<f64>(["exact_sum", "exact_dot", "exact_all_reduce"][form], lens[rank]);
    let terms = Vec::from_iter((0..size).map(|rank| step.input_by(rank, lens[rank], term)));
    let mut buf = step.buffer(&floats(&terms[rank]));
    match form {
        0 => assert_eq!(comm.exact_sum(buf.get())?, terms.iter().flatten().sum::<i128>() as f64),
        1 => {
            let factors = step.input::<f64>(size, *lens.iter().max().unwrap());
            let products = terms.iter().flat_map(|terms| terms.iter().zip(&factors));
            let total: i128 = products.map(|(term, &factor)| term * factor as i128).sum();
            let factors = step.buffer(&factors[..lens[rank]]);
            assert_eq!(comm.exact_dot(buf.get(), factors.get())?, total as f64);
        }
        _ => {
            comm.exact_all_reduce(buf.get_mut())?;
            let sums = (0..lens[0]).map(|at| terms.iter().map(|terms| terms[at]).sum());
            buf.holds(&floats(&Vec::from_iter(sums)));
        }
    }
    Ok(())
}

pub fn synchronise(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, .. } = *step;
    let flags = Vec::from_iter((0..size).map(|_| step.shared.usize(..2 * size) == 0));
    let form = step.shared.usize(..4);
    step.call::<bool>(["barrier", "any", "all", "agree"][form], 1);
    let first = flags.iter().position(|&flag| flag);
    match form {
        0 => comm.barrier()?,
        1 => assert_eq!(comm.any(flags[rank])?, first.is_some()),
        2 => assert_eq!(comm.all(!flags[rank])?, first.is_none()),
        _ => {
            let padding = ".".repeat(step.shared.usize(..300));
            let cause = |rank| format!("cause {rank}{padding}");
            let agreed = comm.agree(if flags[rank] { Err(cause(rank)) } else { Ok(rank) });
            let Some(first) = first else { return agreed.map(|got| assert_eq!(got, rank)) };
            let error = agreed.expect_err("a rank has failed");
            assert_eq!(error.kind(), ErrorKind::Failed, "{error}");
            assert!(error.to_string().contains(&cause(first)), "{error}");
        }
    }
    Ok(())
}

pub fn start_barrier(step: &mut Step) -> Outcome {
    step.call::<()>("start_barrier", 0);
    let request = step.comm.start_barrier()?;
    if step.own.u8(..6) > 0 {
        step.outstanding.defer(|| request.wait());
    }
    Ok(())
}
