//! One program for each class of mistake in the MPI Bugs Initiative (Laurent, Saillard and Quinson, 2021)
//! that compiles here. docs/results.md says what each ends in.

use rankwise::op::{Max, Sum};
use rankwise::{Comm, Result};

use crate::harness::{Ended, job};

cases![
    invalid_parameter,
    call_ordering,
    deadlock,
    buffering_hazard,
    tag_matching,
    communicator_matching,
    type_matching,
    root_matching,
    op_matching,
    unreceived_message,
    request_lifecycle,
    message_race,
];

type Program = fn(&Comm) -> Result<()>;

/// Runs one program on rank 0, and another on rank 1.
fn pair(first: Program, second: Program) -> Ended {
    job(2).within(15).run(|world| Ok([first, second][world.rank()](world)?))
}

const MISMATCH: &str = "the ranks' calls do not match";

fn invalid_parameter() {
    pair(|it| it.send(2, 0, &1), |_| Ok(()))
        .fails(&["rank 0 failed", "destination 2 is out of range"]);
    pair(|it| it.send(1, -1, &1), |_| Ok(())).fails(&["rank 0 failed", "tag -1 is out of range"]);
    pair(|it| it.broadcast(2, &mut 1), |it| it.broadcast(2, &mut 1))
        .fails(&["root 2 is out of range"]);
}

fn call_ordering() {
    let sum_first: Program = |it| it.all_reduce(&mut 1, Sum).and_then(|()| it.barrier());
    let sum_last: Program = |it| it.barrier().and_then(|()| it.all_reduce(&mut 1, Sum));
    pair(sum_first, sum_last).fails(&[MISMATCH, "rank 0: all_reduce at", "rank 1: barrier at"]);
    let receive_first: Program = |it| it.receive_into(1, 0, &mut 0).and_then(|()| it.barrier());
    let send_last: Program = |it| it.barrier().and_then(|()| it.send(0, 0, &1));
    pair(receive_first, send_last).fails(&["deadlock", "rank 0: receive_into", "rank 1: barrier"]);
}

fn deadlock() {
    let receive_first: Program =
        |it| it.receive_into(1 - it.rank(), 0, &mut 0).and_then(|()| it.send(1 - it.rank(), 0, &1));
    pair(receive_first, receive_first).fails(&["deadlock", "rank 0 waits for rank 1 to send"]);
}

fn buffering_hazard() {
    let send_first: Program = |it| {
        for len in [400, 512, 1_000_000] {
            it.send(1 - it.rank(), 0, &vec![0.5; len])?;
            assert!(it.receive::<f64>(1 - it.rank(), 0)? == vec![0.5; len]);
        }
        Ok(())
    };
    pair(send_first, send_first).is_silent();
}

fn tag_matching() {
    pair(|it| it.send(1, 1, &1), |it| it.receive_into(0, 2, &mut 0)).fails(&[
        "to send a message with tag 2",
        "has not received a message from rank 0 with tag 1",
    ]);
}

fn communicator_matching() {
    let receive: Program = |it| it.duplicate().and_then(|_copy| it.receive_into(0, 0, &mut 0));
    pair(|it| it.duplicate()?.send(1, 0, &1), receive).fails(&["deadlock", "from duplicate at"]);
}

fn type_matching() {
    pair(|it| it.send(1, 0, &1_i64), |it| it.receive::<f64>(0, 0).map(drop))
        .fails(&["rank 1 failed", "rank 0 sent 1 × i64, which does not fit 1 × f64"]);
    pair(|it| it.broadcast(0, &mut 1_i32), |it| it.broadcast(0, &mut 1_f32))
        .fails(&[MISMATCH, "1 × i32", "1 × f32"]);
}

fn root_matching() {
    pair(|it| it.reduce(0, &mut 1, Sum), |it| it.reduce(1, &mut 1, Sum))
        .fails(&[MISMATCH, "root 0", "root 1"]);
}

fn op_matching() {
    pair(|it| it.all_reduce(&mut 1, Sum), |it| it.all_reduce(&mut 1, Max))
        .fails(&[MISMATCH, "op Sum", "op Max"]);
}

fn unreceived_message() {
    let program =
        |world: &Comm| Ok(if world.rank() == 0 { world.send(1, 3, &[0.5; 9]) } else { Ok(()) }?);
    job(2).within(15).run(program).is_silent();
    let warning = ["warning on rank 1", "from rank 0 with tag 3 (9 × f64) was never received"];
    job(2).within(15).checked().run(program).reports(&warning);
}

/// Requests that nobody waits for still go on, or are withdrawn.
fn request_lifecycle() {
    let careless: Program = |it| {
        drop(it.start_receive(1, 1, vec![0])?);
        std::mem::forget(it.start_send(1, 0, vec![7; 100_000])?);
        it.start_all_reduce(vec![1; 100_000], Sum).map(drop)
    };
    let careful: Program = |it| {
        assert!(it.receive::<i32>(0, 0)? == vec![7; 100_000]);
        assert!(it.start_all_reduce(vec![1; 100_000], Sum)?.wait()? == vec![2; 100_000]);
        Ok(())
    };
    pair(careless, careful).is_silent();
}

/// The wildcard takes the message that the next receive needs. Here the loser is always late.
fn message_race() {
    let ended = job(3).within(15).run(|world| {
        if world.rank() == 0 {
            assert_eq!(world.receive_any::<usize>(0)?, (vec![1], 1));
            world.send(2, 1, &0)?;
            return Ok(world.receive::<usize>(1, 0).map(drop)?);
        }
        if world.rank() == 2 {
            world.receive_into(0, 1, &mut 0)?;
        }
        Ok(world.send(0, 0, &world.rank())?)
    });
    ended.fails(&["deadlock", "rank 0 waits for rank 1", "not received a message from rank 2"]);
}
