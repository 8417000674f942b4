//! The `unsafe` setting that leaves collectives to MPI without comparing them first.

use rankwise::op::{Max, Sum};
use rankwise::{Comm, Result, Settings};

#[rankwise::test(ranks = [1, 2, 3, 4], timeout = 30)]
fn matching_calls_give_right_results(world: &Comm) -> Result<()> {
    // SAFETY: all ranks make the same calls, with arguments that match.
    #[allow(unsafe_code)]
    let settings = unsafe { Settings::new().skip_comparison() };
    let comm = world.with_settings(settings.check(false).node(false))?;
    assert_eq!(comm.report().to_string().contains("not compared"), comm.size() > 1);
    assert!(!world.report().to_string().contains("not compared"));

    let (rank, size) = (comm.rank(), comm.size());
    for len in [0, 1, 40, 3000, 70_000] {
        let times = |factor: usize| Vec::from_iter((1..=len).map(|i| (i * factor) as f64));
        let of = |rank: usize| times(1 << rank);
        let (own, sum, root) = (of(rank), times((1 << size) - 1), size - 1);
        let on_root = if rank == root { &sum } else { &own };
        let all = Vec::from_iter((0..size).flat_map(of));
        let after = |call: &dyn Fn(&mut Vec<f64>) -> Result<()>| {
            let mut values = own.clone();
            call(&mut values).map(|()| values)
        };

        assert!(after(&|values| comm.all_reduce(values, Sum))? == sum);
        assert!(after(&|values| comm.all_reduce(values, Max))? == of(size - 1));
        assert!(after(&|values| comm.all_reduce_into(&own, values, Sum))? == sum);
        assert!(after(&|values| comm.reduce(root, values, Sum))? == *on_root);
        assert!(after(&|values| comm.scan(values, Sum))? == times((2 << rank) - 1));
        assert!(after(&|values| comm.broadcast(root, values))? == of(root));
        assert!(comm.reduce_scatter(&own.repeat(size), Sum)? == sum);
        assert!(comm.gather(root, &own)?.as_ref() == (rank == root).then_some(&all));
        assert!(comm.all_gather(&own)? == all);
        assert!(comm.all_gather_ragged(&own)?.values() == all);
        assert!(comm.scatter(root, Some(&all))? == own);
        assert!(comm.all_to_all(&own.repeat(size))? == all);
        comm.barrier()?;

        let requests = [
            comm.start_all_reduce(own.clone(), Sum)?,
            comm.start_reduce(root, own.clone(), Sum)?,
            comm.start_broadcast(root, own.clone())?,
        ];
        comm.start_barrier()?.wait()?;
        assert!(rankwise::wait_all(requests)? == [sum.clone(), on_root.clone(), of(root)]);

        let mut plan = comm.plan_all_reduce(own.clone(), Sum)?;
        for _ in 0..2 {
            plan.values_mut()?.copy_from_slice(&own);
            plan.start()?;
            assert!(*plan.wait()? == sum);
        }
    }
    Ok(())
}
