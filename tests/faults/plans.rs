//! Which way the channels of plans take, and what a wait for a rank that has gone ends in.

use std::path::Path;
use std::time::Duration;
use std::{env, fs, process, thread};

use ndarray::Array2;
use rankwise::op::Sum;
use rankwise::{Comm, Halo, HaloPlan, Settings};

use crate::harness::{PATHS, in_every_mode, job, succeeded};
use crate::other_code;

cases![
    a_neighbour_has_gone,
    a_neighbour_starts_and_returns,
    a_neighbour_finishes_while_this_rank_computes,
    a_refusal_is_no_more_than_an_error,
    a_refusal_changes_no_cell_that_a_rank_owns,
    slots_are_used_again_and_messages_when_none_is_left,
];

fn strip(world: &Comm, len: usize) -> rankwise::Result<(HaloPlan<u8, 2>, Array2<u8>)> {
    let cells = Array2::from_elem((3, len), world.rank() as u8);
    Ok((world.grid([2, 1])?.halo(&cells, Halo::with_widths([1, 0]))?, cells))
}

fn a_neighbour_has_gone() {
    for (path, len) in PATHS.into_iter().zip([1, 100_000, 1]) {
        for (returns, cause) in [(true, "has returned from run"), (false, "rank 1: barrier at")] {
            let ended = job(2).within(15).envs(path).run(|world| {
                let (mut plan, mut cells) = strip(world, len)?;
                plan.exchange(&mut cells)?;
                if world.rank() == 0 {
                    plan.exchange(&mut cells)?;
                }
                drop(plan);
                if !returns {
                    world.barrier()?;
                }
                Ok(())
            });
            ended.fails(&["halo exchange at tests/faults/plans.rs:", "waits for rank 1", cause]);
        }
    }
}

/// Rank 1 sends only once rank 0 has returned. It never starts the second plan.
fn a_neighbour_starts_and_returns() {
    for check in ["0", "1"] {
        let job = job(2).within(15).env("RANKWISE_NODE", "0").env("RANKWISE_CHECK", check);
        let ended = job.run(|world| {
            let ((mut plan, mut cells), (mut lone, few)) =
                (strip(world, 1 << 20)?, strip(world, 1)?);
            if world.rank() == 0 {
                return Ok(plan.start(&cells).and(lone.start(&few))?);
            }
            thread::sleep(Duration::from_millis(300));
            plan.exchange(&mut cells)?;
            assert!(cells.row(0).iter().all(|&cell| cell == 0));
            Ok(())
        });
        ended.check("a success", succeeded);
    }
}

/// Rank 1 makes no call until rank 0 has left a file, which it does once it has its results.
fn a_neighbour_finishes_while_this_rank_computes() {
    let ended = job(2).within(15).run(|world| {
        // SAFETY: the calls match. On one host this setting must change nothing.
        #[allow(unsafe_code)]
        let world = &world.with_settings(unsafe { Settings::new().skip_comparison() })?;
        let name = format!("rankwise-plans-{}", world.all_gather(&process::id())?[0]);
        let (file, mut sum) =
            (env::temp_dir().join(name), world.plan_all_reduce(vec![1; 999], Sum)?);
        let (mut plan, mut cells) = strip(world, 1 << 20)?;
        plan.start(&cells).and(sum.start())?;
        while world.rank() == 1 && !Path::exists(&file) {
            thread::sleep(Duration::from_millis(5));
        }
        plan.finish(&mut cells)?;
        assert!(sum.wait()? == [2; 999]);
        assert!(cells.row(2 - 2 * world.rank()).iter().all(|&cell| cell != world.rank() as u8));
        Ok(if world.rank() == 0 { fs::write(file, "") } else { fs::remove_file(file) }?)
    });
    ended.is_silent();
}

fn slots_are_used_again_and_messages_when_none_is_left() {
    let ended = job(2).env("RANKWISE_PROFILE", "1").run(|world| {
        for _ in 0..3 {
            let [mut first, mut second] = [strip(world, 2 << 20)?, strip(world, 2 << 20)?];
            first.0.start(&first.1).and_then(|()| first.0.finish(&mut first.1))?;
            second.0.exchange(&mut second.1)?;
        }
        Ok(())
    });
    let takes = |profile: &str, call: &str, path: &str| {
        let row = profile.lines().find_map(|row| Some(row.split_once(call)?.1));
        row.is_some_and(|row| row.split_whitespace().next() == Some(path))
    };
    ended.check("a start on the node path, and an exchange through MPI", |job| {
        succeeded(job)
            && takes(&job.stderr, "halo start", "node")
            && takes(&job.stderr, "halo exchange", "mpi")
    });
}

fn a_refusal_is_no_more_than_an_error() {
    let ended = job(2).within(15).envs(PATHS[2]).checked().run(|world| {
        other_code::show_itself();
        let (mut plan, mut ghosts) = (world.ghosts::<u64>(900, &Vec::from_iter(0..900))?, [0; 900]);
        thread::sleep(Duration::from_millis(if world.rank() == 0 { 100 } else { 0 }));
        let error = plan.forward(&vec![1; 899 + world.rank()], &mut ghosts).unwrap_err();
        assert!(error.to_string().contains("899 owned elements"), "{error}");
        plan.forward(&[2; 900], &mut ghosts)?;
        assert!(ghosts == [2; 900] && plan.start_forward(&[3]).is_err());
        Ok(world.barrier()?)
    });
    ended.is_silent();
}

/// Rank 1 has a neighbour that refuses, and one whose long face goes straight into its array.
fn a_refusal_changes_no_cell_that_a_rank_owns() {
    const ROW: usize = 128;
    let ended = job(3).run(|world| {
        let own = world.rank() + 1;
        in_every_mode(world, |comm| {
            let mut plan = comm.grid([3])?.halo_fields(&[6, ROW], 1, Halo::new(1))?;
            let mut field = vec![own; 6 * ROW];
            let wrong = plan.exchange(&mut [&mut field[usize::from(own == 1)..]]);
            assert_eq!(wrong.is_err(), own < 3);
            assert!(field[ROW..5 * ROW].iter().all(|&cell| cell == own));
            assert!(own != 2 || field[..ROW] == [2; ROW]);
            plan.exchange(&mut [&mut field[..]])?;
            assert!(own != 2 || (field[..ROW] == [1; ROW] && field[5 * ROW..] == [3; ROW]));
            Ok(())
        })
    });
    ended.is_silent();
}
