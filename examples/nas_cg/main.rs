//! The kernel CG of the NAS Parallel Benchmarks: an eigenvalue of a sparse matrix, by inverse
//! iteration with conjugate gradients. Each rank of a grid holds one block of the matrix.
//!
//! `mpirun -n 4 nas_cg --class S`. The classes are S, W and A.

use rankwise::op::Sum;

#[path = "../flags/mod.rs"]
mod flags;
#[path = "../nas/mod.rs"]
mod nas;
mod numerics;

fn main() {
    rankwise::run(|world| {
        let [class] = flags::read([("--class", nas::Class::S)])?;
        let problem = numerics::Problem::new(class);
        let grid = world.balanced_grid()?;

        let zeta = problem.solve(
            grid.shape(),
            grid.coordinates(),
            |part, sum| grid.row().all_reduce_into(part, sum, Sum),
            |part, sum| grid.column().all_reduce_into(part, sum, Sum),
        )?;

        if world.rank() == 0 {
            let [rows, columns] = grid.shape();
            println!("CG class {class} on a {rows} × {columns} grid");
            println!("zeta = {zeta}");
            println!("{}", problem.verify(zeta)?);
        }
        Ok(())
    });
}
