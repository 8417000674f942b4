//! Programs that rsmpi starts and finalizes, and rsmpi inside `run`.

use std::time::Duration;

use mpi::collective::SystemOperation;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::*;
use rankwise::__private::testing::is_rank;
use rankwise::{Comm, ErrorKind, Result, Settings, op::Sum};

use crate::launch::Launch;
use crate::succeeds_silently;

/// Makes a test of a function that starts MPI by itself, run as a job with `RANKWISE_CHECK=check`.
macro_rules! program {
    (ranks = $ranks:literal, check = $checks:expr, fn $name:ident() $body:block) => {
        #[test]
        fn $name() -> Result<()> {
            if is_rank() {
                return $body;
            }
            for check in $checks {
                let job = Launch::test(concat!("rsmpi::", stringify!($name)), $ranks);
                succeeds_silently(job.env("RANKWISE_CHECK", check));
            }
            Ok(())
        }
    };
}

#[track_caller]
fn refused<T>(outcome: Result<T>, kind: ErrorKind, part: &str) {
    let Err(error) = outcome else { panic!("no error, though {part:?} was expected") };
    assert!(error.kind() == kind && error.to_string().contains(part), "{error:?}");
}

/// rsmpi's and rankwise's gathers of the world ranks agree.
fn gathers_alike(theirs: &SimpleCommunicator) -> Result<()> {
    let (ours, own) = (Comm::from_rsmpi(theirs)?, SimpleCommunicator::world().rank());
    assert_eq!((ours.rank(), ours.size()), (theirs.rank() as usize, theirs.size() as usize));
    let mut expected = vec![0; ours.size()];
    theirs.all_gather_into(&own, &mut expected[..]);
    assert_eq!(ours.all_gather(&own)?, expected);
    Ok(())
}

program!(
    ranks = 3,
    check = ["0", "1"],
    fn any_communicator_is_adopted_in_any_order() {
        let universe = mpi::initialize().unwrap();
        let (world, rank) = (universe.world(), universe.world().rank());
        // Overlapping pairs come before the world, so that none lies within one that is known.
        for alone in 0..3 {
            gathers_alike(
                &world.split_by_color(Color::with_value((rank == alone).into())).unwrap(),
            )?;
        }
        let reversed = world.split_by_color_with_key(Color::with_value(0), -rank).unwrap();
        let rotated = world.split_by_color_with_key(Color::with_value(0), (rank + 1) % 3).unwrap();
        for theirs in [&reversed, &world, &rotated, &SimpleCommunicator::self_comm()] {
            gathers_alike(theirs)?;
            let ours = Comm::from_rsmpi(theirs)?;
            let first = rankwise::op::from_fn(|first: i32, _| first);
            let mut long = vec![theirs.rank(); 50_000];
            ours.all_reduce(&mut long, first)?;
            assert!(long.iter().all(|&rank| rank == 0));
        }
        Ok(())
    }
);

program!(
    ranks = 2,
    check = ["1"],
    fn repeated_adoption_leaks_nothing() {
        let universe = mpi::initialize().unwrap();
        let world = universe.world();
        let footprint = || {
            let read = |name| std::fs::read_to_string(format!("/proc/self/{name}")).unwrap();
            let pages: usize = read("statm").split(' ').nth(5).unwrap().parse().unwrap();
            (read("maps").lines().count(), pages)
        };
        let adopt = |rounds| {
            (0..rounds).try_for_each(|round| {
                let part =
                    world.split_by_color(Color::with_value(world.rank() * (round % 2))).unwrap();
                gathers_alike(&part)?;
                gathers_alike(&world)
            })
        };
        adopt(100)?;
        let before = footprint();
        // More adoptions than MPICH has communicators.
        adopt(1100)?;
        let after = footprint();
        assert!(
            after.0 <= before.0 + 2 && after.1 <= before.1 + 64,
            "{before:?} grew to {after:?}"
        );
        Ok(())
    }
);

program!(
    ranks = 2,
    check = ["0", "1"],
    fn nothing_works_or_crashes_after_finalize() {
        refused(Comm::from_rsmpi(&SimpleCommunicator::world()), ErrorKind::State, "not running");
        let universe = mpi::initialize().unwrap();
        let world = Comm::from_rsmpi(&universe.world())?;
        let (grid, mut plan) = (world.grid([1, 2])?, world.plan_all_reduce(vec![1.5], Sum)?);
        let unanswered = world.start_receive(1 - world.rank(), 0, vec![0_u8; 4])?;
        let dropped = world.start_receive(1 - world.rank(), 1, vec![0_u8; 4])?;
        world.raw_datatype::<[f64; 3]>()?;
        drop(universe);

        refused(world.all_reduce_value(1, Sum), ErrorKind::State, "finalized");
        refused(world.send(0, 0, &1), ErrorKind::State, "finalized");
        refused(grid.row().barrier(), ErrorKind::State, "finalized");
        refused(plan.start(), ErrorKind::State, "finalized");
        refused(unanswered.wait(), ErrorKind::State, "finalized");
        refused(world.as_raw(), ErrorKind::State, "finalized");
        refused(world.raw_datatype::<[f64; 3]>(), ErrorKind::State, "finalized");
        refused(world.to_rsmpi(), ErrorKind::State, "finalized");
        refused(Comm::from_rsmpi(&SimpleCommunicator::world()), ErrorKind::State, "finalized");
        drop((dropped, plan, grid, world));
        Ok(())
    }
);

/// Rank 0 blocks in rsmpi on a message that rank 1 sends only once its own send is over.
fn blocks_with_a_request_pending(ours: &Comm, theirs: &SimpleCommunicator) -> Result<()> {
    for settings in [Settings::new(), Settings::new().max_message(1024)] {
        let ours = ours.with_settings(settings.check(true).timeout(Duration::from_secs(60)))?;
        if ours.rank() == 0 {
            let request = ours.start_receive(1, 0, vec![0_u64; 100_000])?;
            assert_eq!(theirs.process_at_rank(1).receive::<u64>().0, 1);
            assert!(request.wait()? == vec![2; 100_000]);
        } else {
            ours.send(0, 0, &vec![2_u64; 100_000])?;
            theirs.process_at_rank(0).send(&1_u64);
        }
    }
    Ok(())
}

program!(
    ranks = 2,
    check = ["1"],
    fn a_request_goes_on_while_rsmpi_blocks() {
        let universe = mpi::initialize().unwrap();
        blocks_with_a_request_pending(&Comm::from_rsmpi(&universe.world())?, &universe.world())
    }
);

program!(
    ranks = 2,
    check = ["1"],
    fn unfit_threads_and_communicators_are_errors() {
        let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Multiple).unwrap();
        let world = universe.world();
        let elsewhere =
            || std::thread::spawn(|| Comm::from_rsmpi(&SimpleCommunicator::world()).map(drop));
        refused(elsewhere().join().unwrap(), ErrorKind::State, "thread that started MPI");
        gathers_alike(&world)?;
        refused(elsewhere().join().unwrap(), ErrorKind::State, "thread that started MPI");

        // SAFETY: null is allowed. The two ranks are disjoint groups, and the new handle has one owner.
        #[allow(unsafe_code)]
        let bridge = unsafe {
            let (own, mut handle) = (mpi_sys::RSMPI_COMM_SELF, mpi_sys::RSMPI_COMM_NULL);
            refused(Comm::from_raw(handle), ErrorKind::Argument, "MPI_COMM_NULL");
            mpi_sys::MPI_Intercomm_create(own, 0, world.as_raw(), 1 - world.rank(), 0, &mut handle);
            mpi::topology::InterCommunicator::from_raw(handle)
        };
        refused(Comm::from_rsmpi(&bridge), ErrorKind::Argument, "intercommunicator");
        gathers_alike(&world)
    }
);

#[rankwise::test(ranks = [4])]
fn rsmpi_works_inside_run(world: &Comm) -> Result<()> {
    let pair = world.split(world.rank() % 2)?;
    let theirs = pair.to_rsmpi()?;
    let mut sum = 0;
    theirs.all_reduce_into(&world.rank(), &mut sum, SystemOperation::sum());
    assert_eq!(sum, 2 + 2 * (world.rank() % 2));
    blocks_with_a_request_pending(&pair, &theirs)?;
    drop(pair);
    gathers_alike(&theirs)
}

/// C libraries clean up when `MPI_Finalize` deletes an attribute of theirs.
#[rankwise::test(ranks = [2])]
#[allow(unsafe_code)]
fn a_lent_communicator_lives_on_inside_finalize(world: &Comm) -> Result<()> {
    use std::ffi::{c_int, c_void};

    use mpi_sys::MPI_Comm;

    unsafe extern "C" fn clean_up(
        _: MPI_Comm,
        _: c_int,
        lent: *mut c_void,
        _: *mut c_void,
    ) -> c_int {
        // SAFETY: the attribute points to a handle, whose `Comm` is never dropped.
        assert_eq!(unsafe { mpi_sys::MPI_Barrier(*lent.cast()) }, 0);
        0
    }
    unsafe extern "C" fn no_copy(
        _: MPI_Comm,
        _: c_int,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_int,
    ) -> c_int {
        unreachable!("nothing duplicates MPI_COMM_SELF")
    }
    let (lent, mut key) = (Box::into_raw(Box::new(world.as_raw()?)), 0);
    // SAFETY: the callbacks have MPI's signatures.
    unsafe {
        mpi_sys::MPI_Comm_create_keyval(
            Some(no_copy),
            Some(clean_up),
            &mut key,
            std::ptr::null_mut(),
        );
        mpi_sys::MPI_Comm_set_attr(mpi_sys::RSMPI_COMM_SELF, key, lent.cast());
    }
    Ok(())
}
