//! Molecular dynamics under rsmpi. Ghosts go straight between the arrays, in one message for each neighbour.

use std::ops::Range;

use mpi::collective::SystemOperation;
use mpi::datatype::{Partition, PartitionMut};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};

use super::space::{Space, Vector};
use super::system::{Atom, System};
use crate::clock::Clock;

pub fn simulate(
    world: &SimpleCommunicator,
    space: Space,
    atoms: Vec<Atom>,
    steps: usize,
    clock: &Clock,
) -> [f64; 6] {
    let mut system = System::new(space, atoms);
    let mut plan = rebuild(world, &mut system, clock);
    compute_forces(world, &mut system, &plan, clock);
    for _ in 0..steps {
        system.kick();
        let (own, mut is_stale) = (u8::from(system.drift()), 0);
        clock.start();
        // communication begins
        world.all_reduce_into(&own, &mut is_stale, SystemOperation::max());
        // communication ends
        clock.stop();
        if is_stale > 0 {
            plan = rebuild(world, &mut system, clock);
        }
        compute_forces(world, &mut system, &plan, clock);
        system.kick();
    }
    // communication begins
    let mut totals = [0.0; 6];
    world.all_reduce_into(&system.sums()[..], &mut totals[..], SystemOperation::sum());
    // communication ends
    totals
}

fn compute_forces(world: &SimpleCommunicator, system: &mut System, plan: &Plan, clock: &Clock) {
    let (images, ghosts) = system.positions_to_trade();
    clock.start();
    trade(world, images, &plan.images, ghosts, &plan.ghosts);
    clock.stop();
    let (ghosts, images) = system.forces_to_trade();
    clock.start();
    trade(world, ghosts, &plan.ghosts, images, &plan.images);
    clock.stop();
    system.add_forces_of_images();
}

fn rebuild(world: &SimpleCommunicator, system: &mut System, clock: &Clock) -> Plan {
    system.wrap();
    clock.start();
    migrate(world, system);
    clock.stop();
    let images = system.choose_images();
    clock.start();
    // communication begins
    let mut counts = vec![0; world.size() as usize];
    images.into_iter().for_each(|(rank, count)| counts[rank] = count as i32);
    let theirs = swap_counts(world, &counts);
    system.expect_ghosts(theirs.iter().sum::<i32>() as usize);
    // communication ends
    clock.stop();
    Plan { images: parts(&counts), ghosts: parts(&theirs) }
}

// communication begins
type Parts = Vec<(i32, Range<usize>)>;

struct Plan {
    images: Parts,
    ghosts: Parts,
}

fn starts(counts: &[i32]) -> Vec<i32> {
    counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count))).collect()
}

fn parts(counts: &[i32]) -> Parts {
    let all = (0..).zip(starts(counts).into_iter().zip(counts));
    let all = all.map(|(rank, (start, count))| (rank, start as usize..(start + count) as usize));
    all.filter(|(_, part)| !part.is_empty()).collect()
}

fn swap_counts(world: &SimpleCommunicator, counts: &[i32]) -> Vec<i32> {
    let mut theirs = vec![0; counts.len()];
    world.all_to_all_into(counts, &mut theirs[..]);
    theirs
}

fn trade(
    world: &SimpleCommunicator,
    from: &[Vector],
    sends: &Parts,
    to: &mut [Vector],
    receives: &Parts,
) {
    let rank = world.rank();
    mpi::request::scope(|scope| {
        let (mut rest, mut kept, mut requests) = (to, None, Vec::new());
        for (source, part) in receives {
            let room = rest.split_off_mut(..part.len()).unwrap().as_flattened_mut();
            if *source == rank {
                kept = Some(room);
            } else {
                requests.push(world.process_at_rank(*source).immediate_receive_into(scope, room));
            }
        }
        for (dest, part) in sends.iter().filter(|(dest, _)| *dest != rank) {
            let values = from[part.clone()].as_flattened();
            requests.push(world.process_at_rank(*dest).immediate_send(scope, values));
        }
        if let Some((room, (_, part))) = kept.zip(sends.iter().find(|it| it.0 == rank)) {
            room.copy_from_slice(from[part.clone()].as_flattened());
        }
        requests.into_iter().for_each(|request| request.wait_without_status());
    });
}

/// An atom travels as seven doubles.
fn migrate(world: &SimpleCommunicator, system: &mut System) {
    let rank = world.rank() as usize;
    let mut leaving = vec![Vec::new(); world.size() as usize];
    system.atoms.retain(|&Atom { position, velocity, id }| {
        let owner = system.space.owner(position);
        if owner != rank {
            leaving[owner].extend(position.into_iter().chain(velocity).chain([id as f64]));
        }
        owner == rank
    });
    let counts = Vec::from_iter(leaving.iter().map(|values| values.len() as i32));
    let theirs = swap_counts(world, &counts);
    let mut arrived = vec![0.0; theirs.iter().sum::<i32>() as usize];
    world.all_to_all_varcount_into(
        &Partition::new(&leaving.concat()[..], &counts[..], starts(&counts)),
        &mut PartitionMut::new(&mut arrived[..], &theirs[..], starts(&theirs)),
    );
    for &[x, y, z, u, v, w, id] in arrived.as_chunks().0 {
        system.atoms.push(Atom { position: [x, y, z], velocity: [u, v, w], id: id as usize });
    }
}
// communication ends
