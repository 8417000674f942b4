//! The course of a step, with all its communication.

use rankwise::op::Sum;
use rankwise::{Comm, Neighbors, Result};

use super::space::{Space, Vector};
use super::system::{Atom, System};

pub struct Simulation<'a> {
    world: &'a Comm,
    pub system: System,
    /// From the images of atoms to the ghosts that they become.
    plan: Neighbors<Vector>,
}

impl<'a> Simulation<'a> {
    /// Any rank may have any of the `atoms`.
    pub fn new(world: &'a Comm, sides: Vector, atoms: Vec<Atom>) -> Result<Self> {
        // communication begins
        let grid = world.balanced_grid()?;
        let space = Space { sides, ranks: grid.shape(), place: grid.coordinates() };
        // communication ends
        let mut system = System::new(space, atoms);
        let plan = rebuild(world, &mut system)?;
        let mut this = Self { world, system, plan };
        this.compute_forces()?;
        Ok(this)
    }

    pub fn step(&mut self) -> Result<()> {
        self.system.kick();
        // communication begins
        if self.world.any(self.system.drift())? {
            self.plan = rebuild(self.world, &mut self.system)?;
        }
        // communication ends
        self.compute_forces()?;
        self.system.kick();
        Ok(())
    }

    fn compute_forces(&mut self) -> Result<()> {
        // communication begins
        let (images, ghosts) = self.system.positions_to_trade();
        self.plan.forward(images, ghosts)?;
        let (ghosts, images) = self.system.forces_to_trade();
        self.plan.reverse(ghosts, images)?;
        // communication ends
        self.system.add_forces_of_images();
        Ok(())
    }

    /// The totals of [`System::sums`].
    pub fn totals(&self) -> Result<[f64; 6]> {
        // communication begins
        let mut sums = self.system.sums();
        self.world.all_reduce(&mut sums, Sum)?;
        // communication ends
        Ok(sums)
    }
}

/// Hands each atom to the rank whose domain it is in, and picks the ghosts anew.
fn rebuild(world: &Comm, system: &mut System) -> Result<Neighbors<Vector>> {
    system.wrap();
    // communication begins
    world.migrate(&mut system.atoms, |atom| system.space.owner(atom.position))?;
    let plan = world.neighbors(system.choose_images())?;
    system.expect_ghosts(plan.sources().iter().map(|&(_, count)| count).sum());
    // communication ends
    Ok(plan)
}
