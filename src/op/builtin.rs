//! The arithmetic and bitwise ops.
//!
//! MPI's own op is named only where all libraries agree with the definition here. They do not for
//! unsigned minima (pmodels/mpich#6083), for sums of 8 and 16 bits (open-mpi/ompi#8045), or for
//! minima with a NaN. Those minima and maxima reach MPI as [`Keys`].

use num_complex::Complex;

use super::contract::Sealed;
use super::keys::Keys;
use super::{Builtin, BuiltinOp, Hints, Op};
use crate::types::{Byte, Datatype, Inputs, Layout, Name, Scalar, Shape, bytes, name, vectorised};

/// The element types that the op `O` works on.
#[diagnostic::on_unimplemented(
    message = "the op `{O}` does not work on `{Self}`",
    note = "`op::min_by_key`, `op::max_by_key` and `op::from_fn` work on any datatype"
)]
pub trait Operand<O>: Datatype {
    const HINTS: Hints;
    fn apply(self, other: Self) -> Self;

    /// Applies the op to each innermost item of some elements.
    fn apply_to_items(out: &mut [Byte], inputs: Inputs<'_>) {
        vectorised(
            #[inline(always)]
            || bytes::zip(out, inputs, Self::apply),
        );
    }
}

impl<O, T: Operand<O>, const N: usize> Operand<O> for [T; N] {
    const HINTS: Hints = T::HINTS;
    fn apply(mut self, other: Self) -> Self {
        for (left, right) in self.iter_mut().zip(&other) {
            *left = left.apply(*right);
        }
        self
    }

    fn apply_to_items(out: &mut [Byte], inputs: Inputs<'_>) {
        T::apply_to_items(out, inputs);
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
            fn combine_items(&self, out: &mut [Byte], inputs: Inputs<'_>) -> bool {
                T::apply_to_items(out, inputs);
                true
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
    Sum;
    /// The product. Integers wrap.
    Product;
    /// The smallest value. A NaN wins, and −0.0 is less than +0.0.
    Min;
    /// The largest value. A NaN wins, and +0.0 is greater than −0.0.
    Max;
    /// Bitwise and.
    BitAnd;
    /// Bitwise or.
    BitOr;
    /// Bitwise exclusive or.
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

macro_rules! operands {
    ($op:ident, $builtin:expr, |$a:ident, $b:ident| $body:expr, $($ty:ty),*) => {$(
        impl Operand<$op> for $ty {
            const HINTS: Hints = hints($builtin, <$ty>::LAYOUT);
            fn apply(self, $b: Self) -> Self {
                let $a = self;
                $body
            }
        }
    )*};
}

macro_rules! integers {
    ($($ty:ty),*) => {
        operands!(Sum, Some(BuiltinOp::Sum), |a, b| a.wrapping_add(b), $($ty),*);
        operands!(Product, None, |a, b| a.wrapping_mul(b), $($ty),*);
        operands!(Min, Some(BuiltinOp::Min), |a, b| a.min(b), bool, $($ty),*);
        operands!(Max, Some(BuiltinOp::Max), |a, b| a.max(b), bool, $($ty),*);
        operands!(BitAnd, Some(BuiltinOp::And), |a, b| a & b, bool, $($ty),*);
        operands!(BitOr, Some(BuiltinOp::Or), |a, b| a | b, bool, $($ty),*);
        operands!(BitXor, Some(BuiltinOp::Xor), |a, b| a ^ b, bool, $($ty),*);
    };
}

integers!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);

// Which of two NaNs a processor returns depends on the order of its operands, and the compiler may
// swap them. Every NaN therefore becomes the one NaN, so that all ranks get the same bits.
macro_rules! floats {
    ($($ty:ident),*) => {$(
        operands!(Sum, Some(BuiltinOp::Sum), |a, b| {
            let sum = a + b;
            if sum.is_nan() { $ty::NAN } else { sum }
        }, $ty);
        operands!(Product, None, |a, b| {
            let product = a * b;
            if product.is_nan() { $ty::NAN } else { product }
        }, $ty);
        // Equal operands differ at most in the sign of zero, which the bitwise op settles.
        operands!(Min, Some(BuiltinOp::Min), |a, b| {
            let (one, other) = (if a < b { a } else { b }, if b < a { b } else { a });
            let least = $ty::from_bits(one.to_bits() | other.to_bits());
            if a.is_nan() | b.is_nan() { $ty::NAN } else { least }
        }, $ty);
        operands!(Max, Some(BuiltinOp::Max), |a, b| {
            let (one, other) = (if a > b { a } else { b }, if b > a { b } else { a });
            let most = $ty::from_bits(one.to_bits() & other.to_bits());
            if a.is_nan() | b.is_nan() { $ty::NAN } else { most }
        }, $ty);

        impl Operand<Product> for Complex<$ty> {
            const HINTS: Hints = Hints::COMMUTES;
            fn apply(self, other: Self) -> Self {
                let re = Sum.combine(self.re * other.re, -(self.im * other.im));
                Self::new(re, Sum.combine(self.re * other.im, self.im * other.re))
            }
        }
    )*};
}

floats!(f32, f64);

impl<T: Operand<Sum>> Operand<Sum> for Complex<T> {
    const HINTS: Hints = T::HINTS;
    fn apply(self, other: Self) -> Self {
        Self::new(self.re.apply(other.re), self.im.apply(other.im))
    }
}
