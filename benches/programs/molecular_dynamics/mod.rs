//! The example `molecular_dynamics`. Both forms use its numerics, the same grid and the same ghosts.

#[path = "../../../examples/molecular_dynamics/pairs.rs"]
mod pairs;
#[path = "../../../examples/molecular_dynamics/parallel.rs"]
mod parallel;
#[path = "../../../examples/molecular_dynamics/space.rs"]
mod space;
#[path = "../../../examples/molecular_dynamics/system.rs"]
mod system;
mod with_rsmpi;

use mpi::traits::Communicator;

use crate::contest::{Contest, Outcome};

pub fn compare(contest: &Contest<'_>) -> Outcome {
    let grid = contest.world.balanced_grid()?;
    for (side, steps) in [(4_usize, 400), (20, 40)] {
        let crystal = |rank: usize, size: usize| {
            let (cells, each) = ([side * size, side, side], 4 * side.pow(3));
            let ids = rank * each..(rank + 1) * each;
            (system::sides(cells), Vec::from_iter(ids.map(|id| system::atom(cells, id))))
        };
        contest.case(
            &format!("molecular dynamics, {} atoms a rank", 4 * side.pow(3)),
            |world| {
                let (sides, atoms) = crystal(world.rank(), world.size());
                let mut simulation = parallel::Simulation::new(world, sides, atoms)?;
                (0..steps).try_for_each(|_| simulation.step())?;
                Ok(simulation.totals()?)
            },
            |world, clock| {
                let (sides, atoms) = crystal(world.rank() as usize, world.size() as usize);
                let space = space::Space { sides, ranks: grid.shape(), place: grid.coordinates() };
                Ok(with_rsmpi::simulate(world, space, atoms, steps, clock))
            },
            |ours, theirs| match ours
                .iter()
                .zip(theirs)
                .all(|(a, b)| (a - b).abs() < 1e-6 * ours[0])
            {
                true => Ok(()),
                false => Err(format!("the totals differ: {ours:?} and {theirs:?}").into()),
            },
        )?;
    }
    let ours = include_str!("../../../examples/molecular_dynamics/parallel.rs");
    contest.lines("molecular dynamics", ours, include_str!("with_rsmpi.rs"));
    Ok(())
}
