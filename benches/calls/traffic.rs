//! The other calls, against C that does the same work.

use std::mem::take;

use rankwise::Ragged;
use rankwise::op::Sum;

use crate::Outcome;
use crate::bench::{Bench, Buffers};

pub fn traffic(bench: &Bench<'_>) -> Outcome {
    let world = bench.world;
    let (rank, size, peer) = (world.rank(), world.size(), world.rank() ^ 1);
    let sends = |turn: usize| turn % 2 == rank % 2;
    bench.compare("barrier, 0 B", ("barrier", 0), [0, 0], |_, _| world.barrier())?;
    for (n, bytes) in [(1, "8 B"), (512, "4 KiB"), (8192, "64 KiB"), (1 << 19, "4 MiB")] {
        macro_rules! case {
            ($name:literal, $lengths:expr, |$a:pat_param, $b:pat_param, $turn:pat_param| $ours:expr) => {
                let name = format!("{}, {bytes}", $name);
                bench.compare(&name, ($name, n), $lengths, |Buffers { a: $a, b: $b }, $turn| {
                    $ours
                })?;
            };
        }
        let (one, all) = ([n, n], [n, n * size]);
        case!("broadcast", one, |a, _, turn| world.broadcast(turn % size, a));
        case!("reduce", one, |a, _, turn| world.reduce(turn % size, a, Sum));
        case!("gather", all, |a, b, turn| world.gather_into(turn % size, a, Some(b)));
        case!("scatter", all, |a, b, turn| world.scatter_into(turn % size, Some(b), a));
        case!("all_gather", all, |a, b, _| world.all_gather_into(a, b));
        case!("all_to_all", [n * size; 2], |a, b, _| world.all_to_all_into(a, b));
        case!("scan", one, |a, _, _| world.scan(a, Sum));
        case!("exclusive_scan", one, |a, _, _| world.exclusive_scan(a, Sum));
        case!("reduce_scatter", all, |a, b, _| world.reduce_scatter_into(b, a, Sum));

        let (parts, mut out) =
            (Ragged::from_counts(vec![1.0; n * size], vec![n; size])?, Ragged::new());
        case!("gather_ragged", all, |a, _, turn| world.gather_ragged_into(
            turn % size,
            a,
            &mut out
        ));
        case!("scatter_ragged", all, |a, _, turn| world.scatter_ragged_into(
            turn % size,
            Some(&parts),
            a
        ));
        case!("all_gather_ragged", all, |a, _, _| world.all_gather_ragged_into(a, &mut out));
        case!("all_to_all_ragged", [n * size; 2], |_, _, _| world
            .all_to_all_ragged_into(&parts, &mut out));

        case!("send_and_receive_into", one, |a, _, turn| match sends(turn) {
            true => world.send(peer, 0, a),
            false => world.receive_into(peer, 0, a),
        });
        case!("send_and_receive", one, |a, _, turn| match sends(turn) {
            true => world.send(peer, 0, a),
            false => world.receive::<f64>(peer, 0).map(drop),
        });
        case!("send_receive", one, |a, b, _| world.send_receive_into(peer, peer, 0, a, b));
        case!("start_messages", one, |a, b, _| {
            let (incoming, outgoing) =
                (world.start_receive(peer, 0, take(b))?, world.start_send(peer, 0, take(a))?);
            (*b, *a) = (incoming.wait()?, outgoing.wait()?);
            Ok(())
        });
        case!("start_broadcast", one, |a, _, turn| world
            .start_broadcast(turn % size, take(a))?
            .wait()
            .map(|got| *a = got));
        case!("start_all_reduce", one, |a, _, _| world
            .start_all_reduce(take(a), Sum)?
            .wait()
            .map(|got| *a = got));

        if n == 1 {
            let theirs = ("broadcast_from_first", n);
            bench.compare("broadcasts from one root, 8 B", theirs, one, |it, _| {
                world.broadcast(0, &mut it.a)
            })?;
            bench.compare(
                "start_all_reduce, 320 B",
                ("start_all_reduce", 40),
                [40, 0],
                |it, _| world.start_all_reduce(take(&mut it.a), Sum)?.wait().map(|got| it.a = got),
            )?;
        } else {
            case!("strided_broadcast", [2 * n, 0], |a, _, turn| world
                .broadcast(turn % size, &mut every_second(a)));
            case!("strided_send", [2 * n, 0], |a, _, turn| match sends(turn) {
                true => world.send(peer, 0, &every_second(a)),
                false => world.receive_into(peer, 0, &mut every_second(a)),
            });
        }
    }
    Ok(())
}

fn every_second(values: &mut [f64]) -> ndarray::ArrayViewMut1<'_, f64> {
    ndarray::aview_mut1(values).slice_move(ndarray::s![..;2])
}
