//! Round trips and exchanges between pairs of ranks. What arrives is sent on, as in a solver.

use std::mem::{swap, take};

use crate::Outcome;
use crate::bench::{Bench, Buffers};

const LENGTHS: [(usize, &str); 11] = [
    (1, "8 B"),
    (16, "128 B"),
    (128, "1 KiB"),
    (400, "3200 B"),
    (1 << 10, "8 KiB"),
    (4 << 10, "32 KiB"),
    (8 << 10, "64 KiB"),
    (16 << 10, "128 KiB"),
    (32 << 10, "256 KiB"),
    (128 << 10, "1 MiB"),
    (512 << 10, "4 MiB"),
];

pub fn messages(bench: &Bench<'_>) -> Outcome {
    let (world, peer) = (bench.world, bench.world.rank() ^ 1);
    for (n, bytes) in LENGTHS {
        let (trip, exchange) = (("send_and_receive_into", n), ("pass_on|pass_on_with_waitall", n));
        bench.compare(&format!("round trip, {bytes}"), trip, [n, 0], |it, turn| {
            match turn % 2 == world.rank() % 2 {
                true => world.send(peer, 0, &it.a),
                false => world.receive_into(peer, 0, &mut it.a),
            }
        })?;
        bench.compare(&format!("exchange, {bytes}"), exchange, [n, n], |Buffers { a, b }, _| {
            swap(a, b);
            world.send_receive_into(peer, peer, 0, a, b)
        })?;
        bench.compare(&format!("scoped, {bytes}"), exchange, [n, n], |Buffers { a, b }, _| {
            swap(a, b);
            world.scope(|s| s.receive_into(peer, 0, b).and(s.send(peer, 0, a)))
        })?;
        bench.compare(&format!("started, {bytes}"), exchange, [n, n], |Buffers { a, b }, _| {
            let incoming = world.start_receive(peer, 0, take(b))?;
            let outgoing = world.start_send(peer, 0, take(a))?;
            (*a, *b) = (incoming.wait()?, outgoing.wait()?);
            Ok(())
        })?;
    }
    Ok(())
}
