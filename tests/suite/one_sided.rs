//! Shared tables, tasks and distributed arrays, against serial models.

use rankwise::ErrorKind::{Argument, Memory, Mismatch, State};
use rankwise::op::{self, Sum};
use rankwise::{Comm, Distribution};

use crate::common::*;
use crate::datatype::{Aligned, Cause, nested};

#[rankwise::test(ranks = [1, 2, 3, 4, 5])]
fn they_match_their_models(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        tables(comm)?;
        tasks(comm)?;
        [0, 2, 61, 100_003].into_iter().try_for_each(|len| array(comm, len))?;
        counters(comm)
    })
}

fn tables(comm: &Comm) -> Outcome {
    for len in [0, 1, 3000] {
        let (expected, mut has_filled) = (input(len as u64, 0, len, nested), false);
        let table = comm.share(len, |table| {
            table.copy_from_slice(&expected);
            has_filled = true;
        })?;
        assert_eq!(has_filled, comm.host()?.rank() == 0);
        std::thread::spawn(move || same(&table, &expected)).join().unwrap();
    }
    let last = comm.host()?.all_reduce_value(comm.rank(), rankwise::op::Max)? + 1 == comm.size();
    let failed = comm.try_share::<u8, _>(5, |_| if last { Err("no such table") } else { Ok(()) });
    refused(failed, rankwise::ErrorKind::Failed, &["rank ", "no such table"]);
    same(&comm.share::<Cause>(2, |_| ())?, &[Cause::Flow; 2]);
    assert!(comm.share::<Aligned>(3, |_| ())?.as_ptr().is_aligned());
    Ok(())
}

/// Some ranks claim nothing, or stop early and drop their tasks, or keep them without claiming.
fn tasks(comm: &Comm) -> Outcome {
    let (rank, size) = (comm.rank(), comm.size());
    for (seed, count) in [0, 1, 7, 40, 500, 500, 500].into_iter().enumerate() {
        let mut rng = fastrand::Rng::with_seed((100 * seed + rank) as u64);
        let most = if rank == seed % size { count + 1 } else { [0, 2, count + 1][rng.usize(..3)] };
        let (mut tasks, mut claims) = (comm.tasks(count)?, vec![0_u8; count]);
        for _ in 0..most {
            let Some(task) = tasks.claim()? else {
                assert_eq!(tasks.claim()?, None);
                break;
            };
            claims[task] += 1;
        }
        let _kept = rng.bool().then_some(tasks);
        comm.all_reduce(&mut claims, Sum)?;
        same(&claims, &vec![1; count]);
    }
    // All leave some unclaimed, and one never says so.
    let mut endless = comm.tasks(usize::MAX)?;
    let mut firsts = comm.all_gather(&endless.claim()?.unwrap())?;
    firsts.sort();
    assert!(firsts.is_sorted_by(|a, b| a < b));
    std::mem::forget((rank == 1).then_some(endless));
    Ok(())
}

/// Each rank's stretches: mostly short ones, and some that span blocks.
fn stretches(seed: u64, rank: usize, len: usize) -> Vec<(usize, Vec<u64>)> {
    let mut rng = fastrand::Rng::with_seed(100 * seed + rank as u64);
    let stretch = |at: usize| {
        let start = rng.usize(..=len);
        let most = [len, 3, 40, 1][at.min(1 + at % 3)].min(len - start);
        (start, vec![rng.u64(..1000); rng.usize(..=most)])
    };
    (0..if len > 1000 { 1500 } else { 30 }).map(stretch).collect()
}

fn array(comm: &Comm, len: usize) -> Outcome {
    let (rank, size) = (comm.rank(), comm.size());
    let (mut array, mut model) = (comm.distributed_array::<u64>(len)?, vec![0; len]);
    assert!(array.owned().eq(Distribution::block(len, size)?.indices(rank)));
    same(array.local(), &model[array.owned()]);

    array.local_mut().fill(7);
    model.fill(7);
    let own = stretches(1, rank, len);
    array.update(Sum, |it| own.iter().try_for_each(|(at, values)| it.accumulate(*at, values)))?;
    for (at, values) in (0..size).flat_map(|rank| stretches(1, rank, len)) {
        model[at..].iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
    }
    same(array.local(), &model[array.owned()]);

    // One rank's puts keep their order.
    let puts = stretches(2, 0, len);
    let own = puts.iter().filter(|_| rank == size / 2);
    array.write(|it| own.clone().try_for_each(|(at, values)| it.put(*at, values)))?;
    puts.iter().for_each(|(at, values)| model[*at..][..values.len()].copy_from_slice(values));

    let owned = array.owned();
    array.read(|it| {
        assert!(it.local() == &model[owned]);
        for (at, mut values) in
            stretches(3, rank, len).into_iter().take(30).chain([(0, vec![0; len])])
        {
            it.get(at, &mut values)?;
            assert!(values == model[at..][..values.len()], "{} from {at} on", values.len());
        }
        Ok(())
    })
}

fn counters(comm: &Comm) -> Outcome {
    let (rank, size) = (comm.rank(), comm.size());
    let (mut counters, mut wide) = (comm.distributed_array(2)?, comm.distributed_array(3)?);
    let tickets: Vec<usize> = counters.update(Sum, |counters| {
        wide.write(|wide| {
            let draw = |turn| wide.put(1, &[[rank + turn; 50]]).and(counters.fetch_and_op(1, 1));
            (0..40).map(draw).collect()
        })
    })?;
    let mut all = comm.all_gather(&tickets)?;
    all.sort();
    assert!(tickets.is_sorted() && all.into_iter().eq(0..40 * size));

    // Of several ranks' puts, one holds whole.
    let mut winner = [[0; 50]];
    wide.read(|it| it.get(1, &mut winner))?;
    assert!(winner == [[winner[0][0]; 50]] && (39..39 + size).contains(&winner[0][0]));

    // A rank that only looks at its own element lets the others reach it.
    counters.update(Sum, |it| {
        it.accumulate(0, &10)?;
        assert!(it.fetch_and_op(0, 1)? >= 10);
        while rank == 0 && it.fetch_and_op(0, 0)? < 11 * size {
            std::thread::yield_now();
        }
        Ok(())
    })?;
    let mut causes = comm.distributed_array::<Cause>(size)?;
    same(causes.local(), &[Cause::Flow]);
    causes.write(|it| it.put((rank + 1) % size, &Cause::Heat))?;
    same(causes.local(), &[Cause::Heat]);
    let mut empty = comm.distributed_array::<[u8; 0]>(5)?;
    empty.write(|it| it.put(1, &[[]; 4]))?;
    empty.read(|it| it.get(0, &mut [[]; 5]))
}

#[rankwise::test(ranks = [2, 3])]
fn mistakes_give_their_values(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (odd, len) = (comm.rank() == 1, 5 + usize::from(comm.rank() == 1));
        refused(comm.share::<u8>(len, |_| ()), Mismatch, &["5 × u8", "6 × u8"]);
        refused(comm.tasks(len), Mismatch, &["5 tasks", "6 tasks"]);
        refused(comm.distributed_array::<u8>(len), Mismatch, &["5 × u8", "6 × u8"]);
        let too_long = comm.share::<u64>(usize::MAX, |_| unreachable!()).unwrap_err().to_string();
        assert!(too_long.contains(&format!("{} bytes", usize::MAX)), "{too_long}");
        refused(comm.distributed_array::<u64>(usize::MAX), Memory, &["no memory"]);

        let (mut array, mut other) = (comm.distributed_array(5)?, comm.distributed_array(5)?);
        let said = ["rank 1: ", "2 elements from index 4 on", "which has 5", file!()];
        refused(array.write(|it| it.put(len - 2, &[1_u32, 2])), Argument, &said);
        refused(array.read(|it| it.get(len - 2, &mut [0; 2])), Argument, &said);
        refused(array.update(Sum, |it| it.accumulate(usize::MAX, &[1; 2])), Argument, &["outside"]);
        refused(array.update(Sum, |it| it.fetch_and_op(len - 1, 0)), Argument, &["index 5"]);
        refused(array.update(op::from_fn(|a, _| a), |_| Ok(())), Argument, &["must commute"]);
        let unready = || {
            Err::<(), _>(
                comm.ghosts::<u8>(0, &[]).unwrap().finish_forward(&mut [0; 0]).unwrap_err(),
            )
        };
        refused(array.read(|_| unready()), State, &["call start first"]);
        let mixed = if odd { array.read(|_| Ok(())) } else { array.write(|_| Ok(())) };
        refused(mixed, Mismatch, &["::read", "::write"]);
        refused(if odd { &mut array } else { &mut other }.read(|_| Ok(())), Mismatch, &["::read"]);
        let mut all = [9; 5];
        array.read(|it| it.get(0, &mut all))?;
        assert_eq!(all, [0, 0, 0, 1, 2]);
        Ok(())
    })
}
