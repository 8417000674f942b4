//! The measurements. Each is collective, and gives all ranks the same answer.

use std::hint::black_box;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rankwise::op::{Max, Sum};
use rankwise::{Comm, Result};

use crate::model::Wire;

const SHORT: usize = 512 << 10;
const LONG: usize = 4 << 20;
/// Lets a link earn its burst back.
const PAUSE: Duration = Duration::from_millis(20);

/// Times messages from rank 0 to `peer`, each answered by one byte.
pub fn wire(world: &Comm, peer: usize) -> Result<Wire> {
    let mut data = vec![1_u8; LONG];
    let mut trips = |bytes: usize, count: usize, pause: Duration| {
        let trip = |_| {
            if world.rank() == peer {
                world.receive_into(0, 0, &mut data[..bytes])?;
                world.send(0, 0, &0_u8)?;
            }
            if world.rank() != 0 {
                return Ok(0.0);
            }
            sleep(pause);
            let start = Instant::now();
            world.send(peer, 0, &data[..bytes])?;
            world.receive_into(peer, 0, &mut 0_u8)?;
            Ok(start.elapsed().as_secs_f64())
        };
        (0..count).map(trip).collect::<Result<Vec<_>>>()
    };
    let round_trip = median(trips(1, 101, Duration::ZERO)?);
    // Noise only ever slows a transfer down.
    let best = |times: Vec<f64>| times.into_iter().fold(f64::INFINITY, f64::min);
    let (long, short) = (best(trips(LONG, 3, PAUSE)?), best(trips(SHORT, 5, PAUSE)?));

    // A line through the two sizes has the rate as its slope, and the burst as its head start.
    let steep = long > 2.0 * short;
    let rate = if steep { (LONG - SHORT) as f64 / (long - short) } else { LONG as f64 / long };
    let burst = (SHORT as f64 - (short - round_trip).max(0.0) * rate).max(0.0);
    let mut wire = Wire { latency: round_trip / 2.0, rate, burst };
    world.broadcast(0, &mut wire)?;
    Ok(wire)
}

/// Bytes a second that the slowest rank adds up in its own memory.
pub fn adding(world: &Comm) -> Result<f64> {
    let (mut sums, terms) = (vec![1.0_f64; SHORT / 8], vec![1.0; SHORT / 8]);
    let pass = |_| {
        let start = Instant::now();
        black_box(&mut sums).iter_mut().zip(black_box(&terms)).for_each(|(sum, term)| *sum += term);
        start.elapsed().as_secs_f64()
    };
    Ok(SHORT as f64 / world.all_reduce_value(median((0..9).map(pass).collect()), Max)?)
}

/// The median seconds of a step that sleeps for `compute` and all-reduces `bytes`, on the slowest
/// rank. `expected` is a guess at them, the same on all ranks, which sets the number of steps.
pub fn step(comm: &Comm, bytes: usize, compute: f64, expected: f64) -> Result<f64> {
    let mut values = vec![0.0_f64; bytes.div_ceil(8)];
    let step = |_| {
        let start = Instant::now();
        sleep(Duration::from_secs_f64(compute));
        comm.all_reduce(&mut values, Sum)?;
        Ok(start.elapsed().as_secs_f64())
    };
    // The first step opens connections and lines the ranks up.
    let times = (0..=steps(expected)).map(step).collect::<Result<Vec<_>>>()?;
    comm.all_reduce_value(median(times[1..].to_vec()), Max)
}

/// As [`step`], on the ranks that are `chosen`. The others sleep, which leaves their cores free.
pub fn step_among(
    world: &Comm,
    chosen: bool,
    bytes: usize,
    compute: f64,
    expected: f64,
) -> Result<f64> {
    let part = world.split(chosen.into())?;
    let seconds = if chosen {
        step(&part, bytes, compute, expected)?
    } else {
        sleep(Duration::from_secs_f64(expected * (steps(expected) + 1) as f64));
        0.0
    };
    world.all_reduce_value(seconds, Max)
}

fn steps(expected: f64) -> usize {
    ((0.5 / expected) as usize).clamp(3, 25)
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
