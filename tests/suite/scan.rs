use std::fmt::Debug;

use rankwise::op::{Op, Sum};
use rankwise::{Comm, Datatype, Distribution, ErrorKind, Settings};

use crate::common::*;

fn check<T: Datatype + PartialEq + Debug>(
    comm: &Comm,
    len: usize,
    make: fn(u64) -> T,
    op: impl Op<T>,
) -> Outcome {
    let (rank, of) = (comm.rank(), |rank| input(len as u64, rank, len, make));
    let mut values = of(rank);
    comm.scan(&mut values, &op)?;
    same(&values, &fold(0..=rank, of, &op));

    let mut values = of(rank);
    comm.exclusive_scan(&mut values, &op)?;
    same(&values, &fold(0..rank.max(1), of, &op));

    let total = fold(0..comm.size(), of, &op);
    let block: Vec<_> =
        Distribution::block(len, comm.size())?.indices(rank).map(|i| total[i]).collect();
    same(&comm.reduce_scatter(&of(rank), &op)?, &block);
    Ok(())
}

#[rankwise::test(ranks = [1, 2, 3, 4, 5])]
fn scans_and_reduce_scatter_keep_rank_order(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for len in [0, 1, 3, 60, 601, 6000, 6001] {
            check(comm, len, whole, Sum)?;
            check(comm, len, affine, compose())?;
        }
        check(comm, 20_000, whole, Sum)?; // Too long for the exchange on any number of ranks.
        check(comm, 2, |bits| [bits as u8; 2000], Sum)?;
        assert_eq!(comm.scan_value(2, Sum)?, 2 * comm.rank() + 2);
        assert_eq!(
            comm.exclusive_scan_value(2, Sum)?,
            (comm.rank() > 0).then_some(2 * comm.rank())
        );
        refused(
            comm.reduce_scatter_into(&[1; 60], &mut [0; 61], Sum),
            ErrorKind::Argument,
            &["has 61"],
        );
        Ok(())
    })
}

#[rankwise::test(ranks = [3])]
fn several_pieces(world: &Comm) -> Outcome {
    for node in [true, false] {
        let comm = &world.with_settings(Settings::new().node(node))?;
        check(comm, 262_145, whole, Sum)?;
        check(comm, 262_145, affine, compose())?;
    }
    // Under a cap, a round of `reduce_scatter` is longer than one message.
    let capped = &world.with_settings(Settings::new().node(false).max_message(64 << 10))?;
    check(capped, 262_145, whole, Sum)?;
    Ok(())
}
