//! Sums along the rows and the columns of a process grid, thousands of times.
//!
//! `mpirun -n 4 grid_sums --len 40 --steps 2000 --rows 2`. With `--rows 0` the shape is picked.

use rankwise::op::Sum;

mod flags;

fn main() {
    rankwise::run(|world| {
        let [len, steps, rows] = flags::read([("--len", 40), ("--steps", 2000), ("--rows", 0)])?;
        let grid = match rows {
            0 => world.balanced_grid()?,
            _ => world.grid([rows, world.size() / rows])?,
        };
        let ([rows, columns], [row, column]) = (grid.shape(), grid.coordinates());
        let (mut a, mut b) = (vec![0.0; len], vec![0.0; len]);

        for step in 0..steps {
            let value = |rank: usize| (rank + step) as f64;
            a.fill(value(world.rank()));
            b.fill(value(world.rank()));

            grid.row().all_reduce(&mut a, Sum)?;
            grid.column().all_reduce(&mut b, Sum)?;

            let row_sum: f64 = (0..columns).map(|column| value(row * columns + column)).sum();
            let column_sum: f64 = (0..rows).map(|row| value(row * columns + column)).sum();
            assert!(a.iter().all(|&sum| sum == row_sum) && b.iter().all(|&sum| sum == column_sum));
        }

        world.barrier()?;
        if world.rank() == 0 {
            println!("{steps} steps of {len} elements on a {rows} × {columns} grid: all right");
            if let (Some(a), Some(b)) = (a.first(), b.first()) {
                println!("the last sums were {a} along row 0 and {b} along column 0");
            }
        }
        Ok(())
    });
}
