//! Files that some ranks write and others read, against the bytes of the whole array.

use std::fs;
use std::path::{Path, PathBuf};

use rankwise::{Comm, Distribution, Grid, Halo, Settings};

use crate::common::*;
use crate::datatype::{nested, packed};

/// The elements of a stripe. Their 12 bytes do not divide it.
const STRIPE: usize = (4 << 20) / 12;
type Cell = [u32; 3];

fn cell(at: usize) -> Cell {
    [at as u32, !(at as u32), 7]
}

fn file(world: &Comm) -> rankwise::Result<PathBuf> {
    let name = format!("rankwise-suite-{:x}.npy", world.all_gather(&fastrand::u64(..))?[0]);
    Ok(std::env::temp_dir().join(name))
}

/// Rank 0 checks that the file has `shape`, and ends in these bytes.
fn holds(comm: &Comm, path: &Path, shape: &[usize], all: &[u8]) -> Outcome {
    assert_eq!(comm.npy_shape(path)?, shape);
    if comm.rank() == 0 {
        assert!(fs::read(path).unwrap()[128..] == *all, "other bytes in {shape:?}");
    }
    Ok(())
}

#[rankwise::test(ranks = [1, 2, 3, 4, 6])]
fn parts_and_blocks_match_the_whole(world: &Comm) -> Outcome {
    let (path, size) = (&file(world)?, world.size());
    // The first bytes of these serve as those of every array.
    let cells = Vec::from_iter((0..3 * STRIPE).map(cell));
    let mut bytes = Vec::with_capacity(12 * cells.len());
    cells.as_flattened().iter().for_each(|word| bytes.extend_from_slice(&word.to_ne_bytes()));
    let (model, mut seeds) = ((&cells[..], &bytes[..]), 100 * size as u64..);
    on_every_path(world, |comm| {
        let rng = &mut fastrand::Rng::with_seed(seeds.next().unwrap());
        parts(
            comm,
            path,
            &Vec::from_iter((0..size).map(|_| rng.usize(..2) * rng.usize(..9))),
            model,
        )?;
        let mut len = || rng.usize(1..7);
        blocks(&comm.balanced_grid::<2>()?, path, [len(), len(), len()], 2, model)?;
        blocks(&comm.balanced_grid::<3>()?, path, [len(), len(), len()], 1, model)
    })?;
    for comm in [world, &world.with_settings(Settings::new().node(false))?] {
        let rng = &mut fastrand::Rng::with_seed(seeds.next().unwrap());
        let mut lengths =
            Vec::from_iter((0..size).map(|at| [2 * STRIPE, 0, 5, STRIPE / 3][at.min(1 + at % 3)]));
        rng.shuffle(&mut lengths);
        parts(comm, path, &lengths, model)?;
        blocks(&comm.grid([1, size])?, path, [2, 1100, 470], 0, model)?;
        blocks(&comm.balanced_grid::<2>()?, path, [rng.usize(700..1000), 100, 10], 1, model)?;
    }
    blocks(&world.balanced_grid::<2>()?, path, [3, 0, 2], 1, model)?;
    structs(world, path)?;
    world.barrier()?;
    let _ = fs::remove_file(path);
    Ok(())
}

fn parts(comm: &Comm, path: &Path, lengths: &[usize], (cells, bytes): (&[Cell], &[u8])) -> Outcome {
    let (rank, total) = (comm.rank(), lengths.iter().sum());
    comm.write_npy(path, &cells[lengths[..rank].iter().sum()..][..lengths[rank]])?;
    holds(comm, path, &[total, 3], &bytes[..12 * total])?;

    // In an archive the second array begins anywhere in a stripe.
    let (own, archive) =
        (&cells[lengths[..rank].iter().sum()..][..lengths[rank]], path.with_extension("npz"));
    let mut state = comm.create_npz(&archive)?;
    state.write("first", &own[..own.len() / 3])?;
    state.write("second", own)?;
    state.commit()?;
    assert!(comm.open_npz(&archive)?.read::<Cell>("second")? == comm.read_npy::<Cell>(path)?);
    comm.agree(if rank == 0 { fs::remove_file(archive) } else { Ok(()) })?;

    let Some(fewer) = comm.split_by((rank > 0 || comm.size() == 1).then_some(0), 0)? else {
        return Ok(());
    };
    let (read, blocks) = (fewer.read_npy::<Cell>(path)?, Distribution::block(total, fewer.size())?);
    let first = blocks.indices(fewer.rank()).next().unwrap_or(0);
    assert!(read.as_flattened() == cells[first..][..blocks.local_len(fewer.rank())].as_flattened());
    Ok(())
}

/// This rank's block of `cells`, with a halo of `blank`s.
fn with_halo<const N: usize>(
    grid: &Grid<N>,
    whole: [usize; 3],
    width: usize,
    cells: &[Cell],
) -> Vec<Cell> {
    let block = grid.block(std::array::from_fn(|axis| whole[axis]));
    let ranges = [0, 1, 2].map(|axis| block.get(axis).cloned().unwrap_or(0..whole[axis]));
    let widths = [0, 1, 2].map(|axis| if axis < N { width } else { 0 });
    let shape = [0, 1, 2].map(|axis| ranges[axis].len() + 2 * widths[axis]);
    let mut array = vec![[9; 3]; shape.iter().product()];
    for (plane, z) in (widths[0]..).zip(ranges[0].clone()) {
        for (row, y) in (widths[1]..).zip(ranges[1].clone()) {
            let line = &cells[(z * whole[1] + y) * whole[2]..][ranges[2].clone()];
            array[(plane * shape[1] + row) * shape[2] + widths[2]..][..line.len()]
                .copy_from_slice(line);
        }
    }
    array
}

fn blocks<const N: usize>(
    grid: &Grid<N>,
    path: &Path,
    whole: [usize; 3],
    width: usize,
    (cells, bytes): (&[Cell], &[u8]),
) -> Outcome {
    let (comm, total) = (grid.comm(), whole.iter().product::<usize>());
    grid.write_npy(path, whole, Halo::new(width), &with_halo(grid, whole, width, cells))?;
    holds(comm, path, &[&whole[..], &[3]].concat(), &bytes[..12 * total])?;
    let other = comm.grid([1, comm.size()])?;
    let expected = with_halo(&other, whole, 1, cells);
    let mut read = vec![[9; 3]; expected.len()];
    other.read_npy(path, whole, Halo::new(1), &mut read)?;
    assert!(read.as_flattened() == expected.as_flattened(), "{whole:?} on {:?}", grid.shape());
    Ok(())
}

fn structs(comm: &Comm, path: &Path) -> Outcome {
    let (rank, size) = (comm.rank(), comm.size());
    comm.write_npy(path, &input(1, rank, 900, nested))?;
    same(&comm.read_npy(path)?, &input(1, rank, 900, nested));
    comm.write_npy(path, &input(2, size - 1 - rank, 30, packed))?;
    same(&comm.read_npy(path)?, &input(2, size - 1 - rank, 30, packed));
    Ok(())
}
