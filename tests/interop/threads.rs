//! A program that computes in a thread pool and communicates on its main thread.

use rankwise::{Comm, op::Sum};
use rayon::prelude::*;

#[rankwise::test(ranks = [1, 3])]
fn rayon_computes_while_the_main_thread_communicates(world: &Comm) -> rankwise::Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let (rank, size) = (world.rank(), world.size());
    let term = |step: usize, rank: usize, i: usize| step * i + rank;
    let (mut ready, mut next) = (vec![rank; 10_000], vec![0; 10_000]);
    for step in 0..20 {
        // The pool fills the next array while this thread sums the last one.
        pool.in_place_scope(|scope| {
            scope.spawn(|_| {
                next.par_iter_mut().enumerate().for_each(|(i, x)| *x = term(step + 1, rank, i));
            });
            world.all_reduce(&mut ready, Sum)
        })?;
        let right = |(i, &sum)| sum == (0..size).map(|rank| term(step, rank, i)).sum::<usize>();
        assert!(pool.install(|| ready.par_iter().enumerate().all(right)), "step {step}");
        std::mem::swap(&mut ready, &mut next);
    }
    Ok(())
}
