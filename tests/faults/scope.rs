//! Scopes whose messages cannot end, or end late.

use std::thread::sleep;
use std::time::Duration;

use rankwise::Comm;

use crate::harness::{job, succeeded};

cases![
    a_send_that_nobody_takes,
    a_late_peer_is_waited_for,
    a_peer_that_computes_between_two_messages,
    an_exit,
    a_message_that_never_comes,
    many_receives_share_one_grace,
    a_panic
];

/// Starts a long send to the next rank, and fails.
fn send_and_fail(world: &Comm) -> rankwise::Result<()> {
    let (values, next) = (vec![1.0; 1 << 17], (world.rank() + 1) % world.size());
    world.scope(|s| s.send(next, 0, &values).and(s.send(99, 0, &0)))
}

/// The scope ends whatever its receiver waits for, so its error is what ends the job.
fn a_send_that_nobody_takes() {
    let said = ["failed: send at", "destination 99 is out of range"];
    job(3).run(|world| Ok(send_and_fail(world)?)).fails(&said);
    let peers: [fn(&Comm) -> rankwise::Result<()>; 3] =
        [|_| Ok(()), |world| world.barrier(), |world| world.receive_any::<u8>(1).map(drop)];
    for peer in peers {
        let program =
            |world: &Comm| if world.rank() == 0 { send_and_fail(world) } else { peer(world) };
        job(2).run(|world| Ok(program(world)?)).fails(&said);
    }
}

fn a_late_peer_is_waited_for() {
    let ended = job(2).run(|world| {
        if world.rank() == 0 {
            assert!(send_and_fail(world).is_err());
        } else {
            sleep(Duration::from_secs(3));
            assert_eq!(world.receive::<f64>(0, 0)?, [1.0; 1 << 17]);
        }
        Ok(())
    });
    ended.check("a warning with the error", |job| {
        succeeded(job) && job.stderr.contains("waits for rank 1 after a failure: send at")
    });
}

fn a_peer_that_computes_between_two_messages() {
    let ended = job(2).env("OMPI_MCA_btl_vader_single_copy_mechanism", "none").run(|world| {
        let values = vec![1.0; 1 << 22];
        if world.rank() == 0 {
            let all = world
                .scope(|s| s.send(1, 0, &values).and(s.send(1, 1, &values)).and(s.send(99, 0, &0)));
            assert!(all.is_err());
            return Ok(());
        }
        assert!(world.receive::<f64>(0, 1)? == values);
        sleep(Duration::from_secs(3));
        assert!(world.receive::<f64>(0, 0)? == values);
        Ok(())
    });
    ended.check("success", succeeded);
}

fn an_exit() {
    thread_local!(static VALUES: Vec<f64> = vec![1.0; 8000]);
    let ended =
        job(2).run(|world| match world.rank() {
            0 => Ok(VALUES
                .with(|it| world.scope(|s| s.send(1, 0, it).map(|()| std::process::exit(0))))?),
            _ => Ok(world.receive::<f64>(0, 0).map(drop)?),
        });
    ended.fails(&["rank 0 failed: the process exits inside a scope"]);
}

fn a_message_that_never_comes() {
    let ended = job(2).run(|world| {
        let (mut out, rank) = (0, world.rank());
        Ok(world.scope(|s| if rank == 0 { s.receive_into(1, 5, &mut out) } else { Ok(()) })?)
    });
    ended.fails(&["scope at", "rank 1, which has returned from run", "tag 5"]);
}

fn a_panic() {
    let ended = job(2).run(|world| {
        let mut out = vec![0.0; 1 << 17];
        if world.rank() == 0 {
            world.scope::<()>(|s| s.receive_into(1, 0, &mut out).map(|()| panic!("no density")))?;
        }
        Ok(world.barrier()?)
    });
    ended.fails(&["rank 0 panicked: no density"]);
}

fn many_receives_share_one_grace() {
    let ended = job(2).within(15).run(|world| {
        if world.rank() == 0 {
            let mut values = [0; 300];
            let outcome = world.scope(|s| {
                values.iter_mut().try_for_each(|value| s.receive_into(1, 0, value))?;
                s.send(99, 0, &0)
            });
            assert!(outcome.is_err());
        }
        Ok(world.barrier()?)
    });
    ended.is_silent();
}
