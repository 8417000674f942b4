//! Reduces several arrays, of different types and with different ops, in one collective.
//!
//! `mpirun -n 4 batched_sums --len 10`

use rankwise::op::{Max, Sum};

mod flags;

fn main() {
    rankwise::run(|world| {
        let [len] = flags::read([("--len", 10)])?;
        let (rank, size) = (world.rank(), world.size());
        let mut rho = vec![1.0_f64; len];
        let mut vx = vec![rank as f32; len];
        let mut hits = vec![rank as u32; len];

        world.batch().with(&mut rho, Sum).with(&mut vx, Sum).with(&mut hits, Max).reduce(0)?;

        if rank == 0 {
            let expected = (size as f64, (0..size).sum::<usize>() as f32, size as u32 - 1);
            assert!((0..len).all(|i| (rho[i], vx[i], hits[i]) == expected));
            println!(
                "3 arrays of {len} over {size} ranks: (rho, vx, hits) = {expected:?}, all right"
            );
        }
        Ok(())
    });
}
