//! Calls on distributed arrays, and a model of who owns which index.

use std::ops::Range;

use ndarray::{Array2, Axis, ShapeBuilder};
use rankwise::{Distribution, Result};

use crate::Outcome;
use crate::element::{Element, same};
use crate::step::Step;

/// The indices of `rank` when `len` are dealt in one block each, the longer blocks first.
pub fn block(len: usize, ranks: usize, rank: usize) -> Range<usize> {
    let start = |rank: usize| rank * (len / ranks) + rank.min(len % ranks);
    start(rank)..start(rank + 1)
}

#[derive(Clone, Copy, Debug)]
enum Deal {
    Block,
    Interleaved,
    BlockCyclic(usize),
}

impl Deal {
    fn draw(step: &mut Step) -> Self {
        match step.shared.u8(..4) {
            0 => Self::Block,
            1 => Self::Interleaved,
            _ => Self::BlockCyclic(step.shared.choice([1, 2, 7, 64, 500, 5000]).unwrap()),
        }
    }

    fn distribution(self, len: usize, ranks: usize) -> Result<Distribution> {
        match self {
            Self::Block => Distribution::block(len, ranks),
            Self::Interleaved => Distribution::interleaved(len, ranks),
            Self::BlockCyclic(width) => Distribution::block_cyclic(len, ranks, width),
        }
    }

    fn own_indices(self, step: &Step, len: usize) -> Vec<usize> {
        let width = match self {
            Self::Block => return block(len, step.size, step.rank).collect(),
            Self::Interleaved => 1,
            Self::BlockCyclic(width) => width,
        };
        let starts = (step.rank * width..len).step_by(step.size * width);
        starts.flat_map(|start| start..len.min(start + width)).collect()
    }

    fn own_part<T: Element>(self, step: &Step, whole: &[T]) -> Vec<T> {
        self.own_indices(step, whole.len()).into_iter().map(|at| whole[at]).collect()
    }

    /// `whole` without the elements of the other ranks.
    fn with_gaps<T: Element>(self, step: &Step, whole: &[T]) -> Vec<T> {
        let mut values = [T::filler()].repeat(whole.len());
        self.own_indices(step, whole.len()).into_iter().for_each(|at| values[at] = whole[at]);
        values
    }
}

pub fn interleaved<T: Element>(step: &mut Step) -> Outcome {
    let len = step.len::<T>();
    step.call::<T>("all_gather_interleaved", len);
    assert!(step.comm.interleaved(len).eq(Deal::Interleaved.own_indices(step, len)));
    let whole = step.input::<T>(0, len);
    let mut buf = step.buffer(&Deal::Interleaved.with_gaps(step, &whole));
    step.comm.all_gather_interleaved(buf.get_mut())?;
    buf.holds(&whole);
    Ok(())
}

pub fn arrays<T: Element>(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, root, .. } = *step;
    let (len, deal, other) = (step.len::<T>(), Deal::draw(step), Deal::draw(step));
    let (form, into) = (step.shared.usize(..4), step.own.bool());
    let name = ["all_gather", "gather", "scatter", "redistribute"][form];
    step.call::<T>(&format!("{name}, {deal:?}, then {other:?} (into: {into})"), len);
    let (whole, distribution) = (step.input::<T>(0, len), deal.distribution(len, size)?);
    let part = deal.own_part(step, &whole);
    let local = step.buffer(&part);
    match form {
        0 => {
            let mut buf = step.buffer(&deal.with_gaps(step, &whole));
            comm.all_gather_distributed(&distribution, buf.get_mut())?;
            buf.holds(&whole);
        }
        1 if into => {
            let mut out = (rank == root).then(|| step.output(len));
            let lent = out.as_mut().map(|out| out.get_mut());
            comm.gather_distributed_into(root, &distribution, local.get(), lent)?;
            out.into_iter().for_each(|out| out.holds(&whole));
        }
        1 => {
            let got = comm.gather_distributed(root, &distribution, local.get())?;
            assert_eq!(got.is_some(), rank == root);
            got.inspect(|got| same(got, &whole));
        }
        2 => {
            let whole = (rank == root).then(|| step.buffer(&whole));
            let whole = whole.as_ref().map(|whole| whole.get());
            if into {
                let mut out = step.output(part.len());
                comm.scatter_distributed_into(root, &distribution, whole, out.get_mut())?;
                out.holds(&part);
            } else {
                same(&comm.scatter_distributed(root, &distribution, whole)?, &part);
            }
        }
        _ => {
            let (to, expected) = (other.distribution(len, size)?, other.own_part(step, &whole));
            if into {
                let mut out = step.output(expected.len());
                comm.redistribute_into(&distribution, &to, local.get(), out.get_mut())?;
                out.holds(&expected);
            } else {
                same(&comm.redistribute(&distribution, &to, local.get())?, &expected);
            }
        }
    }
    Ok(())
}

pub fn axis(step: &mut Step) -> Outcome {
    let Step { comm, rank, root, .. } = *step;
    let (short, deal) = (step.shared.usize(1..8), Deal::draw(step));
    let mut shape = [short, step.len::<f64>().min(70_000) / short];
    step.shared.shuffle(&mut shape);
    let (axis, form) = (step.shared.usize(..2), step.shared.usize(..3));
    let name = ["scatter_axis", "gather_axis", "all_gather_axis"][form];
    step.call::<f64>(&format!("{name} {axis} of {shape:?}, {deal:?}"), shape[0] * shape[1]);
    let values = step.input::<f64>(0, shape[0] * shape[1]);
    let own = deal.own_indices(step, shape[axis]);
    let mut lines = |kept: Vec<usize>| {
        let mut own_shape = shape;
        own_shape[axis] = kept.len();
        Array2::from_shape_fn(own_shape.set_f(step.own.bool()), |(row, column)| match axis {
            0 => values[kept[row] * shape[1] + column],
            _ => values[row * shape[1] + kept[column]],
        })
    };
    let (whole, part) = (lines((0..shape[axis]).collect()), lines(own));
    let (axis, deal) = (Axis(axis), |len, ranks| deal.distribution(len, ranks));
    let right = match form {
        0 => comm.scatter_axis(root, axis, deal, (rank == root).then_some(&*whole))? == part,
        1 => comm.gather_axis(root, axis, deal, &part)? == (rank == root).then_some(whole),
        _ => comm.all_gather_axis(axis, deal, &part)? == whole,
    };
    assert!(right, "the array differs from the model");
    Ok(())
}
