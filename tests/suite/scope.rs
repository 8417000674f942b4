//! Nonblocking messages on borrowed buffers.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread::sleep;
use std::time::Duration;

use rankwise::ErrorKind::{Argument, Data};
use rankwise::{Comm, Settings};

use crate::common::*;
use crate::datatype::wall;

fn neighbours(comm: &Comm) -> (usize, usize) {
    ((comm.rank() + 1) % comm.size(), (comm.rank() + comm.size() - 1) % comm.size())
}

#[rankwise::test(ranks = [1, 2, 3, 4, 5])]
fn a_ring_in_both_directions(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (rank, (next, before)) = (comm.rank(), neighbours(comm));
        for len in [0, 1, 16, 17, 2047, 2048, 30_000] {
            let (numbers, walls) =
                (|rank| input(1, rank, len, whole), |rank| input(2, rank, len, wall));
            let (own, mut got) = ((numbers(rank), walls(rank)), (numbers(9), walls(9)));
            let value = comm.scope(|s| {
                s.send(next, 0, &own.0)?;
                s.receive_into(before, 0, &mut got.0)?;
                comm.scope(|inner| {
                    inner.receive_into(next, 1, &mut got.1[..])?;
                    s.send(before, 1, &own.1[..])
                })?;
                comm.all_reduce_value(1, rankwise::op::Sum)
            })?;
            assert_eq!(value, comm.size());
            same(&got.0, &numbers(before));
            same(&got.1, &walls(next));
        }
        Ok(())
    })
}

#[cfg(feature = "ndarray")]
#[rankwise::test(ranks = [1, 2, 3])]
fn columns_of_one_array(world: &Comm) -> Outcome {
    use ndarray::{Array2, s};
    on_every_path(world, |comm| {
        let (next, before) = neighbours(comm);
        for rows in [1, 5, 3000] {
            let of =
                |rank| Array2::from_shape_vec((rows, 4), input(1, rank, 4 * rows, wall)).unwrap();
            let mut plate = of(comm.rank());
            let (mut ghost, edge) = plate.multi_slice_mut((s![.., 0], s![..;-1, 2]));
            comm.scope(|s| s.receive_into(before, 0, &mut ghost).and(s.send(next, 0, &edge)))?;
            let mut expected = of(comm.rank());
            expected.column_mut(0).assign(&of(before).slice(s![..;-1, 2]));
            assert_eq!(plate, expected);
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [2])]
fn a_message_that_does_not_fit_spoils_no_other(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let peer = 1 - comm.rank();
        for (sent, room) in [(3, 2), (2, 3), (50_000, 3000)] {
            let (own, mut out, mut last) = (vec![1.0; sent], vec![7.0; room + sent], 0);
            let outcome = comm.scope(|s| {
                s.receive_into(peer, 0, &mut out[..room])?;
                s.receive_into(peer, 0, &mut last)?;
                s.send(peer, 0, &own)?;
                s.send(peer, 0, &42)
            });
            refused(outcome, Data, &["receive_into at", file!(), &format!("rank {peer} sent")]);
            assert!(last == 42 && out[room..].iter().all(|&guard| guard == 7.0));
        }
        Ok(())
    })?;
    let (comm, mut flags) = (world.with_settings(Settings::new().check(false))?, [true; 2]);
    let peer = 1 - comm.rank();
    let outcome =
        comm.scope(|s| s.receive_into(peer, 0, &mut flags).and(s.send(peer, 0, &[1_u8, 2])));
    refused(outcome, Data, &["2 × u8, which does not fit 2 × bool"]);
    assert_eq!(flags, [true; 2]);
    Ok(())
}

#[rankwise::test(ranks = [2])]
fn a_scope_that_fails_sees_its_messages_to_their_ends(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for panics in [false, true] {
            let of = |rank| input(1, rank, 100_000, whole);
            let (mut own, mut got, peer) = (of(comm.rank()), of(9), 1 - comm.rank());
            sleep(Duration::from_millis(50 * comm.rank() as u64));
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                comm.scope(|s| {
                    s.send(peer, 0, &own)?;
                    s.receive_into(peer, 0, &mut got)?;
                    match peer {
                        0 => Ok(()),
                        _ if panics => resume_unwind(Box::new(7)),
                        _ => s.send(2, 0, &0),
                    }
                })
            }));
            own.fill(0.0);
            same(&got, &of(peer));
            match outcome {
                Ok(outcome) if peer == 0 => outcome?,
                Ok(outcome) => refused(outcome, Argument, &["destination 2"]),
                Err(panic) => assert!(panics && panic.downcast_ref() == Some(&7)),
            }
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [1, 2, 3])]
fn a_scope_that_fails_withdraws_receives_that_nobody_serves(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (next, before) = neighbours(comm);
        for (len, all_fail) in [(1, true), (20_000, true), (20_000, false)] {
            let mut out = vec![7.0; len];
            if all_fail || comm.rank() == 0 {
                let outcome =
                    comm.scope(|s| s.receive_into(before, 0, &mut out).and(s.send(9, 0, &0)));
                refused(outcome, Argument, &["destination 9"]);
            }
            comm.barrier()?;
            assert_eq!(comm.send_receive(next, before, 0, &vec![1.0; len])?, vec![1.0; len]);
            assert_eq!(out, vec![7.0; len]);
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [2])]
fn a_scope_that_fails_withdraws_a_receive_behind_another(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (peer, mut out) = (1 - comm.rank(), [7_u8; 5]);
        let earlier = comm.start_receive(peer, 0, vec![0_u8; 100_000])?;
        let outcome = comm.scope(|s| s.receive_into(peer, 0, &mut out).and(s.send(9, 0, &0)));
        refused(outcome, Argument, &["destination 9"]);
        comm.barrier()?;
        comm.send(peer, 0, &vec![1_u8; 100_000])?;
        assert_eq!(comm.send_receive(peer, peer, 0, &[2_u8; 5])?, [2; 5]);
        assert!(earlier.wait()? == [1; 100_000] && out == [7; 5]);
        Ok(())
    })
}
