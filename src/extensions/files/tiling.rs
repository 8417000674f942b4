//! Which block of a whole array each rank has. The blocks follow from the shapes of the ranks' arrays.

use std::ops::Range;

use crate::extend::{Blocks, Call, Elements, Part, counts, error, require};
use crate::{Grid, Halo, Result};

pub(super) struct Tiling {
    pub(super) whole: Vec<usize>,
    /// For each axis that is cut, where the blocks end. Ranks are in row-major order.
    ends: Vec<Vec<usize>>,
    /// Where this rank's block lies in its array.
    pub(super) own: Part,
}

impl Tiling {
    /// The ranks' arrays, joined along their first axis.
    pub(super) fn in_rank_order(call: &Call<'_>, array: &Elements<'_>) -> Result<Self> {
        let shape = if array.shape().is_empty() { &[array.len()] } else { array.shape() };
        call.same_on_all(format_args!("the further axes {:?}", &shape[1..]))?;
        let ends = counts::ends(&call.all_gather_value(shape[0])?).to_vec();
        let whole = [&ends[ends.len() - 1..], &shape[1..]].concat();
        check_size(&whole, array)?;
        let all = Vec::from_iter(shape.iter().map(|&len| 0..len));
        Ok(Self { whole, ends: vec![ends], own: Part::new(shape, &all, array.element().size()) })
    }

    /// Each `array` is a block of the `whole`, with a `halo` around it.
    pub(super) fn on_grid<const N: usize, const M: usize>(
        call: &Call<'_>,
        grid: &Grid<N>,
        whole: [usize; M],
        halo: Halo<N>,
        array: &Elements<'_>,
    ) -> Result<Self> {
        const { assert!(N <= M, "the grid has more axes than the array") };
        require!(
            grid.comm().rank() == call.rank() && grid.comm().size() == call.size(),
            "the grid has other ranks than the archive: open that with grid.comm()"
        )?;
        let widths: [usize; M] = std::array::from_fn(|axis| halo.width(axis));
        Self::of_blocks(call, &grid.shape(), &grid.coordinates(), &whole, &widths, array)
    }

    fn of_blocks(
        call: &Call<'_>,
        grid: &[usize],
        coordinates: &[usize],
        whole: &[usize],
        widths: &[usize],
        array: &Elements<'_>,
    ) -> Result<Self> {
        call.same_on_all(format_args!("{whole:?} on a grid of {grid:?}"))?;
        check_size(whole, array)?;
        let mut shape = whole.to_vec();
        for axis in 0..grid.len() {
            let even = Blocks { len: whole[axis], ranks: grid[axis] }.span(coordinates[axis]);
            shape[axis] = widths[axis].saturating_mul(2).saturating_add(even.len());
        }
        check_size(&shape, array)?;
        let even = shape.clone();
        adopt_lengths(&mut shape, grid, array);
        if shape.iter().zip(widths).any(|(&len, &width)| len < 2 * width) {
            shape = even;
        }
        array.check_shape("array", "an even block with the halo has", &shape)?;
        let own = Vec::from_iter(shape.iter().zip(widths).map(|(&len, &width)| width..len - width));

        let mut ends = Vec::new();
        for axis in 0..grid.len() {
            let apart: usize = grid[axis + 1..].iter().product();
            let all = call.all_gather_value(own[axis].len())?;
            let line = Vec::from_iter(all.iter().copied().step_by(apart).take(grid[axis]));
            let (len, first) = (own[axis].len(), coordinates[axis] * apart);
            require!(
                len == all[first],
                "the blocks do not tile the whole: this one has {len} cells along axis {axis}, but \
                 that of rank {first} beside it has {}",
                all[first]
            )?;
            if call.rank() == 0 && counts::total(&line) != whole[axis] {
                return Err(error!(
                    Argument,
                    "the blocks do not tile the whole, which is {whole:?}: without their halos they \
                     have {} cells along axis {axis}, as {:.300}",
                    counts::total(&line),
                    format!("{line:?}")
                ));
            }
            ends.push(counts::ends(&line).to_vec());
        }
        let own = Part::new(&shape, &own, array.element().size());
        call.share_outcome(Ok(Self { whole: whole.into(), ends, own }))
    }

    pub(super) fn block_of(&self, mut rank: usize) -> Vec<Range<usize>> {
        let mut block = Vec::from_iter(self.whole.iter().map(|&len| 0..len));
        for (axis, ends) in self.ends.iter().enumerate().rev() {
            block[axis] = counts::span(ends, rank % ends.len());
            rank /= ends.len();
        }
        block
    }

    /// For each place along the first axis of the ranks, where the elements of those end.
    pub(super) fn slab_ends(&self) -> impl Iterator<Item = usize> {
        let row: usize = self.whole[1..].iter().product();
        self.ends[0].iter().map(move |end| end * row)
    }
}

/// Gives `shape` the lengths that the `array` has along the axes of the `grid`, as far as it tells them.
fn adopt_lengths(shape: &mut [usize], grid: &[usize], array: &Elements<'_>) {
    if array.shape().len() == shape.len() {
        return shape[..grid.len()].copy_from_slice(&array.shape()[..grid.len()]);
    }
    // The length of a slice tells that of one axis.
    let mut cut = (0..grid.len()).filter(|&axis| grid[axis] > 1);
    if let (Some(axis), None) = (cut.next(), cut.next()) {
        let others = (0..shape.len()).filter(|&it| it != axis).map(|it| shape[it]).product();
        if others > 0 && array.len().is_multiple_of(others) {
            shape[axis] = array.len() / others;
        }
    }
}

/// Whether the bytes of such an array can be counted, whichever of its axes are empty.
fn check_size(shape: &[usize], array: &Elements<'_>) -> Result<()> {
    let size = array.element().size().max(1);
    let bytes = shape.iter().fold(size, |all, &len| all.saturating_mul(len.max(1)));
    require!(bytes <= isize::MAX as usize / 2, "an array of {shape:?} is too large")
}
