//! Which cells are sent and received in each direction, and with which rank.

use super::options::Halo;
use crate::extend::{Call, ChannelSpec, Lane, Part, error, require};
use crate::extensions::grid::Grid;
use crate::{Buffer, Result};

/// A face, an edge or a corner of this rank's block, where it has a neighbour.
pub(super) struct Face {
    /// The block's cells that the peer needs, and the halo's cells that it fills.
    pub(super) edge: Part,
    pub(super) ghost: Part,
    pub(super) channel: ChannelSpec,
}

/// Checks that the arrays of `shape` fit the halo, and those of the neighbours.
pub(super) fn check_shapes<const N: usize>(
    call: &Call<'_>,
    grid: &Grid<N>,
    shape: [usize; N],
    halo: Halo<N>,
) -> Result<()> {
    let rank = call.rank();
    let mut neighbours = Vec::new();
    for axis in (0..N).rev() {
        let width = halo.widths[axis];
        let block = shape[axis].saturating_sub(width.saturating_mul(2));
        // Between two walls nothing is sent.
        let has_neighbours = grid.shape()[axis] > 1 || halo.periodic[axis];
        require!(
            width <= block || (!has_neighbours && width <= shape[axis] / 2),
            "a halo of width {width} is wider than the block of rank {rank}, which has the length \
             {block} along axis {axis} (its array of {shape:?} includes the halo at both ends)"
        )?;
        neighbours.extend(grid.shift(axis, 1, false)?.map(|next| (next, shape.lend())));
    }
    for (before, theirs) in call.sparse_exchange::<usize>(&neighbours)? {
        let axis = (0..N)
            .find(|&axis| grid.shift(axis, -1, false) == Ok(Some(before)))
            .expect("it is a neighbour");
        if (0..N).any(|across| across != axis && shape[across] != theirs[across]) {
            return Err(error!(
                Mismatch,
                "{}: ranks {before} and {rank} are neighbours along axis {axis}, but their arrays of \
                 {theirs:?} and {shape:?} differ along another axis",
                call.signature.site
            ));
        }
    }
    Ok(())
}

/// All faces that have values, in `fields` of `shape` whose elements have `size` bytes.
pub(super) fn faces<const N: usize>(
    grid: &Grid<N>,
    shape: &[usize],
    size: usize,
    fields: usize,
    halo: Halo<N>,
) -> Vec<Face> {
    // A direction has one digit for each axis: 0 is down, 1 is neither and 2 is up.
    let directions = 3_usize.pow(N as u32);
    let face = |direction: usize| {
        let side = |axis: usize| direction / 3_usize.pow(axis as u32) % 3;
        let crossed = (0..N).filter(|&axis| side(axis) != 1).count();
        let mut at = grid.coordinates();
        for (axis, ranks) in grid.shape().into_iter().enumerate() {
            let next = at[axis] + side(axis);
            at[axis] =
                if halo.periodic[axis] { (next + ranks - 1) % ranks } else { next.checked_sub(1)? };
        }
        let peer = grid.rank_at(at)?;
        let cells = |depth: usize| {
            let mut ranges = Vec::from_iter(shape.iter().map(|&len| 0..len));
            for (axis, width) in halo.widths.into_iter().enumerate() {
                let len = shape[axis];
                ranges[axis] = match side(axis) {
                    0 => depth * width..(depth + 1) * width,
                    1 => width..len - width,
                    _ => len - (depth + 1) * width..len - depth * width,
                };
            }
            Part::new(shape, &ranges, size)
        };
        let (edge, ghost) = (cells(1), cells(0));
        let bytes = edge.strided.len() * fields;
        let span = |part: &Part| part.strided.span(0..part.strided.len()).filter(|_| fields == 1);
        // Two faces may have the same peer, so a tag is the direction in which the cells travel.
        let channel = ChannelSpec {
            peer,
            send: Lane { tag: direction, bytes },
            receive: Lane { tag: directions - 1 - direction, bytes },
            sent_span: span(&edge),
            filled_span: span(&ghost),
        };
        let is_wanted = bytes > 0 && (crossed == 1 || (crossed > 1 && halo.corners));
        is_wanted.then_some(Face { edge, ghost, channel })
    };
    (0..directions).filter_map(face).collect()
}
