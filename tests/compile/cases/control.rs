//! What the other files get wrong, done right.
#![forbid(unsafe_code)]

use rankwise::op::{self, BitOr, Sum};
use rankwise::{Comm, Datatype, Result};

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Pair<T>(T, [T; 2], Phase);

#[derive(Clone, Copy, Datatype)]
enum Phase { Solid, Gas }

fn right(world: &Comm, a: &mut Vec<f64>, b: &mut [u8], modulus: u64) -> Result<()> {
    world.broadcast(0, &mut Pair(1.5, [0.0; 2], Phase::Gas))?;
    world.batch().with(a, Sum).with(b, BitOr).all_reduce()?;
    a[0] = 1.0;
    world.all_reduce_value(1, op::from_fn(|x: u64, y| x * y % modulus))?;
    let request = world.start_all_reduce(vec![1], op::from_fn(move |x: u64, y| x * y % modulus))?;
    request.wait()?[0] = 2;
    let rank = world.rank();
    std::thread::spawn(move || rank);
    Ok(())
}

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
enum Maybe<T> { None, Some(T) }

fn generic<T: Datatype, B: rankwise::BufferMut>(world: &Comm, x: T, b: &mut B) -> Result<T>
where
    Sum: op::Op<T>,
{
    world.broadcast(0, b)?;
    world.broadcast(0, &mut Maybe::Some(x))?;
    world.all_reduce_value(x, Sum)
}

fn generic_value<T: Datatype>(world: &Comm, mut x: T) -> Result<()> {
    world.broadcast(0, std::slice::from_mut(&mut x))?;
    world.send(0, 0, std::slice::from_ref(&x))
}

fn scoped(world: &Comm, a: &[f64], b: &mut [f64]) -> Result<f64> {
    let (left, right) = b.split_at_mut(1);
    let first = world.scope(|s| {
        s.send(0, 0, a)?;
        s.receive_into(0, 0, left)?;
        right[0] = a[0];
        Ok(a[0])
    })?;
    Ok(first + b[0])
}

fn threaded(world: &Comm) -> Result<()> {
    let own = world.for_thread()?;
    std::thread::spawn(|| own.run(|comm| Ok(comm.barrier()?)));
    Ok(())
}
