//! One rank fails, or `run` is misused.

use std::{fmt, io};

use anyhow::Context;
use rankwise::op::{self, Op, Sum};
use rankwise::{Comm, ErrorKind};

use crate::harness::{Fallible, job, paths, stall};

cases![
    an_error_with_sources,
    an_error_that_run_returns,
    an_error_without_a_launcher,
    a_panic,
    a_panic_in_an_op,
    agree,
    an_agreed_error_is_printed_once_with_its_causes,
    run_twice,
    a_comm_after_run,
];

#[derive(Debug)]
struct NoMesh(io::Error);

impl fmt::Display for NoMesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot read the mesh")
    }
}

impl std::error::Error for NoMesh {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

/// Rank 1 fails with a communicator and a request to drop. Rank 0 computes, and rank 2 waits.
fn rank_1(world: &Comm, fail: fn() -> Fallible) -> Fallible {
    let comm = world.duplicate()?;
    let _request = comm.start_receive(0, 0, vec![0_u8; 1 << 20])?;
    match world.rank() {
        0 => stall(),
        1 => fail()?,
        _ => comm.barrier()?,
    }
    Ok(())
}

fn an_error_with_sources() {
    job(3)
        .run(|world| rank_1(world, || Err(NoMesh(io::Error::other("the disk is gone")).into())))
        .fails(&["rankwise: rank 1 failed: cannot read the mesh: the disk is gone\n"]);
}

fn an_error_that_run_returns() {
    let app = |world: &Comm| match world.rank() {
        1 => Err(anyhow::anyhow!("no mesh")),
        _ => Ok(world.barrier()?),
    };
    job(3).anyhow(|| rankwise::run(|world| Ok(app(world)))).fails(&["Error: no mesh"]);
}

fn an_agreed_error_is_printed_once_with_its_causes() {
    let ended = job(4).run(|world| {
        let read =
            if world.rank() == 2 { Err(io::Error::other("the disk is gone")) } else { Ok(()) };
        Ok(world.agree(read.context("reading the mesh")).context("setting up")?)
    });
    ended.fails(&["setting up: rank 2: reading the mesh: the disk is gone"]);
    ended.check("one message", |job| job.stderr.matches("the disk is gone").count() == 1);
}

fn an_error_without_a_launcher() {
    let own = job(1).without_launcher().run(|_| Err("no mesh".into()));
    let agreed = job(1).without_launcher().run(|world| Ok(world.agree(Err("no mesh"))?));
    for ended in [own, agreed] {
        ended.check("one line, and status 1", |job| {
            job.stderr == "rankwise: rank 0 failed: no mesh\n" && job.status.code() == Some(1)
        });
    }
}

fn a_panic() {
    job(3)
        .run(|world| rank_1(world, || panic!("the density is {}", -1)))
        .fails(&["rankwise: rank 1 panicked: the density is -1\n", "tests/faults/failure.rs"]);
}

fn a_panic_in_an_op() {
    fn broken() -> impl Op<u32> + Send + 'static {
        op::from_fn(|_, _| panic!("no way to combine"))
    }
    let parts = ["rankwise: rank ", " panicked: no way to combine"];
    for node in ["1", "0"] {
        let job = job(3).env("RANKWISE_NODE", node);
        job.run(|world| Ok(world.all_reduce(&mut [1; 9][..], broken())?)).fails(&parts);
    }
    job(3)
        .run(|world| Ok(world.start_all_reduce(vec![1], broken())?.wait().map(drop)?))
        .fails(&parts);
}

fn agree() {
    let ended = job(4).run(|world| {
        for path in paths() {
            let (comm, rank) = (world.with_settings(path)?, world.rank());
            assert_eq!(comm.agree(Ok::<_, String>(rank))?, rank);
            let own = if rank < 2 { Ok(()) } else { Err(format!("no mesh.{rank}")) };
            let error = comm.agree(own).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Failed);
            assert_eq!(error.to_string(), "rank 2: no mesh.2 (and 1 more failed)");
        }
        Ok(())
    });
    ended.is_silent();
}

fn run_twice() {
    let once = || rankwise::run(|_| Ok(()));
    job(2).main(|| (0..2).for_each(|_| once())).fails(&["MPI can start only once"]);
    let nested = job(2).run(|_| {
        once();
        Ok(())
    });
    nested.fails(&["MPI can start only once"]);
}

fn a_comm_after_run() {
    let ended = job(2).main(|| {
        let (comm, request) =
            rankwise::run(|world| Ok((world.duplicate()?, world.start_receive(0, 0, vec![0])?)));
        for error in [comm.all_reduce(&mut 1, Sum).unwrap_err(), request.wait().unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::State);
            assert!(error.to_string().contains("MPI has been finalized"), "{error}");
        }
        assert_eq!(comm.size(), 2);
    });
    ended.is_silent();
}
