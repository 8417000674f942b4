//! Sorts keys across ranks, and leaves about as many on each, however they began.
//!
//! `mpirun -n 4 sample_sort --len 100000 --distinct 5`. Odd ranks start with no keys, and even ones
//! with `len`.

use rankwise::{Comm, Ragged, op::Sum};

mod flags;

/// Returns this rank's share of all keys in order. Rank 0 gets the smallest.
fn sort(world: &Comm, mut keys: Vec<u64>) -> rankwise::Result<Vec<u64>> {
    let size = world.size();
    keys.sort_unstable();
    // A key's place breaks ties, so that a run of equal keys can be cut anywhere.
    let unique = |i: usize| [keys[i], world.rank() as u64, i as u64];

    // Each sample stands for equally many keys. This many keep the shares within about an eighth.
    let stride = (world.all_reduce_value(keys.len(), Sum)? / (8 * size * size)).max(1);
    let own: Vec<_> = (0..keys.len()).step_by(stride).map(unique).collect();
    let mut samples = world.all_gather_ragged(&own)?.into_values();
    samples.sort_unstable();

    let splitters: Vec<_> =
        (1..size).filter_map(|rank| samples.get(rank * samples.len() / size)).collect();
    let mut counts = vec![0; size];
    for i in 0..keys.len() {
        counts[splitters.partition_point(|&&splitter| splitter <= unique(i))] += 1;
    }

    let mut keys = world.all_to_all_ragged(&Ragged::from_counts(keys, counts)?)?.into_values();
    keys.sort();
    Ok(keys)
}

fn main() {
    rankwise::run(|world| {
        let [len, distinct] = flags::read([("--len", 100_000), ("--distinct", 5)])?;
        if distinct == 0 {
            return Err("--distinct must be at least 1".into());
        }
        let keys_of = |rank: usize| {
            let mut rng = fastrand::Rng::with_seed(rank as u64);
            (0..if rank.is_multiple_of(2) { len } else { 0 }).map(move |_| rng.u64(..distinct))
        };

        let keys = sort(world, keys_of(world.rank()).collect())?;

        if let Some(all) = world.gather_ragged(0, &keys)? {
            let mut expected: Vec<_> = (0..world.size()).flat_map(keys_of).collect();
            expected.sort_unstable();
            assert!(all.values() == expected, "the keys differ from those of a serial sort");
            println!("shares = {:?}", all.parts().map(<[_]>::len).collect::<Vec<_>>());
            println!("sorted {} keys on {} ranks: all right", expected.len(), world.size());
        }
        Ok(())
    });
}
