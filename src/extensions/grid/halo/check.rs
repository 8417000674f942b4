//! Checks a plan's arguments. Each rank compares its own with the first rank's and its neighbours'.

use std::any::type_name;

use rankwise_derive::Datatype;

use super::options::Halo;
use crate::runtime::Call;
use crate::types::{Datatype, Error, Result, Text, error, require};

/// One rank's arguments.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Arguments<const N: usize> {
    element: u64,
    name: Text<48>,
    grid: [usize; N],
    /// The fields, and the components of a cell.
    values: [usize; 2],
    widths: [usize; N],
    periodic: [bool; N],
    corners: bool,
}

impl<const N: usize> Arguments<N> {
    fn halo(&self) -> Halo<N> {
        Halo { widths: self.widths, periodic: self.periodic, corners: self.corners }
    }
}

/// Checks that all ranks have the same type and halo, and arrays that fit their neighbours'.
pub(super) fn compare_arguments<T: Datatype, const N: usize>(
    call: &Call<'_>,
    grid: [usize; N],
    shape: [usize; N],
    values: [usize; 2],
    Halo { widths, periodic, corners }: Halo<N>,
) -> Result<()> {
    let (element, name) = (T::__fingerprint(), Text::new(type_name::<T>()));
    let own = Arguments { element, name, grid, values, widths, periodic, corners };
    let (first, rank, site) =
        (call.broadcast_value(0, own)?, call.comm.raw.rank, call.signature.site);
    // An error is this rank's alone, until the next exchange tells the others.
    if (element, own.halo()) != (first.element, first.halo()) {
        let [ours, theirs] = [first, own].map(|args| format!("{} with {}", args.name, args.halo()));
        return Err(
            error!(Mismatch, "{site}: rank 0 has {ours}, but rank {rank} has {theirs}").unshared()
        );
    }
    if values != first.values {
        let [ours, theirs] = [first.values, values]
            .map(|[fields, each]| format!("{fields} fields of {each} components"));
        return Err(
            error!(Mismatch, "{site}: rank 0 has {ours}, but rank {rank} has {theirs}").unshared()
        );
    }
    if grid != first.grid {
        let why = error!(
            Mismatch,
            "{site}: rank 0 has a grid of {:?}, but rank {rank} of {grid:?}", first.grid
        );
        return Err(why.unshared());
    }
    for (axis, (len, width)) in shape.into_iter().zip(widths).enumerate() {
        let block = len.saturating_sub(width.saturating_mul(2));
        require!(
            width <= block,
            "a halo of width {width} is wider than the block of rank {rank}, which has the length \
             {block} along axis {axis} (its array of {shape:?} includes the halo at both ends)"
        )
        .map_err(Error::unshared)?;
    }
    for axis in 0..N {
        let stride: usize = grid[axis + 1..].iter().product();
        let place = rank / stride % grid[axis];
        let (next, before) =
            ((place + 1 < grid[axis]).then(|| rank + stride), (place > 0).then(|| rank - stride));
        if let Some((before, theirs)) = before.zip(call.shift_value(shape, next, before)?)
            && (0..N).any(|across| across != axis && shape[across] != theirs[across])
        {
            let why = error!(
                Mismatch,
                "{site}: ranks {before} and {rank} are neighbours along axis {axis}, but their \
                 arrays of {theirs:?} and {shape:?} differ along another axis"
            );
            return Err(why.unshared());
        }
    }
    call.barrier()
}
