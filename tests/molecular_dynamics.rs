//! The example `molecular_dynamics` against a serial model that looks at all pairs.

#[path = "../examples/molecular_dynamics/pairs.rs"]
mod pairs;
#[path = "../examples/molecular_dynamics/parallel.rs"]
mod parallel;
#[path = "../examples/molecular_dynamics/space.rs"]
mod space;
#[path = "../examples/molecular_dynamics/system.rs"]
mod system;

use rankwise::{Comm, Result};

use parallel::Simulation;
use system::{Atom, TIME_STEP};

/// The box is at least two cutoffs wide, so only the nearest image of an atom counts.
const CELLS: [usize; 3] = [4, 3, 3];
const ATOMS: usize = 4 * 4 * 3 * 3;

/// The crystal is moved, so that planes of atoms lie at the edges of the domains and soon cross them.
fn atom(id: usize) -> Atom {
    let atom = system::atom(CELLS, id);
    Atom { position: atom.position.map(|coordinate| coordinate - 0.4), ..atom }
}

/// The forces, and the potential energy.
fn all_pairs(atoms: &[Atom], sides: [f64; 3]) -> (Vec<[f64; 3]>, f64) {
    let potential = |square: f64| 4.0 * (square.powi(-6) - square.powi(-3));
    let (mut forces, mut energy) = (vec![[0.0; 3]; atoms.len()], 0.0);
    for i in 0..atoms.len() {
        for j in 0..i {
            let apart = |axis: usize| {
                let direct = atoms[i].position[axis] - atoms[j].position[axis];
                direct - sides[axis] * (direct / sides[axis]).round()
            };
            let apart = [apart(0), apart(1), apart(2)];
            let square = apart[0].powi(2) + apart[1].powi(2) + apart[2].powi(2);
            if square < 2.5 * 2.5 {
                energy += potential(square) - potential(2.5 * 2.5);
                for (axis, apart) in apart.into_iter().enumerate() {
                    let force = (48.0 * square.powi(-7) - 24.0 * square.powi(-4)) * apart;
                    forces[i][axis] += force;
                    forces[j][axis] -= force;
                }
            }
        }
    }
    (forces, energy)
}

fn serial(steps: usize) -> (Vec<Atom>, f64) {
    let (mut atoms, sides) = (Vec::from_iter((0..ATOMS).map(atom)), system::sides(CELLS));
    let (mut forces, mut energy) = all_pairs(&atoms, sides);
    for _ in 0..steps {
        for (atom, force) in atoms.iter_mut().zip(&forces) {
            (0..3).for_each(|axis| {
                atom.velocity[axis] += TIME_STEP / 2.0 * force[axis];
                atom.position[axis] += TIME_STEP * atom.velocity[axis];
            });
        }
        (forces, energy) = all_pairs(&atoms, sides);
        for (atom, force) in atoms.iter_mut().zip(&forces) {
            (0..3).for_each(|axis| atom.velocity[axis] += TIME_STEP / 2.0 * force[axis]);
        }
    }
    (atoms, energy)
}

#[rankwise::test(ranks = [1, 2, 3, 4, 5, 6, 7, 8])]
fn it_follows_the_model_and_conserves_energy_and_momentum(world: &Comm) -> Result<()> {
    let (sides, steps) = (system::sides(CELLS), 100);
    let atoms = world.interleaved(ATOMS).map(atom).collect();
    let mut simulation = Simulation::new(world, sides, atoms)?;
    let [_, kinetic, potential, ..] = simulation.totals()?;
    let ids = |simulation: &Simulation<'_>| {
        Vec::from_iter(simulation.system.atoms.iter().map(|it| it.id))
    };
    let (energy, first_ids) = (kinetic + potential, ids(&simulation));
    for _ in 0..steps {
        simulation.step()?;
        let [count, kinetic, potential, momentum @ ..] = simulation.totals()?;
        assert!(
            ((kinetic + potential) / energy - 1.0).abs() < 3e-3,
            "{kinetic} + {potential} for {energy}"
        );
        assert!(
            count == ATOMS as f64 && momentum.iter().all(|it| it.abs() < 1e-10),
            "{momentum:?}"
        );
    }
    assert_eq!(world.any(ids(&simulation) != first_ids)?, world.size() > 1, "atoms change ranks");

    let [_, _, potential, ..] = simulation.totals()?;
    let Some(all) = world.gather_ragged(0, &simulation.system.atoms)? else { return Ok(()) };
    let (expected, energy) = serial(steps);
    assert!((potential / energy - 1.0).abs() < 1e-9, "{potential}, not {energy}");
    for atom in all.values() {
        for (axis, side) in sides.into_iter().enumerate() {
            let boxes = (atom.position[axis] - expected[atom.id].position[axis]) / side;
            assert!((boxes - boxes.round()).abs() < 1e-9, "atom {}", atom.id);
            assert!((atom.velocity[axis] - expected[atom.id].velocity[axis]).abs() < 1e-8);
        }
    }
    Ok(())
}

#[test]
fn its_communication_takes_under_30_lines() {
    let sources = [
        include_str!("../examples/molecular_dynamics/parallel.rs"),
        include_str!("../examples/molecular_dynamics/main.rs"),
    ];
    assert!((10..30).contains(&sources.map(lines::count).iter().sum::<usize>()));
}

#[path = "../benches/programs/lines.rs"]
mod lines;
