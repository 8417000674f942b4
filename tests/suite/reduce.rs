use std::fmt::Debug;

use rankwise::op::{
    self, BitAnd, BitOr, BitXor, Max, MaxLoc, Min, MinLoc, Op, Product, Sum, WithRank,
};
use rankwise::{Comm, Complex, Datatype, ErrorKind};

use crate::common::*;

/// All three forms of a reduction against the serial fold.
pub fn check<T: Datatype + PartialEq + Debug>(
    comm: &Comm,
    len: usize,
    make: impl Fn(u64) -> T,
    op: impl Op<T>,
) -> Outcome {
    let of = |rank| input(len as u64, rank, len, &make);
    let (own, total) = (of(comm.rank()), fold(0..comm.size(), of, &op));

    let mut values = own.clone();
    comm.all_reduce(&mut values, &op)?;
    same(&values, &total);

    let mut out = of(99);
    comm.all_reduce_into(&own, &mut out, &op)?;
    same(&out, &total);

    for root in [0, comm.size() - 1 - len % 2 * (comm.size() / 2)] {
        let mut values = own.clone();
        comm.reduce(root, &mut values, &op)?;
        same(&values, if comm.rank() == root { &total } else { &own });
    }
    Ok(())
}

#[rankwise::test(ranks = [1, 2, 3, 4, 5, 7])]
fn every_length_keeps_rank_order(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for len in LENGTHS {
            check(comm, len, whole, Sum)?;
            check(comm, len, affine, compose())?;
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [2, 3, 4])]
fn several_pieces(world: &Comm) -> Outcome {
    on_every_path(world, |comm| check(comm, 270_001, whole, Sum))
}

#[rankwise::test(ranks = [1, 2, 3, 4])]
fn every_op_on_every_type(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        macro_rules! each {
            ([$($op:expr),*], $make:expr) => {$(check(comm, 67, $make, $op)?;)*};
        }
        macro_rules! integers {
            ($($ty:ty),*) => {$(
                each!([Sum, Product, Min, Max, BitAnd, BitOr, BitXor], |bits| (u128::from(bits) << 64 | u128::from(bits)) as $ty);
            )*};
        }
        integers!(i8, u8, i16, u16, i32, u32, i64, u64, i128, u128, isize, usize);
        let small = |bits: u64| (bits % 9) as f32 - 4.0;
        each!([Sum, Product, Min, Max], small);
        each!([Sum, Product, Min, Max], whole);
        each!([Sum, Product], |bits| Complex::new(small(bits), small(bits >> 8)));
        each!([Sum, Product], |bits| Complex::new(whole(bits), whole(bits >> 16)));
        each!([Min, Max, BitAnd, BitOr, BitXor], |bits| bits % 2 == 0);
        each!([Sum, Max], |bits| [[whole(bits), 1.0], [2.0, whole(bits >> 16)]]);
        Ok(())
    })
}

#[rankwise::test(ranks = [1, 2, 3, 4])]
fn elements_of_any_size(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        check(comm, 3, |_| [0_u8; 0], Sum)?;
        check(comm, 5000, |bits| [bits as u8; 3], Sum)?;
        check(
            comm,
            9,
            |bits| [affine(bits); 700],
            op::from_fn(|a: [_; 700], b| std::array::from_fn(|i| compose().combine(a[i], b[i]))),
        )?;
        check(comm, 2, |bits| [bits as u16; 35_000], Max)
    })
}

#[rankwise::test(ranks = [1, 2, 3, 4, 6])]
fn extremes_keep_their_payload(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (rank, last) = (comm.rank(), comm.size() - 1);
        let pick = |key: f64| -> rankwise::Result<[usize; 4]> {
            let own = WithRank { value: key, rank };
            let by = |of: &WithRank<f64>| of.value;
            Ok([
                comm.all_reduce_value(own, op::min_by_key(by))?.rank,
                comm.all_reduce_value(own, MinLoc)?.rank,
                comm.all_reduce_value(own, op::max_by_key(by))?.rank,
                comm.all_reduce_value(own, MaxLoc)?.rank,
            ])
        };
        assert_eq!(pick(-(rank as f64))?, [last, last, 0, 0]);
        assert_eq!(pick(1.0)?, [0; 4], "ties go to the lowest rank");
        assert_eq!(pick(if rank >= last / 2 { f64::NAN } else { 1.0 })?, [last / 2; 4]);

        let modulus = 1_000_003;
        let product = op::from_fn(move |a: u64, b| a * b % modulus).commutative();
        check(comm, 700, |bits| bits % modulus, product)?;
        assert_eq!([comm.any(rank == last)?, comm.all(rank == last)?], [true, last == 0]);
        Ok(())
    })
}

#[rankwise::test(ranks = [2, 3, 4, 6])]
fn all_ranks_get_the_same_bits_again(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for len in [5, 600, 40_000] {
            // Any bits, so there are NaNs with all kinds of signs and payloads too.
            let make = |bits: u64| {
                f64::from_bits(if bits.is_multiple_of(4) {
                    bits | 0x7ff8 << 48
                } else {
                    bits >> 8 | 0x40 << 56
                })
            };
            let sum = || -> rankwise::Result<Vec<u64>> {
                let mut values = input(1, comm.rank(), len, make);
                comm.all_reduce(&mut values, Sum)?;
                Ok(values.into_iter().map(f64::to_bits).collect())
            };
            let first = sum()?;
            same(&comm.all_gather(&sum()?)?, &first.repeat(comm.size()));
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [1, 4])]
fn bad_arguments_change_nothing(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (mut values, mut out, size) = ([1.0; 4], [7.0; 3], format!("size {}", comm.size()));
        refused(comm.reduce(9, &mut values, Sum), ErrorKind::Argument, &["root 9", &size, file!()]);
        refused(comm.batch().with(&mut values, Sum).reduce(9), ErrorKind::Argument, &["root 9"]);
        refused(
            comm.all_reduce_into(&values, &mut out, Sum),
            ErrorKind::Argument,
            &["has 3", "4 are needed"],
        );
        assert_eq!((values, out), ([1.0; 4], [7.0; 3]));
        check(comm, 4, whole, Sum)
    })
}
