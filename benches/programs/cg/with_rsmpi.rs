//! CG under rsmpi, with MPI's built-in sum straight between the solver's buffers.

use std::convert::Infallible;

use mpi::collective::SystemOperation;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator, CommunicatorCollectives};

use super::numerics::Problem;
use crate::clock::Clock;
use crate::contest::Outcome;

pub fn zeta(world: &SimpleCommunicator, problem: &Problem, clock: &Clock) -> Outcome<f64> {
    // communication begins
    let (rank, size) = (world.rank() as usize, world.size() as usize);
    let columns = (1..=size.isqrt()).rfind(|n| size % n == 0).unwrap_or(1);
    let (shape, place) = ([size / columns, columns], [rank / columns, rank % columns]);
    let split = |color| world.split_by_color(Color::with_value(color as i32)).unwrap();
    let ([row, column], op) = (place.map(split), SystemOperation::sum());
    let along_row = |part: &[f64], sum: &mut [f64]| row.all_reduce_into(part, sum, op);
    let along_column = |part: &[f64], sum: &mut [f64]| column.all_reduce_into(part, sum, op);
    // communication ends

    Ok(problem.solve(shape, place, clocked(clock, along_row), clocked(clock, along_column))?)
}

fn clocked(
    clock: &Clock,
    along: impl Fn(&[f64], &mut [f64]),
) -> impl Fn(&[f64], &mut [f64]) -> Result<(), Infallible> {
    move |part, sum| {
        clock.start();
        along(part, sum);
        clock.stop();
        Ok(())
    }
}
