//! The built-in ops against Rust's own arithmetic. The other tests fold with `Op::combine`.

use std::fmt::Debug;

use rankwise::op::{
    BitAnd, BitOr, BitXor, Max, MaxLoc, Min, MinLoc, Op, Product, SparseSum, Sum, SumAsF32,
    WithRank,
};
use rankwise::{Comm, Complex, Datatype};

use crate::common::*;

/// A short and a long all-reduce against the fold of `plain`.
#[track_caller]
fn check<T: Datatype + PartialEq + Debug>(
    comm: &Comm,
    make: impl Fn(u64, usize) -> T,
    op: impl Op<T>,
    plain: impl Fn(T, T) -> T,
) -> Outcome {
    for len in [37, 1100] {
        let of = |rank| input(len as u64, rank, len, |bits| make(bits, rank));
        let join = |a: Vec<T>, b| a.into_iter().zip(b).map(|(a, b)| plain(a, b)).collect();
        let expected = (0..comm.size()).map(of).reduce(join).unwrap();
        let mut values = of(comm.rank());
        comm.all_reduce(&mut values, &op)?;
        same(&values, &expected);
    }
    Ok(())
}

#[rankwise::test(ranks = [2, 3])]
fn integers_and_bools(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        macro_rules! ordered_bits {
            ($make:expr) => {
                check(comm, $make, Min, Ord::min)?;
                check(comm, $make, Max, Ord::max)?;
                check(comm, $make, BitAnd, |a, b| a & b)?;
                check(comm, $make, BitOr, |a, b| a | b)?;
                check(comm, $make, BitXor, |a, b| a ^ b)?;
            };
        }
        macro_rules! integers {
            ($($ty:ty),*) => {$(
                let make = |bits: u64, _| (u128::from(bits) << 64 | u128::from(!bits)) as $ty;
                check(comm, make, Sum, <$ty>::wrapping_add)?;
                check(comm, make, Product, <$ty>::wrapping_mul)?;
                ordered_bits!(make);
            )*};
        }
        integers!(i8, u8, i16, u16, i32, u32, i64, u64, i128, u128, isize, usize);
        ordered_bits!(|bits: u64, _| bits.is_multiple_of(2));
        Ok(())
    })
}

#[rankwise::test(ranks = [2, 3, 4])]
fn floats_and_complex_numbers(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        macro_rules! floats {
            ($($ty:ty),*) => {$(
                // Small multiples of a quarter, whose sums and products are exact in any order.
                let real = |bits: u64, _| ((bits % 41) as $ty - 20.0) / 4.0;
                check(comm, real, Sum, |a, b| a + b)?;
                check(comm, real, SparseSum, |a, b| a + b)?;
                check(comm, real, Product, |a, b| a * b)?;
                check(comm, real, Min, <$ty>::min)?;
                check(comm, real, Max, <$ty>::max)?;
                let complex = |bits, rank| Complex::new(real(bits, rank), real(bits >> 16, rank));
                check(comm, complex, Sum, |a, b| a + b)?;
                check(comm, complex, Product, |a, b| a * b)?;
            )*};
        }
        floats!(f32, f64);
        check(comm, |bits, _| whole(bits), SumAsF32, |a, b| a + b)?;
        let located = |bits, rank| WithRank { value: (bits % 3) as f64, rank };
        check(comm, located, MinLoc, |a, b| if b.value < a.value { b } else { a })?;
        check(comm, located, MaxLoc, |a, b| if b.value > a.value { b } else { a })
    })
}
