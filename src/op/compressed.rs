//! Sums that put fewer bytes on the network.

use super::contract::{Sealed, Spans};
use super::{Compression, Hints, Op, Sum};
use crate::types::{Name, name};

/// [`Sum`] for arrays that are mostly zero: between hosts only the other elements travel.
///
/// Nothing is dropped or rounded. Each piece of the array goes dense when that is fewer bytes.
/// It works on floats and integers of 32 and 64 bits. Inside one host, and in nonblocking calls
/// and scans, it is plain `Sum`.
///
/// ```
/// # rankwise::run(|world| {
/// let mut counts = vec![0_usize; 1000];
/// counts[7] = 1;
/// world.all_reduce(&mut counts, rankwise::op::SparseSum)?;
/// assert_eq!(counts[7], world.size());
/// # Ok(()) });
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct SparseSum;

/// [`Sum`] of `f64` that travels between hosts as `f32`, which halves the bytes.
///
/// With *p* ranks, an element's error is at most *p* × 2⁻²⁴ × Σ|xᵢ| + *p* × 2⁻¹⁵⁰ to first order.
/// A value or partial sum beyond 3.4 × 10³⁸ becomes infinite. Every rank gets the same bits.
/// Inside one host, and in nonblocking calls and scans, it is plain `Sum`.
///
/// ```
/// # rankwise::run(|world| {
/// let mut gradient = vec![0.5_f64; 1000];
/// world.all_reduce(&mut gradient, rankwise::op::SumAsF32)?;
/// assert_eq!(gradient[0], 0.5 * world.size() as f64);
/// # Ok(()) });
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct SumAsF32;

macro_rules! sums {
    ($op:ident, $compression:ident, $($ty:ty),*) => {$(
        impl Sealed<$ty> for $op {
            const NAME: &'static Name = name!(stringify!($op));
            fn hints(&self) -> Hints {
                Hints { compression: Compression::$compression, ..Sealed::<$ty>::hints(&Sum) }
            }
            fn combine_spans(&self, spans: Spans<'_>) {
                Sealed::<$ty>::combine_spans(&Sum, spans);
            }
        }

        impl Op<$ty> for $op {
            fn combine(&self, left: $ty, right: $ty) -> $ty {
                Sum.combine(left, right)
            }
        }
    )*};
}

sums!(SparseSum, Sparse, f32, f64, i32, i64, isize, u32, u64, usize);
sums!(SumAsF32, Single, f64);
