//! Buffers that a scope's messages still need.

use rankwise::{Comm, Result};

fn written_while_sent(world: &Comm, mut a: Vec<f64>) -> Result<()> {
    world.scope(|s| {
        s.send(0, 0, &a)?;
        Ok(a[0] = 1.0) //~ also borrowed as immutable
    })
}

fn read_while_received(world: &Comm, a: &mut [f64]) -> Result<f64> {
    world.scope(|s| {
        s.receive_into(0, 0, a)?;
        Ok(a[0]) //~ mutably borrowed
    })
}

fn received_twice(world: &Comm, a: &mut [f64]) -> Result<()> {
    world.scope(|s| {
        s.receive_into(0, 0, a)?;
        s.receive_into(0, 1, a) //~ more than once at a time
    })
}

fn dies_with_the_closure(world: &Comm) -> Result<()> {
    world.scope(|s| {
        let local = vec![0.0];
        s.send(0, 0, &local) //~ does not live long enough
    })
}

fn moved_into_the_closure(world: &Comm, mut a: Vec<f64>) -> Result<()> {
    world.scope(move |s| s.receive_into(0, 0, &mut a)) //~ does not live long enough
}

fn dies_with_an_inner_scope(world: &Comm) -> Result<()> {
    world.scope(|outer| {
        let mut local = [0.0];
        world.scope(|_| outer.receive_into(0, 0, &mut local)) //~ `local`
    })
}

fn escapes(world: &Comm) {
    let mut kept = None;
    world.scope(|s| Ok(kept = Some(s))); //~ escapes outside of closure
}

fn forgotten(world: &Comm) {
    world.scope(|s| Ok(std::mem::forget(*s))); //~ cannot move out
}
