//! Ops that do not fit their type, or that hold what they must not.

use std::cell::Cell;

use rankwise::{Comm, Complex, Datatype, op};

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Step(f64, i32);

fn bits_of_floats(world: &Comm) {
    world.all_reduce(&mut 1.5_f64, op::BitOr); //~ does not work on `f64`
}

fn sum_of_bools(world: &Comm) {
    world.all_reduce(&mut [true], op::Sum); //~ does not work on `bool`
}

fn least_complex(world: &Comm) {
    world.all_reduce_value(Complex::new(1.0_f64, 0.0), op::Min); //~ `op::min_by_key`
}

fn sum_of_structs(world: &Comm, steps: &mut [Step]) {
    world.batch().with(steps, op::Sum); //~ `op::from_fn`
}

fn bare_closure(world: &Comm) {
    world.all_reduce_value(1_u8, |a: u8, b: u8| a ^ b); //~ `op::from_fn`
}

fn captured_comm(world: &Comm) {
    op::from_fn(|a: usize, b| a + b + world.rank()); //~ cannot be shared between threads
}

fn captured_cell(calls: &Cell<u8>) {
    op::min_by_key(|_: &u8| calls.replace(1)); //~ cannot be shared between threads
}

fn generic_sum<T: Datatype>(world: &Comm, x: T) {
    world.all_reduce_value(x, op::Sum); //~ Sum: Op<T>`
}

fn plus_without_add(world: &Comm, step: Step) {
    world.all_reduce_value(step, op::Plus); //~ Step
}
