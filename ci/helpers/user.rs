//! A stranger's program, which ci/helpers/package builds outside the checkout.
#![forbid(unsafe_code)]

use rankwise::op::{self, Sum};
use rankwise::{Comm, Datatype};

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Step {
    dt: f64,
    flag: i32,
}

fn five_jobs(world: &Comm) -> rankwise::Result<()> {
    let rank = world.rank();
    let mut values = vec![1.0; 100_000];
    world.reduce(0, &mut values, Sum)?;
    assert_eq!(values[99_999], if rank == 0 { 4.0 } else { 1.0 });

    let (grid, mut a, mut b) = (world.grid([2, 2])?, rank, rank);
    grid.row().all_reduce(&mut a, Sum)?;
    grid.column().all_reduce(&mut b, Sum)?;
    assert_eq!((a, b), ([1, 5][rank / 2], [2, 4][rank % 2]));

    let (mut rho, mut hits) = ([1.0; 10], rank);
    world.batch().with(&mut rho, Sum).with(&mut hits, op::Max).reduce(0)?;
    assert!(rank > 0 || (rho, hits) == ([4.0; 10], 3));

    let mut v = vec![0; 1001];
    for i in world.interleaved(v.len()) {
        v[i] = i;
    }
    world.all_gather_interleaved(&mut v)?;
    assert_eq!(v.iter().sum::<usize>(), (0..1001).sum());

    let own = Step { dt: 9.0 - rank as f64, flag: rank as i32 };
    let step = world.all_reduce_value(own, op::min_by_key(|s: &Step| s.dt))?;
    assert_eq!((step.dt, step.flag), (6.0, 3));
    Ok(())
}

fn main() {
    rankwise::run(|world| {
        five_jobs(world)?;
        println!("rank {}: the five jobs are right", world.rank());
        Ok(())
    })
}

#[rankwise::test(ranks = [4])]
fn runs_under_cargo_test(world: &Comm) -> rankwise::Result<()> {
    five_jobs(world)
}
