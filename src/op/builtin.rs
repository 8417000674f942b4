//! The arithmetic and bitwise ops.
//!
//! MPI's own op is named only where all libraries agree with the definition here. They do not for
//! unsigned minima (pmodels/mpich#6083), for sums of 8 and 16 bits (open-mpi/ompi#8045), or for
//! minima with a NaN. Those minima and maxima reach MPI as [`Keys`].

use num_complex::Complex;

use super::contract::{Sealed, Spans};
use super::keys::Keys;
use super::{Builtin, BuiltinOp, Hints, Op};
use crate::types::{Datatype, Layout, Name, Scalar, Shape, name};

/// The element types that the op `O` works on.
#[diagnostic::on_unimplemented(
    message = "the op `{O}` does not work on `{Self}`",
    note = "`op::min_by_key`, `op::max_by_key` and `op::from_fn` work on any datatype"
)]
pub trait Operand<O>: Datatype {
    const HINTS: Hints;
    fn apply(self, other: Self) -> Self;

    /// Applies the op to spans of elements. An array shares the loops of its items.
    fn apply_to_spans(spans: Spans<'_>);
}

impl<O, T: Operand<O>, const N: usize> Operand<O> for [T; N] {
    const HINTS: Hints = T::HINTS;
    fn apply(mut self, other: Self) -> Self {
        for (left, right) in self.iter_mut().zip(&other) {
            *left = left.apply(*right);
        }
        self
    }

    fn apply_to_spans(spans: Spans<'_>) {
        T::apply_to_spans(spans);
    }
}

macro_rules! ops {
    ($($(#[$doc:meta])* $op:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $op;

        impl<T: Operand<$op>> Sealed<T> for $op {
            const NAME: &'static Name = name!(stringify!($op));
            fn hints(&self) -> Hints {
                T::HINTS
            }
            fn combine_spans(&self, spans: Spans<'_>) {
                T::apply_to_spans(spans);
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Operand<$op>> Op<T> for $op {
            fn combine(&self, left: T, right: T) -> T {
                left.apply(right)
            }
        }
    )*};
}

ops! {
    /// The sum. Integers wrap.
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let ranks = world.all_reduce_value(1, rankwise::op::Sum)?;
    /// assert_eq!(ranks, world.size());
    /// # Ok(()) });
    /// ```
    Sum;
    /// The product. Integers wrap.
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let chance = world.all_reduce_value(0.5, rankwise::op::Product)?;
    /// assert_eq!(chance, 0.5_f64.powi(world.size() as i32));
    /// # Ok(()) });
    /// ```
    Product;
    /// The smallest value. A NaN wins, and −0.0 is less than +0.0.
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let dt = world.all_reduce_value(0.5 + world.rank() as f64, rankwise::op::Min)?;
    /// assert_eq!(dt, 0.5);
    /// # Ok(()) });
    /// ```
    Min;
    /// The largest value. A NaN wins, and +0.0 is greater than −0.0.
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let last = world.all_reduce_value(world.rank(), rankwise::op::Max)?;
    /// assert_eq!(last, world.size() - 1);
    /// # Ok(()) });
    /// ```
    Max;
    /// Bitwise and.
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let all_are_first = world.all_reduce_value(world.rank() == 0, rankwise::op::BitAnd)?;
    /// assert_eq!(all_are_first, world.size() == 1);
    /// # Ok(()) });
    /// ```
    BitAnd;
    /// Bitwise or.
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let one_is_first = world.all_reduce_value(world.rank() == 0, rankwise::op::BitOr)?;
    /// assert!(one_is_first);
    /// # Ok(()) });
    /// ```
    BitOr;
    /// Bitwise exclusive or.
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let is_odd = world.all_reduce_value(true, rankwise::op::BitXor)?;
    /// assert_eq!(is_odd, world.size() % 2 == 1);
    /// # Ok(()) });
    /// ```
    BitXor;
}

/// The hints for `op` over `scalar`.
const fn hints(op: Option<BuiltinOp>, scalar: &Layout) -> Hints {
    use BuiltinOp::{And, Max, Min, Or, Sum, Xor};
    let (Some(op), Shape::Scalar(kind)) = (op, &scalar.shape) else { return Hints::COMMUTES };
    let own = Builtin { op, scalar: *kind, size: scalar.size };
    let (builtin, keys) = match (op, *kind, scalar.size) {
        (_, _, 9..) | (Sum, _, ..4) => (None, None),
        (Sum, ..) | (Min | Max, Scalar::Signed, _) => (Some(own), None),
        (Min | Max, Scalar::Bool, _) => (Some(Builtin { scalar: Scalar::Signed, ..own }), None),
        (Min | Max, ..) => (None, Some(Keys(own))),
        (And | Or | Xor, ..) => (Some(Builtin { scalar: Scalar::Unsigned, ..own }), None),
    };
    Hints { builtin, keys, ..Hints::COMMUTES }
}

// With `inline(never)` an op's loops are compiled once, in this crate. That is kept for the sums, minima
// and maxima of the common numbers. With `inline` they are compiled in the programs that use them.
macro_rules! operand {
    (#[$inline:meta] $op:ident for $ty:ty, $builtin:expr, |$a:ident, $b:ident| $body:expr) => {
        impl Operand<$op> for $ty {
            const HINTS: Hints = hints($builtin, <$ty>::LAYOUT);

            #[inline]
            fn apply(self, $b: Self) -> Self {
                let $a = self;
                $body
            }

            #[$inline]
            fn apply_to_spans(spans: Spans<'_>) {
                spans.zip(<Self as Operand<$op>>::apply);
            }
        }
    };
}

macro_rules! ordered_bits {
    (#[$inline:meta] $ty:ty) => {
        operand!(#[$inline] Min for $ty, Some(BuiltinOp::Min), |a, b| a.min(b));
        operand!(#[$inline] Max for $ty, Some(BuiltinOp::Max), |a, b| a.max(b));
        operand!(#[inline] BitAnd for $ty, Some(BuiltinOp::And), |a, b| a & b);
        operand!(#[inline] BitOr for $ty, Some(BuiltinOp::Or), |a, b| a | b);
        operand!(#[inline] BitXor for $ty, Some(BuiltinOp::Xor), |a, b| a ^ b);
    };
}

macro_rules! integers {
    (#[$inline:meta] $($ty:ty),*) => {$(
        operand!(#[$inline] Sum for $ty, Some(BuiltinOp::Sum), |a, b| a.wrapping_add(b));
        operand!(#[inline] Product for $ty, None, |a, b| a.wrapping_mul(b));
        ordered_bits!(#[$inline] $ty);
    )*};
}

ordered_bits! { #[inline] bool }
integers! { #[inline] i8, i16, i128, isize, u8, u16, u128 }
integers! { #[inline(never)] i32, i64, u32, u64, usize }

// Which of two NaNs a processor returns depends on the order of its operands, and the compiler may
// swap them. Every NaN therefore becomes the one NaN, so that all ranks get the same bits.
macro_rules! floats {
    ($($ty:ident),*) => {$(
        operand!(#[inline(never)] Sum for $ty, Some(BuiltinOp::Sum), |a, b| {
            let sum = a + b;
            if sum.is_nan() { $ty::NAN } else { sum }
        });
        operand!(#[inline] Product for $ty, None, |a, b| {
            let product = a * b;
            if product.is_nan() { $ty::NAN } else { product }
        });
        // Equal operands differ at most in the sign of zero, which the bitwise op settles.
        operand!(#[inline(never)] Min for $ty, Some(BuiltinOp::Min), |a, b| {
            let (one, other) = (if a < b { a } else { b }, if b < a { b } else { a });
            let least = $ty::from_bits(one.to_bits() | other.to_bits());
            if a.is_nan() | b.is_nan() { $ty::NAN } else { least }
        });
        operand!(#[inline(never)] Max for $ty, Some(BuiltinOp::Max), |a, b| {
            let (one, other) = (if a > b { a } else { b }, if b > a { b } else { a });
            let most = $ty::from_bits(one.to_bits() & other.to_bits());
            if a.is_nan() | b.is_nan() { $ty::NAN } else { most }
        });

        operand!(#[inline] Product for Complex<$ty>, None, |a, b| {
            let re = Sum.combine(a.re * b.re, -(a.im * b.im));
            Self::new(re, Sum.combine(a.re * b.im, a.im * b.re))
        });
    )*};
}

floats!(f32, f64);

impl<T: Operand<Sum>> Operand<Sum> for Complex<T> {
    const HINTS: Hints = T::HINTS;
    fn apply(self, other: Self) -> Self {
        Self::new(self.re.apply(other.re), self.im.apply(other.im))
    }

    fn apply_to_spans(spans: Spans<'_>) {
        T::apply_to_spans(spans);
    }
}
