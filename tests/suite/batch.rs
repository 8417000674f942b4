use rankwise::Comm;
use rankwise::op::{BitOr, Max, Sum};

use crate::common::*;

#[rankwise::test(ranks = [1, 2, 3, 4, 5])]
fn mixes_types_ops_and_sizes(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (rank, ranks) = (comm.rank(), 0..comm.size());
        for (len, root) in [
            (0, None),
            (10, None),
            (10, Some(ranks.end - 1)),
            (256, Some(0)),
            (9000, None),
            (9000, Some(ranks.end / 2)),
        ] {
            let bytes = |rank| input(1, rank, 3, |bits| bits as u8);
            let floats = |rank| input(2, rank, len, whole);
            let maps = |rank| input(3, rank, 5, affine);
            let (mut a, mut b, mut c, mut d) = (bytes(rank), floats(rank), maps(rank), rank == 1);
            let batch = comm
                .batch()
                .with(&mut a, Max)
                .with(&mut b, Sum)
                .with(&mut c, compose())
                .with(&mut d, BitOr);
            match root {
                Some(root) => batch.reduce(root)?,
                None => batch.all_reduce()?,
            }
            let from =
                if root.is_none_or(|root| root == rank) { ranks.clone() } else { rank..rank + 1 };
            same(&a, &fold(from.clone(), bytes, &Max));
            same(&b, &fold(from.clone(), floats, &Sum));
            same(&c, &fold(from.clone(), maps, &compose()));
            assert_eq!(d, from.contains(&1));
        }
        comm.batch().all_reduce()
    })
}

#[rankwise::test(ranks = [2, 4])]
fn grows_in_a_loop(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let of = |at: usize, rank| input(at as u64, rank, at * 7 % 300, whole);
        let mut arrays: Vec<_> = (0..100).map(|at| of(at, comm.rank())).collect();
        arrays.iter_mut().fold(comm.batch(), |batch, array| batch.with(array, Sum)).all_reduce()?;
        for (at, array) in arrays.iter().enumerate() {
            same(array, &fold(0..comm.size(), |rank| of(at, rank), &Sum));
        }
        Ok(())
    })
}
