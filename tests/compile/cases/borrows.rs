//! Memory that a call still needs.

use rankwise::op::{self, Sum};
use rankwise::{Comm, Result};

fn touched_in_a_batch(world: &Comm, a: &mut [f64]) -> Result<()> {
    let batch = world.batch().with(a, Sum);
    a[0] = 1.0; //~ because it is borrowed
    batch.all_reduce()
}

fn freed_in_a_batch(world: &Comm, mut a: Vec<f64>) -> Result<()> {
    let batch = world.batch().with(&mut a, Sum);
    drop(a); //~ because it is borrowed
    batch.all_reduce()
}

fn twice_in_a_batch(world: &Comm, mut a: Vec<f64>) -> Result<()> {
    world.batch().with(&mut a, Sum).with(&mut a, op::Max).all_reduce() //~ more than once at a time
}

fn op_dies_before_its_batch(world: &Comm, a: &mut [u64]) -> Result<()> {
    let batch = {
        let modulus = 7;
        world.batch().with(a, op::from_fn(|x: u64, y| x * y % modulus)) //~ `modulus`
    };
    batch.all_reduce()
}

fn input_is_the_output(world: &Comm, mut a: Vec<f64>) -> Result<()> {
    world.all_reduce_into(&a, &mut a, Sum) //~ also borrowed as immutable
}

fn touched_in_flight(world: &Comm, mut a: Vec<f64>) -> Result<Vec<f64>> {
    let request = world.start_send(0, 0, a)?;
    a[0] = 1.0; //~ moved value
    request.wait()
}

fn waited_for_twice(world: &Comm) -> Result<()> {
    let request = world.start_barrier()?;
    request.wait()?;
    request.wait() //~ moved value
}

fn touched_in_a_plan(world: &Comm) -> Result<()> {
    let mut plan = world.plan_all_reduce(vec![0.0], Sum)?;
    let values = plan.values_mut()?;
    plan.start()?; //~ more than once at a time
    values[0] = 1.0;
    Ok(())
}

fn borrowing_op_in_flight(world: &Comm, modulus: u64) {
    world.start_all_reduce(vec![1], op::from_fn(|x: u64, y| x * y % modulus)); //~ use the `move` keyword
}

fn borrowing_op_in_a_plan(world: &Comm, modulus: u64) {
    world.plan_all_reduce(vec![1], op::from_fn(|x: u64, y| x * y % modulus)); //~ use the `move` keyword
}

fn world_outlives_run() {
    let mut kept = None;
    rankwise::run(|world| Ok(kept = Some(world))); //~ escapes outside of closure
}
