//! Started calls beside foreign MPI code: messages go on while it blocks, and all is still compared.

use std::cell::{Cell, RefCell};
use std::thread::sleep;
use std::time::Duration;

use mpi::topology::SimpleCommunicator;
use mpi::traits::CommunicatorCollectives;
use rankwise::__private::testing::is_rank;
use rankwise::op::{self, Sum};
use rankwise::{Comm, ErrorKind, Request, Result, Settings};

use crate::launch::Launch;
use crate::succeeds_silently;

/// What the rank that is about to block has started.
#[derive(Clone, Copy, Debug)]
enum Call {
    Receive,
    Send,
    /// Both, in a step of ghosts that travels as messages.
    Plan,
}

/// A call that is under way twice on one communicator, on this many elements.
type Case<'a> = (&'a Comm, Call, usize);

/// Waits for a started call, or makes the peer's, and checks the result.
type Finish<'a> = Box<dyn FnOnce() -> Result<()> + 'a>;

fn unchecked_and_checked(world: &Comm) -> Result<[Comm; 2]> {
    let with = |check| world.with_settings(Settings::new().check(check).node(check));
    Ok([with(false)?, with(true)?])
}

fn cases(comms: &[Comm]) -> Vec<Case<'_>> {
    let mut cases = Vec::new();
    for comm in comms {
        for call in [Call::Receive, Call::Send, Call::Plan] {
            cases.extend([3, 5000, 100_000, 1_500_000].map(|len| (comm, call, len)));
        }
    }
    cases
}

/// Does what is collective, and returns what starts the call. `twin` tells the two apart.
fn prepare<'a>(
    (comm, call, len): Case<'a>,
    twin: u32,
    blocker: usize,
) -> Result<impl FnOnce() -> Result<Finish<'a>>> {
    let (rank, peer) = (comm.rank(), (blocker + 1) % comm.size());
    let of = move |rank: usize| [twin + 2 * rank as u32].repeat(len);
    let other = if rank == blocker { peer } else { blocker };
    let needed = Vec::from_iter(other * len..(other + 1) * len);
    let plan = matches!(call, Call::Plan).then(|| comm.ghosts(len, &needed)).transpose()?;
    let holds = move |got: Vec<u32>| assert!(got == of(other), "{call:?} of {len}");
    Ok(move || -> Result<Finish<'a>> {
        Ok(match (call, plan) {
            (_, Some(mut plan)) => {
                let mut ghosts = vec![0; len];
                plan.start_forward(&of(rank))?;
                Box::new(move || plan.finish_forward(&mut ghosts).map(|()| holds(ghosts)))
            }
            (Call::Receive, _) if rank == blocker => {
                let request = comm.start_receive(peer, 0, vec![0; len])?;
                Box::new(move || request.wait().map(holds))
            }
            (Call::Send, _) if rank == blocker => {
                let request = comm.start_send(peer, 1, of(rank))?;
                Box::new(move || request.wait().map(drop))
            }
            (Call::Receive, _) if rank == peer => {
                Box::new(move || comm.send(blocker, 0, &of(rank)))
            }
            (Call::Send, _) if rank == peer => {
                Box::new(move || comm.receive(blocker, 1).map(holds))
            }
            _ => Box::new(|| Ok(())),
        })
    })
}

/// The blocker starts `cases` and then blocks in rsmpi until all other ranks have finished them.
fn go_on(cases: &[Case<'_>], blocker: usize, after_the_start: impl FnOnce()) -> Result<()> {
    let rank = cases[0].0.rank();
    let twins = cases.iter().flat_map(|&case| [0, 1].map(|twin| prepare(case, twin, blocker)));
    let prepared = twins.collect::<Result<Vec<_>>>()?;
    if rank != blocker {
        // Nothing has arrived yet when the blocker leaves rankwise.
        sleep(Duration::from_millis(50));
    }
    let started = prepared.into_iter().map(|start| start()).collect::<Result<Vec<_>>>()?;
    after_the_start();
    let foreign = SimpleCommunicator::world();
    if rank == blocker {
        foreign.barrier();
    }
    started.into_iter().try_for_each(|finish| finish())?;
    if rank != blocker {
        foreign.barrier();
    }
    Ok(())
}

fn each_goes_on(world: &Comm, blocker: usize) -> Result<()> {
    cases(&unchecked_and_checked(world)?).chunks(1).try_for_each(|case| go_on(case, blocker, || ()))
}

#[rankwise::test(ranks = [2], timeout = 90)]
fn after_to_rsmpi(world: &Comm) -> Result<()> {
    let _theirs = world.to_rsmpi()?;
    each_goes_on(world, 0)
}

#[test]
fn after_from_rsmpi() -> Result<()> {
    if is_rank() {
        let universe = mpi::initialize().unwrap();
        return each_goes_on(&Comm::from_rsmpi(&universe.world())?, 1);
    }
    let job = Launch::test("progress::after_from_rsmpi", 3);
    succeeds_silently(job.timeout(Duration::from_secs(90)));
    Ok(())
}

#[rankwise::test(ranks = [4], timeout = 90)]
fn after_as_raw(world: &Comm) -> Result<()> {
    world.as_raw()?;
    each_goes_on(world, world.size() - 1)
}

#[rankwise::test(ranks = [2, 3], timeout = 90)]
fn after_as_raw_on_the_blocking_rank_alone(world: &Comm) -> Result<()> {
    let blocker = world.size() - 2;
    if world.rank() == blocker {
        world.as_raw()?;
    }
    each_goes_on(world, blocker)
}

/// Only a process's first `as_raw` can find calls that did not expect it, so all start before it.
#[rankwise::test(ranks = [2, 3, 4], timeout = 90)]
fn with_as_raw_only_after_the_start(world: &Comm) -> Result<()> {
    go_on(&cases(&unchecked_and_checked(world)?), 1, || _ = world.as_raw().unwrap())
}

#[rankwise::test(ranks = [2, 3, 4], timeout = 90)]
fn mismatches_after_as_raw(world: &Comm) -> Result<()> {
    world.as_raw()?;
    let size = world.size();
    for comm in &unchecked_and_checked(world)? {
        let refused = |what: &str, outcome: Result<()>| {
            assert_eq!(outcome.map_err(|error| error.kind()), Err(ErrorKind::Mismatch), "{what}");
            for len in [3, 60_000] {
                let mut sums = comm.start_all_reduce(vec![1_u8; len], Sum)?.wait()?;
                comm.all_reduce(&mut sums, Sum)?;
                assert!(sums == vec![(size * size) as u8; len], "after {what}");
                let values = comm.start_broadcast(0, vec![7 + comm.rank() as u8; len])?.wait()?;
                assert!(values == vec![7; len], "after {what}");
            }
            Result::<()>::Ok(())
        };
        let wait = |request: Request<Vec<u8>>| request.wait().map(drop);
        for is_odd in [0, size - 1].map(|odd| comm.rank() == odd) {
            for lengths in [[60_000, 20_000], [20_000, 60_000], [3, 60_000], [4, 3]] {
                let values = || vec![1_u8; lengths[usize::from(!is_odd)]];
                refused("start_broadcast", wait(comm.start_broadcast(0, values())?))?;
                refused("start_all_reduce", wait(comm.start_all_reduce(values(), Sum)?))?;
            }
            for (len, blocks) in [(3, is_odd), (60_000, is_odd), (60_000, !is_odd)] {
                let mut values = vec![1_u8; len];
                let outcome = match blocks {
                    true => comm.all_reduce(&mut values, Sum),
                    false => wait(comm.start_all_reduce(values.clone(), Sum)?),
                };
                assert!(values == vec![1; len]);
                refused("blocking against nonblocking", outcome)?;
            }
        }
    }
    Ok(())
}

/// A collective waits while its ranks are in other code, and goes on afterwards.
#[rankwise::test(ranks = [2, 3], timeout = 90)]
fn a_collective_outlasts_other_code(world: &Comm) -> Result<()> {
    world.as_raw()?;
    for len in [3, 600_000] {
        let request = world.start_all_reduce(vec![1; len], Sum)?;
        SimpleCommunicator::world().barrier();
        assert!(request.wait()? == vec![world.size(); len]);
    }
    Ok(())
}

/// rsmpi's barrier can run the op, at a time when no rankwise call is under way.
#[rankwise::test(ranks = [2], timeout = 90)]
fn an_op_that_foreign_code_runs_cannot_make_calls(world: &Comm) -> Result<()> {
    thread_local! {
        static REACHED: RefCell<Option<Comm>> = RefCell::default();
        static REFUSED: Cell<usize> = Cell::default();
    }
    world.as_raw()?;
    REACHED.set(Some(world.duplicate()?));
    for blocker in [0, 1] {
        let add = op::from_fn(|a: u64, b: u64| {
            if a + b == 2 {
                let outcome = REACHED.with_borrow(|comm| comm.as_ref().unwrap().as_raw());
                assert_eq!(outcome.err().map(|error| error.kind()), Some(ErrorKind::State));
                REFUSED.set(REFUSED.get() + 1);
            }
            a + b
        });
        // The blocker is late, so one test ends its exchange and gives the data to MPI.
        if world.rank() == blocker {
            sleep(Duration::from_millis(50));
        }
        let mut request = world.start_all_reduce(Vec::from_iter(0..100_000), add)?;
        request.test()?;
        let foreign = SimpleCommunicator::world();
        (0..100).for_each(|_| foreign.barrier());
        assert!(request.wait()?.into_iter().eq((0..100_000).map(|value| 2 * value)));
    }
    REACHED.take();
    assert!(world.all_reduce_value(REFUSED.get(), Sum)? >= 2);
    Ok(())
}
