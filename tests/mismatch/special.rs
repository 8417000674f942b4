//! Mismatches that do not fit the table: those of plans, of grids, and of particular lengths.

use rankwise::ErrorKind::Mismatch;
use rankwise::op::{Max, Sum};
use rankwise::{Comm, Plan};

use crate::buffers::{Buffers, Guarded};
use crate::common::{Outcome, on_every_path, refused};
use crate::matrix::{EQUAL, UNEQUAL, odd_ranks, still_works};

/// The odd rank starts another plan, even one with the same arguments, or makes another call.
#[rankwise::test(ranks = [2, 4, 5])]
fn the_start_of_a_plan(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for (case, lengths) in EQUAL.into_iter().chain(UNEQUAL).enumerate() {
            let is_odd = comm.rank() == odd_ranks(comm)[case % 3];
            let mut plans = Vec::new();
            for len in lengths {
                plans.push(comm.plan_all_reduce([1].repeat(len), Sum)?);
            }
            let refuses = |plan: &mut Plan<usize>, len| {
                plan.start()?;
                refused(plan.wait(), Mismatch, &[]);
                plan.values_mut().map(|values| assert!(*values == [1].repeat(len)))
            };
            let own = usize::from(!is_odd);
            refuses(&mut plans[own], lengths[own])?;

            if is_odd {
                let mut values = Guarded::<i64>::new(1);
                refused(comm.all_reduce(values.lend(lengths[0]), Sum), Mismatch, &[]);
                assert!(values.is_untouched());
            } else {
                refuses(&mut plans[1], lengths[1])?;
            }

            for (plan, len) in plans.iter_mut().zip(lengths) {
                plan.start()?;
                assert!(*plan.wait()? == [comm.size()].repeat(len));
            }
        }
        Ok(())
    })
}

/// Only the row or the column that differs gets the error.
#[rankwise::test(ranks = [3, 4])]
fn rows_and_columns(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let size = comm.size();
        let shapes = if size == 4 { [[2, 2]; 2] } else { [[1, size], [size, 1]] };
        for (in_row, shape) in [true, false].into_iter().zip(shapes) {
            let grid = comm.grid(shape)?;
            let line = if in_row { grid.row() } else { grid.column() };
            let across = if in_row { grid.column() } else { grid.row() };
            for (case, lengths) in EQUAL.into_iter().chain(UNEQUAL).enumerate() {
                let is_odd = comm.rank() == odd_ranks(comm)[case % 3];
                let (len, differs) = (lengths[usize::from(!is_odd)], line.any(is_odd)?);
                let (mut ints, mut floats) = (Guarded::<i64>::new(1), Guarded::<f64>::new(1));
                let other = &mut [1_i64; 5];
                macro_rules! reduce {
                    ($buf:expr) => {
                        match in_row {
                            true => grid.all_reduce_row_and_column($buf, other, Sum),
                            false => grid.all_reduce_row_and_column(other, $buf, Sum),
                        }
                    };
                }
                // Where the lengths are equal, the type differs.
                let outcome = match is_odd && lengths[0] == lengths[1] {
                    true => reduce!(floats.lend(len)),
                    false => reduce!(ints.lend(len)),
                };
                if differs {
                    refused(outcome, Mismatch, &[]);
                    assert!(ints.is_untouched() && floats.is_untouched());
                } else {
                    outcome?;
                    assert!(*ints.lend(len) == [line.size() as i64].repeat(len));
                    assert_eq!(*other, [across.size() as i64; 5]);
                }
                [line, across, comm].into_iter().try_for_each(|comm| still_works(comm, case))?;
            }
        }

        // Another op differs in both the row and the column of the odd rank.
        let grid = comm.balanced_grid::<2>()?;
        for odd in odd_ranks(comm) {
            let (is_odd, mut row, mut column) = (comm.rank() == odd, [1; 3], [1; 3]);
            let differs = grid.row().any(is_odd)? | grid.column().any(is_odd)?;
            let outcome = match is_odd {
                true => grid.all_reduce_row_and_column(&mut row, &mut column, Max),
                false => grid.all_reduce_row_and_column(&mut row, &mut column, Sum),
            };
            assert_eq!(outcome.err().map(|error| error.kind()), differs.then_some(Mismatch));
            still_works(grid.row(), odd).and(still_works(grid.column(), odd))?;
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [2, 4])]
fn lengths_that_a_hash_or_mpi_lets_through(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for (odd, own) in odd_ranks(comm).into_iter().flat_map(|odd| [(odd, 0), (odd, 1)]) {
            let own = own ^ usize::from(comm.rank() == odd);
            // These two calls can have the same 40-bit fingerprint.
            let (len, mut b) = ([586_156, 1_500_648][own], Buffers::<u8>::new(comm.rank()));
            let out = (comm.rank() == 0).then(|| b.output.lend(len * comm.size()));
            refused(comm.gather_into(0, b.input.lend(len), out), Mismatch, &[]);
            assert!(b.is_untouched());
            // Open MPI writes the longer message past the shorter buffer.
            let request = comm.start_broadcast(0, vec![1_u8; [60_000, 20_000][own]])?;
            refused(request.wait(), Mismatch, &[]);
            still_works(comm, odd)?;
        }
        Ok(())
    })
}
