//! Calls on a grid of ranks: the two reductions at once, and halo exchanges.

use std::array::from_fn;

use ndarray::{Array, Dim, Dimension, IntoDimension, ShapeBuilder};
use rankwise::{Halo, op::Sum};

use crate::Outcome;
use crate::distributed::block;
use crate::element::same;
use crate::reductions::FLOAT_SUM;
use crate::step::Step;

/// A shape whose lengths multiply to the number of ranks.
fn draw_shape<const N: usize>(step: &mut Step) -> [usize; N] {
    let (mut shape, mut left) = ([1; N], step.size);
    while let Some(factor) = (2..=left).find(|factor| left % factor == 0) {
        shape[step.shared.usize(..N)] *= factor;
        left /= factor;
    }
    shape
}

/// The coordinates of the element `index` of `shape`, in row-major order.
fn coordinates<const N: usize>(index: usize, shape: [usize; N]) -> [usize; N] {
    from_fn(|axis| index / shape[axis + 1..].iter().product::<usize>() % shape[axis])
}

pub fn row_and_column(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, .. } = *step;
    let shape = draw_shape::<2>(step);
    let [row, column] = coordinates(rank, shape);
    // Lengths need to match only within a row or a column.
    let [row_lens, column_lens] =
        shape.map(|count| Vec::from_iter((0..count).map(|_| step.len::<f64>())));
    let lens = [row_lens[row], column_lens[column]];
    step.call::<f64>(&format!("{lens:?} on a grid of {shape:?}"), lens[0] + lens[1]);
    let grid = comm.grid(shape)?;
    let mut in_row = step.buffer(&FLOAT_SUM.input(step, rank, lens[0]));
    let mut in_column = step.buffer(&FLOAT_SUM.input(step, size + rank, lens[1]));
    grid.all_reduce_row_and_column(in_row.get_mut(), in_column.get_mut(), Sum)?;
    in_row.holds(&FLOAT_SUM.fold(step, row * shape[1]..(row + 1) * shape[1], lens[0]));
    in_column.holds(&FLOAT_SUM.fold(step, (size + column..2 * size).step_by(shape[1]), lens[1]));
    Ok(())
}

pub fn halo(step: &mut Step) -> Outcome {
    match step.shared.u8(..4) {
        0 => halo_on::<1>(step),
        1 => halo_on::<3>(step),
        _ => halo_on::<2>(step),
    }
}

/// Each cell holds its index in the whole domain, plus a number for the exchange. Unfilled ones are 0.
fn halo_on<const N: usize>(step: &mut Step) -> Outcome
where
    Dim<[usize; N]>: Dimension,
    [usize; N]: IntoDimension<Dim = Dim<[usize; N]>>,
{
    let ranks = draw_shape::<N>(step);
    let widths: [usize; N] = from_fn(|_| step.shared.choice([0, 1, 1, 2]).unwrap());
    let mut whole: [usize; N] = from_fn(|axis| widths[axis] * ranks[axis] + step.shared.usize(..4));
    let long = step.shared.usize(..N);
    whole[long] += step.len::<u64>().min(if N == 3 { 130 } else { 2100 }) * ranks[long];
    let (periodic, corners): ([bool; N], _) = (from_fn(|_| step.shared.bool()), step.shared.bool());
    let halo = Halo::with_widths(widths).periodic(periodic).corners(corners);
    let place = coordinates(step.rank, ranks);
    let own: [_; N] = from_fn(|axis| block(whole[axis], ranks[axis], place[axis]));
    let shape: [usize; N] = from_fn(|axis| own[axis].len() + 2 * widths[axis]);
    let cells = shape.iter().product();
    step.call::<u64>(&format!("{halo} of {whole:?} on a grid of {ranks:?}"), cells);

    // For each cell, the one that it mirrors and along how many axes it is outside the block.
    let source = |cell| {
        let (at, mut index, mut outside) = (coordinates(cell, shape), 0, 0);
        for axis in 0..N {
            let global = (own[axis].start + at[axis]).wrapping_sub(widths[axis]);
            outside += usize::from(!own[axis].contains(&global));
            (periodic[axis] || global < whole[axis]).then_some(())?;
            index = index * whole[axis] + global.wrapping_add(whole[axis]) % whole[axis];
        }
        Some((index as u64, outside))
    };
    let sources = Vec::from_iter((0..cells).map(source));
    let model = |exchange: u64, reach: usize| {
        let known = |source: &Option<(u64, usize)>| source.filter(|source| source.1 <= reach);
        Vec::from_iter(sources.iter().map(|cell| known(cell).map_or(0, |c| c.0 + (exchange << 32))))
    };
    let mut before = |exchange| {
        let mut array = Array::zeros(shape.set_f(step.own.bool()));
        array.assign(&Array::from_shape_vec(shape, model(exchange, 0)).unwrap());
        array
    };
    let (mut first, mut second) = (before(1), before(2));
    let [after_first, after_second] = [1, 2].map(|nth| model(nth, if corners { N } else { 1 }));

    let mut plan = step.comm.grid(ranks)?.halo(&first, halo)?;
    match step.own.bool() {
        true => plan.exchange(&mut first)?,
        false => plan.start(&first).and_then(|()| plan.finish(&mut first))?,
    }
    same(&Vec::from_iter(first), &after_first);
    plan.start(&second)?;
    step.outstanding.defer(move || {
        plan.finish(&mut second)?;
        same(&Vec::from_iter(second), &after_second);
        Ok(())
    });
    Ok(())
}
