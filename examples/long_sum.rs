//! Sums a long array onto rank 0. Any length works, also inside a restricted container.
//!
//! `mpirun -n 4 long_sum --len 1000000`

use rankwise::op::Sum;

mod flags;

fn main() {
    rankwise::run(|world| {
        let [len] = flags::read([("--len", 1_000_000_usize)])?;
        let value = |rank: usize, i: usize| (rank + i % 1000) as f64;
        let mut values: Vec<f64> = (0..len).map(|i| value(world.rank(), i)).collect();

        world.reduce(0, &mut values, Sum)?;

        if world.rank() == 0 {
            for (i, &sum) in values.iter().enumerate() {
                assert_eq!(
                    sum,
                    (0..world.size()).map(|rank| value(rank, i)).sum::<f64>(),
                    "element {i}"
                );
            }
            let total: f64 = values.iter().sum();
            println!("summed {len} elements over {} ranks: total {total}, all right", world.size());
        }
        Ok(())
    });
}
