//! Messages that must mean the same on every MPI, at every size and in every mode.

use std::slice;

use rankwise::{AnyTag, Ragged, wait_all};

use crate::harness::{in_every_mode, job};

cases![
    a_dropped_receive_uses_up_a_message_that_has_arrived,
    zero_sized_elements_are_counted,
    a_send_to_oneself_is_buffered,
    elements_larger_than_the_stack,
    waits_in_vain,
];

fn a_dropped_receive_uses_up_a_message_that_has_arrived() {
    let ended = job(2).within(20).run(|world| {
        in_every_mode(world, |comm| {
            for len in [1, (16 << 10) - 1, 16 << 10, 1 << 20] {
                if comm.rank() == 1 {
                    let start = |fill| comm.start_send(0, 0, vec![fill; len]);
                    wait_all([start(1_u8)?, start(2)?])?;
                } else {
                    comm.probe::<u8>(1, 0)?;
                    drop(comm.start_receive(1, 0, vec![0_u8; len])?);
                    assert!(comm.receive::<u8>(1, 0)? == vec![2; len], "{len} bytes");
                }
            }
            Ok(())
        })
    });
    ended.is_silent();
}

fn zero_sized_elements_are_counted() {
    type Nothing = [u8; 0];
    let ended = job(2).within(20).run(|world| {
        in_every_mode(world, |comm| {
            let (five, peer) = (vec![Nothing::default(); 5], 1 - comm.rank());
            assert_eq!(comm.send_receive(peer, peer, 0, &five)?.len(), 5);
            if comm.rank() == 1 {
                comm.send(0, 0, &five)?;
                comm.start_send(0, 0, five.clone())?.wait()?;
                comm.send(0, 0, &five)?;
                comm.send(0, 0, &five)?;
            } else {
                assert_eq!(comm.probe::<Nothing>(1, 0)?.len, 5);
                assert_eq!(comm.receive::<Nothing>(1, 0)?.len(), 5);
                assert_eq!(comm.receive_any::<Nothing>(0)?.0.len(), 5);
                assert_eq!(comm.start_receive(1, 0, five.clone())?.wait()?.len(), 5);
                assert!(comm.receive_into(1, 0, &mut five[..4].to_vec()).is_err());
            }
            Ok(())
        })
    });
    ended.is_silent();
}

fn a_send_to_oneself_is_buffered() {
    for ranks in [1, 2] {
        let ended = job(ranks).within(20).run(|world| {
            in_every_mode(world, |comm| {
                let (rank, lengths) = (comm.rank(), [1, 0, 5000, 1 << 20]);
                for (fill, len) in (1_u8..).zip(lengths) {
                    comm.send(rank, 0, &vec![fill; len])?;
                }
                for (fill, len) in (1_u8..).zip(lengths) {
                    assert!(comm.receive::<u8>(rank, 0)? == vec![fill; len]);
                }
                Ok(())
            })
        });
        ended.is_silent();
    }
}

fn elements_larger_than_the_stack() {
    type Huge = [u8; 16 << 20];
    let ended = job(2).run(|world| {
        let of = |rank: usize| vec![1 + rank as u8; size_of::<Huge>()];
        let own = Box::<Huge>::try_from(of(world.rank())).unwrap();
        let are_right =
            |all: &Ragged<Huge>| (0..2).all(|rank| all.part(rank).as_flattened() == of(rank));
        in_every_mode(world, |comm| {
            let mut all = comm.all_gather_ragged(slice::from_ref(&*own))?;
            assert!(are_right(&all));
            // An output that has elements is resized in another way than an empty one.
            comm.all_gather_ragged_into(slice::from_ref(&*own), &mut all)?;
            assert!(are_right(&all));
            Ok(())
        })?;
        // A debug build takes seconds for each of these sums.
        for node in [true, false] {
            let mut sums = slice::from_ref(&*own).to_vec();
            let comm = world.with_settings(rankwise::Settings::new().node(node))?;
            comm.all_reduce(&mut sums, rankwise::op::Sum)?;
            assert!(sums.as_flattened() == of(2));
        }
        Ok(())
    });
    ended.is_silent();
}

fn waits_in_vain() {
    job(2)
        .run(|world| match world.rank() {
            0 => Ok(world.receive::<u8>(1, AnyTag).map(drop)?),
            _ => Ok(()),
        })
        .fails(&["receive at", "rank 1, which has returned from run"]);
    for checked in ["0", "1"] {
        let job = |ranks| job(ranks).env("RANKWISE_CHECK", checked);
        job(2)
            .run(
                |world| {
                    if world.rank() == 0 { Ok(world.send_synchronous(1, 0, &1)?) } else { Ok(()) }
                },
            )
            .fails(&["send_synchronous at", "rank 1, which has returned from run"]);
        let ended = job(1).run(|world| {
            let _other_tag = world.start_receive(0, 1, vec![0])?;
            Ok(world.send_synchronous(0, 0, &1)?)
        });
        ended.fails(&["send_synchronous at", "waits for this rank itself"]);
    }
}
