//! Finds the smallest time step of all cells, together with the flag that says what limits it.
//!
//! `mpirun -n 4 min_time_step --cells 1000`

use rankwise::{Datatype, op};

mod flags;

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C)]
struct Step {
    dt: f64,
    flag: i32,
}

/// The smallest step that some cells allow. The first of equal ones wins, as the lowest rank does.
fn limit(cells: std::ops::Range<usize>) -> Step {
    let step = |cell: usize| Step { dt: 1.5 + (cell as f64).sin(), flag: (cell % 3) as i32 };
    let none = Step { dt: f64::INFINITY, flag: -1 };
    cells.map(step).fold(none, |best, next| if next.dt < best.dt { next } else { best })
}

fn main() {
    rankwise::run(|world| {
        let [cells] = flags::read([("--cells", 1000)])?;
        let own = limit(world.rank() * cells..(world.rank() + 1) * cells);

        let step = world.all_reduce_value(own, op::min_by_key(|s: &Step| s.dt))?;

        assert_eq!(step, limit(0..world.size() * cells));
        if world.rank() == 0 {
            println!(
                "dt = {} with flag {} over {} ranks: all right",
                step.dt,
                step.flag,
                world.size()
            );
        }
        Ok(())
    });
}
