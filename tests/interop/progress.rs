//! Started calls beside foreign MPI code: they go on while it blocks, and are still compared.

use std::cell::{Cell, RefCell};
use std::thread::sleep;
use std::time::Duration;

use mpi::topology::SimpleCommunicator;
use mpi::traits::CommunicatorCollectives;
use rankwise::__private::testing::{Launch, is_rank};
use rankwise::op::{self, Sum};
use rankwise::{Comm, ErrorKind, Request, Result, Settings};

use crate::succeeds_silently;

#[derive(Clone, Copy, Debug)]
enum Call {
    AllReduce,
    Broadcast,
    Reduce,
    Barrier,
    Receive,
}

/// A call that is under way twice on one communicator, on this many elements.
type Case<'a> = (&'a Comm, Call, usize);

/// Waits for a started call, and checks its result.
type Finish<'a> = Box<dyn FnOnce() -> Result<()> + 'a>;

fn unchecked_and_checked(world: &Comm) -> Result<[Comm; 2]> {
    let with = |check| world.with_settings(Settings::new().check(check));
    Ok([with(false)?, with(true)?])
}

fn cases(comms: &[Comm]) -> Vec<Case<'_>> {
    let mut cases = Vec::new();
    for comm in comms {
        cases.push((comm, Call::Barrier, 0));
        for call in [Call::AllReduce, Call::Broadcast, Call::Reduce, Call::Receive] {
            cases.extend([3, 100_000, 1_000_000].map(|len| (comm, call, len)));
        }
    }
    cases
}

/// Starts a call. `root` is its root, and also makes its values differ from those of its twin.
fn start(case: Case<'_>, root: usize, blocker: usize) -> Result<Finish<'_>> {
    let (comm, call, len) = case;
    let (rank, size) = (comm.rank(), comm.size());
    let times = move |factor: usize| [(factor * (root + 1)) as u32].repeat(len);
    let (own, sum, sender) = (1 << rank, (1 << size) - 1, (blocker + 1) % size);
    let gives = |request: Request<Vec<u32>>, factor| -> Finish<'_> {
        Box::new(move || {
            request.wait().map(|got| assert!(got == times(factor), "{call:?} of {len}"))
        })
    };
    Ok(match call {
        Call::AllReduce => gives(comm.start_all_reduce(times(own), Sum)?, sum),
        Call::Broadcast => gives(comm.start_broadcast(root, times(own))?, 1 << root),
        Call::Reduce => {
            gives(comm.start_reduce(root, times(own), Sum)?, if rank == root { sum } else { own })
        }
        Call::Barrier => {
            let request = comm.start_barrier()?;
            Box::new(|| request.wait())
        }
        Call::Receive if rank == blocker => gives(comm.start_receive(sender, 0, times(0))?, 1),
        Call::Receive if rank == sender => Box::new(move || comm.send(blocker, 0, &times(1))),
        Call::Receive => Box::new(|| Ok(())),
    })
}

/// The blocker starts `cases` and then blocks in rsmpi until all other ranks have finished them.
fn go_on(cases: &[Case<'_>], blocker: usize, after_the_start: impl FnOnce()) -> Result<()> {
    let (rank, size) = (cases[0].0.rank(), cases[0].0.size());
    if rank != blocker {
        // Nothing has arrived yet when the blocker leaves rankwise.
        sleep(Duration::from_millis(5));
    }
    let mut started = Vec::new();
    for &case in cases {
        for root in [blocker, (blocker + 1) % size] {
            started.push(start(case, root, blocker)?);
        }
    }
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

#[rankwise::test(ranks = [2], timeout = 30)]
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
    succeeds_silently(job.timeout(Duration::from_secs(30)));
    Ok(())
}

#[rankwise::test(ranks = [4], timeout = 30)]
fn after_as_raw(world: &Comm) -> Result<()> {
    world.as_raw()?;
    each_goes_on(world, world.size() - 1)
}

#[rankwise::test(ranks = [2, 3], timeout = 30)]
fn after_as_raw_on_the_blocking_rank_alone(world: &Comm) -> Result<()> {
    let blocker = world.size() - 2;
    if world.rank() == blocker {
        world.as_raw()?;
    }
    each_goes_on(world, blocker)
}

/// Only a process's first `as_raw` can find calls that did not expect it, so all start before it.
#[rankwise::test(ranks = [2, 3, 4], timeout = 30)]
fn with_as_raw_only_after_the_start(world: &Comm) -> Result<()> {
    go_on(&cases(&unchecked_and_checked(world)?), 1, || _ = world.as_raw().unwrap())
}

#[rankwise::test(ranks = [2, 3, 4], timeout = 30)]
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

/// rsmpi's barrier runs the op, at a time when no rankwise call is under way.
#[rankwise::test(ranks = [2], timeout = 30)]
fn an_op_that_foreign_code_runs_cannot_make_calls(world: &Comm) -> Result<()> {
    thread_local! {
        static REACHED: RefCell<Option<Comm>> = RefCell::default();
        static REFUSED: Cell<usize> = Cell::default();
    }
    world.as_raw()?;
    REACHED.set(Some(world.duplicate()?));
    for (blocker, len) in [(0, 3), (1, 3), (0, 600_000), (1, 600_000)] {
        let add = op::from_fn(|a: u64, b: u64| {
            if a + b == 2 {
                let outcome = REACHED.with_borrow(|comm| comm.as_ref().unwrap().as_raw());
                assert_eq!(outcome.err().map(|error| error.kind()), Some(ErrorKind::State));
                REFUSED.set(REFUSED.get() + 1);
            }
            a + b
        });
        if world.rank() != blocker {
            sleep(Duration::from_millis(20));
        }
        let mut request = world.start_all_reduce(Vec::from_iter(0..len), add)?;
        while world.rank() != blocker && !request.test()? {}
        SimpleCommunicator::world().barrier();
        assert!(request.wait()?.into_iter().eq((0..len).map(|value| 2 * value)));
    }
    REACHED.take();
    assert!(world.all_reduce_value(REFUSED.get(), Sum)? >= 4);
    Ok(())
}
