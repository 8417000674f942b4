//! Checks a plan's arguments. Every rank gathers those of all, so all return the same error.

use std::any::type_name;

use rankwise_derive::Datatype;

use super::options::Halo;
use crate::base::{Result, error, require};
use crate::data::{Datatype, Text, bytes};
use crate::runtime::Call;

/// One rank's arguments.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Arguments<const N: usize> {
    element: u64,
    name: Text<48>,
    grid: [usize; N],
    shape: [usize; N],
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
    Halo { widths, periodic, corners }: Halo<N>,
) -> Result<()> {
    let (element, name) = (T::__fingerprint(), Text::new(type_name::<T>()));
    let own = Arguments { element, name, grid, shape, widths, periodic, corners };
    let mut gathered = vec![own; call.comm.raw.size];
    bytes::overwrite(&mut gathered, |all| call.gather(None, bytes::of_one(&own), all))?;
    let (site, first) = (call.signature.site, &gathered[0]);

    let differs =
        |args: &Arguments<N>| args.element != first.element || args.halo() != first.halo();
    if let Some(rank) = gathered.iter().position(differs) {
        let [ours, theirs] =
            [first, &gathered[rank]].map(|args| format!("{} with {}", args.name, args.halo()));
        return Err(error!(Mismatch, "{site}: rank 0 has {ours}, but rank {rank} has {theirs}"));
    }
    if let Some(rank) = gathered.iter().position(|args| args.grid != first.grid) {
        let (ours, theirs) = (first.grid, gathered[rank].grid);
        return Err(error!(
            Mismatch,
            "{site}: rank 0 has a grid of {ours:?}, but rank {rank} of {theirs:?}"
        ));
    }
    for (rank, &Arguments { shape, .. }) in gathered.iter().enumerate() {
        for (axis, (len, width)) in shape.into_iter().zip(widths).enumerate() {
            let block = len.saturating_sub(width.saturating_mul(2));
            require!(
                width <= block,
                "a halo of width {width} is wider than the block of rank {rank}, which has the length \
                 {block} along axis {axis} (its array of {shape:?} includes the halo at both ends)"
            )?;
            let stride: usize = grid[axis + 1..].iter().product();
            if (rank / stride).is_multiple_of(grid[axis]) {
                continue;
            }
            let (before, theirs) = (rank - stride, gathered[rank - stride].shape);
            if (0..N).any(|across| across != axis && shape[across] != theirs[across]) {
                return Err(error!(
                    Mismatch,
                    "{site}: ranks {before} and {rank} are neighbours along axis {axis}, but their \
                     arrays of {theirs:?} and {shape:?} differ along another axis"
                ));
            }
        }
    }
    Ok(())
}
