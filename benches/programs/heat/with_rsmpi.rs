//! Heat under rsmpi. A step allocates nothing and reduces one number with MPI's built-in maximum.
//! The reason for the limit travels only when it is reported, and the total heat is a plain sum.

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Root, Source};
use ndarray::{Array2, Axis, aview_mut1, aview1, s};

use super::Findings;
use super::config::Config;
use super::plate::{Limit, Plate, Reason};
use crate::clock::Clock;
use crate::contest::Outcome;

pub fn simulate(world: &SimpleCommunicator, config: &Config, clock: &Clock) -> Outcome<Findings> {
    // communication begins
    let (rank, size) = (world.rank() as usize, world.size() as usize);
    let columns = (1..=size.isqrt()).rfind(|n| size % n == 0).unwrap_or(1);
    let shape = [size / columns, columns];
    let place_of = |rank: usize| [rank / columns, rank % columns];
    let edge = |axis: usize, at: usize| config.cells[axis] * at / shape[axis];
    let span = |axis: usize, at: usize| edge(axis, at)..edge(axis, at + 1);
    let block_of = |rank| [0, 1].map(|axis| span(axis, place_of(rank)[axis]));
    // communication ends
    let mut plate = Plate::new(config, block_of(rank));
    // communication begins
    let mut sides = [(0, -1), (0, 1), (1, -1), (1, 1)].map(|(axis, way)| {
        place_of(rank)[axis].checked_add_signed(way).filter(|&at| at < shape[axis])?;
        let peer =
            world.process_at_rank((rank as isize + way * [columns as isize, 1][axis]) as i32);
        let (last, len) =
            (plate.temperature.shape()[axis] - 1, plate.temperature.shape()[1 - axis]);
        let (from, to) = if way < 0 { (1, 0) } else { (last - 1, last) };
        Some((peer, Axis(axis), from, to, vec![0.0; len], vec![0.0; len]))
    });
    // communication ends

    let (mut step, mut time, mut reports) = (0_u64, 0.0, Vec::new());
    while time < config.end_time {
        clock.start();
        // communication begins
        let inner = mpi::request::scope(|scope| {
            let requests = sides.each_mut().map(|side| {
                let (peer, axis, from, _, outgoing, incoming) = side.as_mut()?;
                let receive = peer.immediate_receive_into(scope, &mut incoming[..]);
                aview_mut1(outgoing).assign(&plate.temperature.index_axis(*axis, *from));
                Some((receive, peer.immediate_send(scope, &outgoing[..])))
            });
            // communication ends
            clock.stop();
            let inner = plate.inner_rates();
            clock.start();
            // communication begins
            for (receive, send) in requests.into_iter().flatten() {
                receive.wait_without_status();
                send.wait_without_status();
            }
            inner
        });
        for (_, axis, _, to, _, incoming) in sides.iter().flatten() {
            plate.temperature.index_axis_mut(*axis, *to).assign(&aview1(incoming));
        }
        // communication ends
        clock.stop();
        let own = inner.tighter(plate.rim_rates());
        clock.start();
        // communication begins
        let mut pace = 0.0;
        world.all_reduce_into(&own.pace, &mut pace, SystemOperation::max());
        // communication ends
        clock.stop();

        let (dt, reached, _) = Limit { pace, ..own }.step(time, config.end_time)?;
        plate.advance(dt);
        (step, time) = (step + 1, reached);

        if step.is_multiple_of(config.report_every) {
            let (part, Reason { cause, cell }) = (plate.block().sum(), own.reason);
            clock.start();
            // communication begins
            let note = [own.pace, cell[0].into(), cell[1].into(), (cause as u32).into(), part];
            let mut notes = vec![[0.0; 5]; size];
            world.all_gather_into(&note[..], notes.as_flattened_mut());
            let heat = notes.iter().map(|note| note[4]).sum();
            let tightest = notes.iter().filter(|note| note[0] == pace);
            let first = tightest.min_by_key(|note| (note[1] as u32, note[2] as u32)).unwrap();
            // communication ends
            clock.stop();
            reports.push((heat, [first[3], first[1], first[2]].map(|word| word as u32)));
        }
    }

    clock.start();
    // communication begins
    let (root, own) = (world.process_at_rank(0), plate.block().to_owned());
    let whole = if rank == 0 {
        let blocks = Vec::from_iter((0..size).map(block_of));
        let counts = Vec::from_iter(blocks.iter().map(|[a, b]| (a.len() * b.len()) as i32));
        let starts = Vec::from_iter((0..size).map(|rank| counts[..rank].iter().sum::<i32>()));
        let mut all = vec![0.0; config.cells[0] * config.cells[1]];
        let mut parts = PartitionMut::new(&mut all[..], &counts[..], &starts[..]);
        root.gather_varcount_into_root(own.as_slice().unwrap(), &mut parts);
        let mut whole = Array2::zeros(config.cells);
        for (([rows, columns], start), count) in blocks.into_iter().zip(starts).zip(counts) {
            let part = aview1(&all[start as usize..][..count as usize]);
            let part = part.into_shape_with_order((rows.len(), columns.len()))?;
            whole.slice_mut(s![rows, columns]).assign(&part);
        }
        Some(whole)
    } else {
        root.gather_varcount_into(own.as_slice().unwrap());
        None
    };
    // communication ends
    clock.stop();
    Ok(Findings { reports, whole })
}
