//! The sums that put fewer bytes on the network. They differ from `Sum` only between hosts.

use rankwise::Comm;
use rankwise::op::{SparseSum, Sum, SumAsF32};

use crate::common::*;
use crate::reduce::check;

#[rankwise::test(ranks = [1, 2, 4])]
fn the_sparse_sum_is_exact_at_any_density(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for (len, one_in) in [(0, 1), (1, 1), (9000, 1), (9000, 8), (9000, 100), (9000, u64::MAX)] {
            let keep = move |bits: u64| (bits >> 20).is_multiple_of(one_in);
            check(comm, len, |bits| if keep(bits) { whole(bits) } else { 0.0 }, SparseSum)?;
            check(comm, len, |bits| if keep(bits) { bits as i32 } else { 0 }, SparseSum)?;
        }
        let mut values = vec![0.0_f64; 1000];
        values[..3].copy_from_slice(&[-0.0, if comm.rank() == 0 { -0.0 } else { 0.0 }, f64::NAN]);
        let mut dense = values.clone();
        comm.all_reduce(&mut values, SparseSum)?;
        comm.all_reduce(&mut dense, Sum)?;
        assert!(
            values.iter().zip(dense).all(|(sparse, dense)| sparse.to_bits() == dense.to_bits())
        );
        Ok(())
    })
}

#[rankwise::test(ranks = [1, 2, 4])]
fn the_sum_as_f32_keeps_its_stated_error(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let of = |rank| input(1, rank, 40_000, |bits| bits as i64 as f64 * 1e-17);
        let mut values = of(comm.rank());
        comm.all_reduce(&mut values, SumAsF32)?;
        let exact = fold(0..comm.size(), of, &Sum);
        let magnitude =
            fold(0..comm.size(), |rank| of(rank).into_iter().map(f64::abs).collect(), &Sum);
        let bound = comm.size() as f64 * 2_f64.powi(-24);
        assert!((0..values.len()).all(|i| (values[i] - exact[i]).abs() <= bound * magnitude[i]));
        same(&comm.all_gather(&values[..99])?, &values[..99].repeat(comm.size()));
        check(comm, 300, whole, SumAsF32)
    })
}
