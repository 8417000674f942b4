//! Values that cannot travel, and buffers that do not fit a call.

use rankwise::{Comm, Datatype, op::Sum};

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Pair<T>(T, T);

#[derive(Clone, Copy)]
struct Plain(f64);

fn generic_argument(world: &Comm) {
    world.receive::<Pair<&'static str>>(0, 0); //~ cannot travel between ranks
}

fn generic_buffer(world: &Comm) {
    world.broadcast(0, &mut Pair("a", "b")); //~ `Pair<&str>` is not a buffer
}

fn no_derive(world: &Comm) {
    world.broadcast(0, &mut vec![Plain(1.0)]); //~ add `#[derive(Clone, Copy, Datatype)]`
}

fn no_derive_alone(world: &Comm) {
    world.broadcast(0, &mut Plain(1.0)); //~ a buffer is a number
}

fn text(world: &Comm, name: &mut String) {
    world.broadcast(0, name); //~ `_object` calls
}

fn text_to_send(world: &Comm) {
    world.send(0, 0, "text"); //~ `_object` calls
}

fn nested_vecs(world: &Comm, rows: &mut Vec<Vec<f64>>) {
    world.broadcast(0, rows); //~ `_object` calls
}

fn other_element(world: &Comm, out: &mut [f32]) {
    world.all_gather_into(&1.0_f64, out); //~ expected `f64`, found `f32`
}

fn tag(world: &Comm) {
    world.send(0, "halo", &1); //~ a tag is an integer
}

fn generic_value<T: Datatype>(world: &Comm, x: &mut T) {
    world.broadcast(0, x); //~ pass `std::slice::from_mut(&mut x)`
}

fn generic_value_to_send<T: Datatype>(world: &Comm, x: T) {
    world.send(0, 0, &x); //~ pass `std::slice::from_ref(&x)`
}

fn foreign(world: &Comm) {
    world.all_gather(&vec![std::time::Duration::ZERO]); //~ convert any other type of another crate
}

fn counts(world: &Comm, out: &mut [f64]) {
    world.all_gather_counted(&1.0, out, 3); //~ is not a list of counts
}
