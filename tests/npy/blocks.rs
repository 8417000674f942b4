//! Blocks whose lengths are not those that a grid deals.

use std::path::Path;

use ndarray::{Array2, s};
use rankwise::ErrorKind::Argument;
use rankwise::{Comm, Grid, Halo};

use crate::{Outcome, folder, refused, share};

/// This rank's block of the numbers from 0 on, with a halo of -1. `cuts` has the lengths along each axis.
fn block(grid: &Grid<2>, cuts: &[Vec<usize>; 2]) -> Array2<i64> {
    let at = grid.coordinates();
    let [rows, columns] = [0, 1].map(|axis| cuts[axis][at[axis]]);
    let [top, left] = [0, 1].map(|axis| cuts[axis][..at[axis]].iter().sum::<usize>());
    let width: usize = cuts[1].iter().sum();
    let mut array = Array2::from_elem((rows + 2, columns + 2), -1);
    for ((row, column), cell) in array.slice_mut(s![1..rows + 1, 1..columns + 1]).indexed_iter_mut()
    {
        *cell = ((top + row) * width + left + column) as i64;
    }
    array
}

/// Cuts `len` into so many `parts`, of which some may be empty.
fn cut(random: &mut fastrand::Rng, len: usize, parts: usize) -> Vec<usize> {
    let mut ends = Vec::from_iter((1..parts).map(|_| random.usize(..=len)).chain([0, len]));
    ends.sort_unstable();
    ends.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

#[rankwise::test(ranks = [1, 3, 4, 6])]
fn any_tiling_is_written_and_read(world: &Comm) -> Outcome {
    let folder = folder(world, "tilings")?;
    let (single, archive, halo) = (&folder.join("u.npy"), &folder.join("u.npz"), Halo::new(1));
    let grids = [world.balanced_grid()?, world.grid([1, world.size()])?];
    let random = &mut fastrand::Rng::with_seed(24);
    for turn in 0..8 {
        let whole = if turn == 0 { [700, 900] } else { [random.usize(..9), random.usize(..9)] };
        let [writers, readers] = [&grids[turn % 2], &grids[turn / 2 % 2]];
        let mut any_block = |grid: &Grid<2>| {
            block(grid, &[0, 1].map(|axis| cut(random, whole[axis], grid.shape()[axis])))
        };
        let (written, expected) = (any_block(writers), any_block(readers));
        writers.write_npy(single, whole, halo, &written)?;
        let mut state = world.create_npz(archive)?;
        state.write_blocks("u", writers, whole, halo, &written)?;
        state.write_blocks("v", readers, whole, halo, &expected)?;
        state.commit()?;

        assert!(
            world.read_npy::<i64>(single)? == share(world, whole[0] * whole[1], |at| at as i64)
        );
        let mut read = [(); 3].map(|()| expected.map(|_| -1));
        let state = world.open_npz(archive)?;
        readers.read_npy(single, whole, halo, &mut read[0])?;
        state.read_blocks("u", readers, whole, halo, &mut read[1])?;
        state.read_blocks("v", readers, whole, halo, &mut read[2])?;
        assert!(read.iter().all(|read| *read == expected), "{whole:?}");
    }
    Ok(())
}

#[rankwise::test(ranks = [3])]
fn slices_may_be_staggered_or_uneven(world: &Comm) -> Outcome {
    let (path, line) = (&folder(world, "staggered")?.join("faces.npy"), world.grid([3])?);
    let own = |ends: [usize; 4]| Vec::from_iter(ends[world.rank()]..ends[world.rank() + 1]);
    line.write_npy(path, [7], Halo::new(0), &own([0, 2, 4, 7]))?;
    assert_eq!(world.read_npy::<usize>(path)?, share(world, 7, |at| at));
    line.write_npy(path, [9, 2], Halo::new(0), &own([0, 2, 8, 18]))?;
    let mut read = vec![0; [10, 6, 2][world.rank()]];
    line.read_npy(path, [9, 2], Halo::new(0), &mut read)?;
    assert_eq!(read, own([0, 10, 16, 18]));
    Ok(())
}

#[rankwise::test(ranks = [4])]
fn blocks_that_do_not_tile_are_an_error_on_all(world: &Comm) -> Outcome {
    let (path, grid) = (&folder(world, "no tiling")?.join("u.npy"), world.grid([2, 2])?);
    grid.write_npy(path, [4, 4], Halo::new(0), &[7; 4])?;
    let (last, nowhere) = (usize::from(world.rank() == 3), Path::new(""));
    for (shape, width, cause) in [
        ((2 + last, 2), 0, "rank 3: "),
        ((2, 2 + last), 0, "3 cells along axis 1, but that of rank 1 beside it has 2"),
        ((2, 3), 0, "have 6 cells along axis 1, as [3, 3]"),
        ((4, 4 - 3 * last), 1, "has the shape [4, 1], but an even block with the halo has [4, 4]"),
    ] {
        let (mut array, halo) = (Array2::<i32>::zeros(shape), Halo::new(width));
        refused(grid.write_npy(path, [4, 4], halo, &array), Argument, nowhere, &[cause]);
        refused(grid.read_npy(path, [4, 4], halo, &mut array), Argument, nowhere, &[cause]);
    }
    assert_eq!(world.read_npy::<i32>(path)?, [7; 4]);
    Ok(())
}
