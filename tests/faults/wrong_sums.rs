//! Legal reductions across hosts that MPI's own collectives get wrong.

use rankwise::op::Sum;
use rankwise::{Comm, Distribution, Link, Settings};

use crate::harness::Fallible;
use crate::hosts::{finishes, has_hosts, on_hosts};

cases![a_first_rank_alone_on_its_host, in_place_on_some_ranks_only];

/// Reduces 1, 10 and 100 on three ranks to each root.
fn rooted_sums(comm: &Comm, len: usize) -> Fallible {
    let own = vec![[1.0, 10.0, 100.0][comm.rank()]; len];
    for root in 0..3 {
        let expected = vec![if comm.rank() == root { 111.0 } else { own[0] }; len];
        let mut values = own.clone();
        comm.reduce(root, &mut values, Sum)?;
        assert!(values == expected, "reduce of {len} to {root} gives {}", values[0]);

        let (mut values, mut short) = (own.clone(), own[0]);
        comm.batch().with(&mut values, Sum).with(&mut short, Sum).reduce(root)?;
        assert!(values == expected && short == expected[0], "a batch of {len} to {root}");

        let values = comm.start_reduce(root, own.clone(), Sum)?.wait()?;
        assert!(values == expected, "start_reduce of {len} to {root} gives {}", values[0]);
    }
    for len in [len, 3 * len] {
        let part = comm.reduce_scatter(&vec![own[0]; len], Sum)?;
        let share = Distribution::block(len, 3)?.local_len(comm.rank());
        assert!(part == vec![111.0; share], "reduce_scatter of {len}");
    }
    Ok(())
}

/// `MPI_Reduce` of MPICH 4 drops such a rank. Its nonblocking form, which crowded hosts use, does not.
fn a_first_rank_alone_on_its_host() {
    if has_hosts() {
        finishes(on_hosts("1,1,2,2", &[]), |world| {
            let three = world.split(usize::from(world.rank() > 0))?;
            if world.rank() == 0 {
                return Ok(());
            }
            for (node, link) in [(true, Link::Fast), (true, Link::Slow), (false, Link::Fast)] {
                let comm = three.with_settings(Settings::new().node(node).link(link))?;
                [1, 300, 4097, 70_000].into_iter().try_for_each(|len| rooted_sums(&comm, len))?;
            }
            Ok(())
        });
    }
}

/// MPI needs `MPI_IN_PLACE` on all ranks or on none.
fn in_place_on_some_ranks_only() {
    if !has_hosts() {
        return;
    }
    for (layout, timeout) in [("1,2,3,4", "5"), ("1,2,3,4", "0"), ("1,1,2,2", "5")] {
        finishes(on_hosts(layout, &[]).env("RANKWISE_TIMEOUT", timeout), |world| {
            for link in [Link::Fast, Link::Slow] {
                let comm = world.with_settings(Settings::new().link(link))?;
                for len in [3, 3000, 24_576, 200_000] {
                    let scaled = |by: usize| Vec::from_iter((0..len).map(|i| (by * i) as f64));
                    let mut values = scaled(1 << comm.rank());
                    match comm.rank() % 2 {
                        0 => comm.all_reduce(&mut values, Sum)?,
                        _ => comm.all_reduce_into(&values.clone(), &mut values, Sum)?,
                    }
                    assert!(values == scaled(15), "{len} elements on a {link:?} link");
                }
            }
            Ok(())
        });
    }
}
