//! Calls on borrowed slices against rsmpi's, and objects against the same bytes as a slice.

use mpi::datatype::{Partition, PartitionMut};
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use rankwise::Datatype;
use serde::{Serialize, de::DeserializeOwned};

use crate::Outcome;
use crate::bench::Bench;

pub fn borrowed(bench: &Bench<'_>) -> Outcome {
    // The two are never at work together, so rankwise runs as it does in a program that is ported.
    let (world, rsmpi) = (bench.world, SimpleCommunicator::world());
    let (size, peer) = (world.size(), world.rank() ^ 1);
    for len in [16, 100, 1000, 10_000, 100_000, 1_000_000] {
        let (counts, each) = (vec![len / size; size], (len / size) as i32);
        let (ints, offsets) =
            (vec![each; size], Vec::from_iter((0..size as i32).map(|at| at * each)));
        let (mut a, mut b) = (vec![1.0; len / size * size], vec![0.0; len / size * size]);
        bench.alternate(&format!("all_to_all_counted, {len} doubles"), |is_ours, turns| {
            (0..turns).try_for_each(|_| {
                std::mem::swap(&mut a, &mut b);
                if is_ours {
                    return world.all_to_all_counted(&a, &counts, &mut b, &counts);
                }
                let mut into = PartitionMut::new(&mut b[..], &ints[..], &offsets[..]);
                rsmpi.all_to_all_varcount_into(
                    &Partition::new(&a[..], &ints[..], &offsets[..]),
                    &mut into,
                );
                Ok(())
            })
        })?;
        bench.alternate(&format!("new Vec out, {len} doubles"), |is_ours, turns| {
            (0..turns).try_for_each(|_| {
                let mut out = Vec::new();
                if is_ours {
                    world.all_to_all_counted(&a, &counts, &mut out, &mut Vec::new())?;
                } else {
                    out = new_vec(&rsmpi, &a, &ints, &offsets);
                }
                a = out;
                Ok(())
            })
        })?;
        let other = rsmpi.process_at_rank(peer as i32);
        bench.alternate(&format!("scope, {len} doubles"), |is_ours, turns| {
            (0..turns).try_for_each(|_| {
                std::mem::swap(&mut a, &mut b);
                if is_ours {
                    return world
                        .scope(|s| s.receive_into(peer, 0, &mut b).and(s.send(peer, 0, &a)));
                }
                mpi::request::scope(|s| {
                    let receive = other.immediate_receive_into(s, &mut b[..]);
                    other.immediate_send(s, &a[..]).wait_without_status();
                    receive.wait_without_status();
                });
                Ok(())
            })
        })?;
    }
    object(bench, "1 MiB of u8", vec![200_u8; 1 << 20])?;
    object(bench, "1 MiB of f64", vec![0.1; 1 << 17])
}

/// An all-to-all whose receivers learn the counts, and make their room.
fn new_vec(
    world: &SimpleCommunicator,
    values: &[f64],
    counts: &[i32],
    offsets: &[i32],
) -> Vec<f64> {
    let mut theirs = vec![0; counts.len()];
    world.all_to_all_into(counts, &mut theirs[..]);
    let places = theirs.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count)));
    let places = Vec::from_iter(places);
    let mut out = vec![0.0; theirs.iter().sum::<i32>() as usize];
    let mut into = PartitionMut::new(&mut out[..], &theirs[..], &places[..]);
    world.all_to_all_varcount_into(&Partition::new(values, counts, offsets), &mut into);
    out
}

fn object<T>(bench: &Bench<'_>, name: &str, mut values: Vec<T>) -> Outcome
where
    T: Datatype + Serialize + DeserializeOwned,
{
    bench.alternate(&format!("broadcast_object, {name}"), |is_ours, turns| {
        (0..turns).try_for_each(|_| match is_ours {
            true => bench.world.broadcast_object(0, &mut values),
            false => bench.world.broadcast(0, &mut values),
        })
    })
}
