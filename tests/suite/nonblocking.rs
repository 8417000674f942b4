use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use rankwise::op::{self, Sum};
use rankwise::{Comm, ErrorKind, wait_all, wait_any};

use crate::common::*;

#[rankwise::test(ranks = [1, 2, 3, 4, 5])]
fn collectives_overlap_and_keep_rank_order(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (rank, last, ranks) = (comm.rank(), comm.size() - 1, 0..comm.size());
        for len in [0, 1, 600, 20_000] {
            let (maps, floats) =
                (|rank| input(1, rank, len, affine), |rank| input(2, rank, len, whole));
            let composed = comm.start_all_reduce(maps(rank), compose())?;
            let sums = comm.start_all_reduce(floats(rank), Sum)?;
            let mut barrier = comm.start_barrier()?;
            let rooted = comm.start_reduce(last, maps(rank), compose())?;
            let copy = comm.start_broadcast(last, maps(rank))?;
            assert_eq!(comm.all_gather(&[rank; 700])?.len(), 700 * comm.size());

            while !barrier.test()? {
                std::thread::yield_now();
            }
            barrier.wait()?;
            same(&sums.wait()?, &fold(ranks.clone(), floats, &Sum));
            let total = fold(ranks.clone(), maps, &compose());
            let at_root = if rank == last { total.clone() } else { maps(rank) };
            assert!(wait_all([copy, rooted, composed])? == [maps(last), at_root, total]);
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [2, 4])]
fn each_reduction_under_way_has_its_own_closure(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let start = |modulus: u64| {
            comm.start_all_reduce(vec![10], op::from_fn(move |a: u64, b| (a + b) % modulus))
        };
        let mut requests = (11..60).map(start).collect::<Result<Vec<_>, _>>()?;
        let mut moduli: Vec<u64> = (11..60).collect();
        while !requests.is_empty() {
            let (at, result) = wait_any(&mut requests)?;
            assert_eq!(result, [10 * comm.size() as u64 % moduli.remove(at)]);
        }
        refused(wait_any(&mut requests), ErrorKind::Argument, &["no request"]);
        Ok(())
    })
}

#[rankwise::test(ranks = [1, 2, 3, 4])]
fn a_plan_repeats(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for len in [0, 3, 5000] {
            let mut maps = comm.plan_all_reduce(vec![[0; 2]; len], compose())?;
            let mut sums = comm.plan_all_reduce(vec![0.0; len], Sum)?;
            for seed in 0..3 {
                let (a, b) =
                    (|rank| input(seed, rank, len, affine), |rank| input(seed, rank, len, whole));
                maps.values_mut()?.copy_from_slice(&a(comm.rank()));
                sums.values_mut()?.copy_from_slice(&b(comm.rank()));
                maps.start()?;
                sums.start()?;
                refused(sums.values_mut(), ErrorKind::State, &["under way"]);
                refused(sums.start(), ErrorKind::State, &["under way"]);
                same(sums.wait()?, &fold(0..comm.size(), b, &Sum));
                same(maps.wait()?, &fold(0..comm.size(), a, &compose()));
                assert!(maps.test()?);
            }
            maps.start()?;
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [2, 3])]
fn long_receives_keep_their_order(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (next, before) =
            ((comm.rank() + 1) % comm.size(), (comm.rank() + comm.size() - 1) % comm.size());
        let of = |seed| input(seed, 0, 5000, whole);
        let receives =
            [comm.start_receive(before, 0, of(9))?, comm.start_receive(before, 0, of(9))?];
        let last = comm.start_receive(before, 1, of(9))?;
        // A blocking send ends only if the peer, in its own, takes the message in.
        comm.send(next, 1, &of(3))?;
        let sends =
            (0..3).map(|seed| comm.start_send(next, 0, of(seed))).collect::<Result<Vec<_>, _>>()?;
        same(&comm.receive(before, 0)?, &of(2));
        assert!(wait_all(receives.into_iter().chain([last]))? == [of(0), of(1), of(3)]);
        wait_all(sends)?;
        // Its pieces are still being posted when the rank returns.
        comm.start_all_reduce(vec![1.0; if comm.size() == 2 { 800_000 } else { 1 }], Sum).map(drop)
    })
}

#[rankwise::test(ranks = [2, 4])]
fn requests_may_be_dropped_forgotten_or_unwound(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (peer, values) = (comm.rank() ^ 1, input(1, 0, 30_000, whole));
        drop(comm.start_receive(peer, 9, values.clone())?);
        drop(comm.start_send(peer, 0, values.clone())?);
        std::mem::forget(comm.start_send(peer, 1, values.clone())?);
        let unwound = catch_unwind(AssertUnwindSafe(|| {
            let _request = comm.start_send(peer, 2, values.clone());
            resume_unwind(Box::new(()))
        }));
        assert!(unwound.is_err());

        let offset = Box::new(0.0);
        let sum =
            comm.start_all_reduce(values.clone(), op::from_fn(move |a: f64, b| a + b + *offset))?;
        match comm.rank() {
            0 => same(&sum.wait()?, &fold(0..comm.size(), |_| values.clone(), &Sum)),
            1 => std::mem::forget(sum),
            _ => drop(sum),
        }
        // Whatever was freed too early would now be overwritten.
        let litter = vec![vec![f64::NAN; values.len()]; 8];
        for tag in 0..3 {
            same(&comm.receive(peer, tag)?, &values);
        }
        drop(litter);
        comm.barrier()?;
        assert_eq!(comm.send_receive(peer, peer, 9, &7)?, [7], "the dropped receive was withdrawn");
        Ok(())
    })
}

#[rankwise::test(ranks = [2])]
fn an_op_keeps_the_state_that_it_changes_inside_mpi(world: &Comm) -> Outcome {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    static CALLS: AtomicUsize = AtomicUsize::new(0);
    struct Count(AtomicUsize);
    impl Drop for Count {
        fn drop(&mut self) {
            CALLS.store(self.0.load(Relaxed), Relaxed);
        }
    }

    const LEN: usize = 100_000;
    let count = Count(AtomicUsize::new(0));
    let add = op::from_fn(move |a: u64, b| {
        let Count(calls) = &count;
        calls.fetch_add(1, Relaxed);
        a + b
    });
    assert!(world.start_all_reduce(vec![1; LEN], add)?.wait()? == vec![2; LEN]);
    // MPI may combine each pair on one rank or on both.
    let calls = world.all_reduce_value(CALLS.load(Relaxed), Sum)?;
    assert!([LEN, 2 * LEN].contains(&calls), "{calls} calls");
    Ok(())
}
