//! What views, halos and redistribution take from the heap. MPI's own memory is not counted.

use allocation_counter::measure;
use ndarray::{Array1, Array2, Array3, Array6, s};
use rankwise::op::Sum;
use rankwise::{Comm, Distribution, Halo, Result, Settings};

#[rankwise::test(ranks = [2])]
fn repeated_steps_allocate_nothing(world: &Comm) -> Result<()> {
    let comm = world.with_settings(Settings::new().check(false).profile(false))?;
    let mut cube = Array3::<f64>::zeros((6, 7, 30));
    let mut deep = Array6::<f64>::zeros([3; 6]).reversed_axes();
    let halo = Halo::new(2).periodic([true; 3]).corners(true);
    let mut halo = comm.balanced_grid()?.halo(&cube, halo)?;
    let mut step = || {
        halo.exchange(&mut cube).unwrap();
        comm.all_reduce(&mut deep, Sum).unwrap();
    };
    assert!(measure(|| drop(std::hint::black_box(vec![0]))).count_total > 0, "the counter works");
    step();
    // A rank that is kept waiting allocates a question, so take the best round.
    let counts = [(); 4].map(|()| measure(|| (0..5).for_each(|_| step())).count_total);
    assert_eq!(counts.iter().min(), Some(&0), "{counts:?}");
    Ok(())
}

#[rankwise::test(ranks = [1])]
fn accumulating_a_huge_face_takes_little_memory(world: &Comm) -> Result<()> {
    // Each row has 40 MiB.
    let mut rows = Array2::from_shape_fn((3, 5120), |(row, at)| [(row + at) as u64; 1024]);
    let halo = Halo::with_widths([1, 0]).periodic([true; 2]);
    let mut halo = world.grid([1, 1])?.halo(&rows, halo)?;
    halo.accumulate(&mut rows, Sum)?;
    let used = measure(|| halo.accumulate(&mut rows, Sum).unwrap());
    assert!(used.bytes_max < 4 << 20, "{} bytes", used.bytes_max);
    let own = |at: usize| [(1 + at + 2 * (at + 2 + at)) as u64; 1024];
    assert!(rows.row(1).iter().enumerate().all(|(at, cell)| *cell == own(at)));
    Ok(())
}

#[rankwise::test(ranks = [2])]
fn a_repeated_redistribution_allocates_nothing(world: &Comm) -> Result<()> {
    let comm = world.with_settings(Settings::new().check(false).profile(false))?;
    let (blocks, in_turn) = (Distribution::block(8, 2)?, Distribution::interleaved(8, 2)?);
    let step = || comm.redistribute_into(&blocks, &in_turn, &[1; 4], &mut [0; 4]).unwrap();
    let counts = [(); 6].map(|()| measure(step).count_total);
    assert_eq!(counts.iter().min(), Some(&0), "{counts:?}");
    Ok(())
}

#[rankwise::test(ranks = [2])]
fn redistribution_needs_bounded_memory(world: &Comm) -> Result<()> {
    // 32 MiB on each rank.
    let len = 16_384;
    let blank = |len| Array1::from_elem(len, [0_u8; 4096]).slice_move(s![..;-1]);
    let (input, mut output, mut whole) = (blank(len / 2), blank(len / 2), blank(len));
    let (blocks, in_turn) = (Distribution::block(len, 2)?, Distribution::interleaved(len, 2)?);
    let long = Distribution::block_cyclic(len, 2, 2048)?;
    let used = measure(|| {
        for (from, to) in [(blocks, in_turn), (in_turn, long), (long, blocks)] {
            world.redistribute_into(&from, &to, &input, &mut output).unwrap();
            world.gather_distributed_into(0, &from, &input, Some(&mut whole)).unwrap();
            world.scatter_distributed_into(0, &from, Some(&whole), &mut output).unwrap();
        }
    });
    assert!((1..16 << 20).contains(&used.bytes_max), "{} bytes", used.bytes_max);
    Ok(())
}
