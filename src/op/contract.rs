//! The trait that all ops implement, and its bridge to the paths.

use std::marker::PhantomData;

use super::{Hints, Kernel};
use crate::types::{Byte, Datatype, Inputs, Name, bytes, vectorised};

/// An associative way to combine two values of `T`.
///
/// This trait is sealed: make an op of your own with [`from_fn`](super::from_fn). Ops are `Sync`
/// because an MPI may apply them on a progress thread.
#[diagnostic::on_unimplemented(
    message = "the op `{Self}` does not work on `{T}`",
    note = "`op::Plus` sums any datatype that has `Add`",
    note = "`op::min_by_key`, `op::max_by_key` and `op::from_fn` work on any datatype",
    note = "in generic code, add the bound `where {Self}: Op<{T}>`"
)]
pub trait Op<T: Datatype>: Sealed<T> + Sync {
    /// Combines two values. `left` comes from the lower ranks. Every path gives what a fold of
    /// this function gives, up to the placing of brackets and, if the op commutes, the order.
    ///
    /// ```
    /// use rankwise::op::{Op, Sum};
    ///
    /// assert_eq!(Sum.combine([1, 2], [10, 20]), [11, 22]);
    /// ```
    fn combine(&self, left: T, right: T) -> T;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be made an op",
    note = "make an op of your own from a function, with `op::from_fn`"
)]
pub trait Sealed<T> {
    const NAME: &'static Name;
    fn hints(&self) -> Hints;

    /// Applies the op to spans of elements. Ops override this to share their loops with others.
    fn combine_spans(&self, spans: Spans<'_>)
    where
        Self: Op<T>,
        T: Datatype,
    {
        spans.zip(|left, right| self.combine(left, right));
    }
}

/// The bytes on which a kernel works.
pub enum Spans<'a> {
    /// The output, and where the operands lie.
    Into(&'a mut [Byte], Inputs<'a>),
    /// The left and the right operands, which both become the result.
    Both(&'a mut [Byte], &'a mut [Byte]),
}

impl Spans<'_> {
    /// Each use compiles four loops for two instruction sets, which is most of an op's cost in a build.
    pub(super) fn zip<T: Datatype>(self, combine: impl Fn(T, T) -> T) {
        vectorised(
            #[inline(always)]
            || match self {
                Self::Into(out, inputs) => bytes::zip(out, inputs, combine),
                Self::Both(left, right) => bytes::zip_both(left, right, combine),
            },
        );
    }
}

impl<T: Datatype, O: Op<T>> Sealed<T> for &O {
    const NAME: &'static Name = O::NAME;
    fn hints(&self) -> Hints {
        (**self).hints()
    }

    fn combine_spans(&self, spans: Spans<'_>) {
        (**self).combine_spans(spans);
    }
}

impl<T: Datatype, O: Op<T>> Op<T> for &O {
    #[inline]
    fn combine(&self, left: T, right: T) -> T {
        (**self).combine(left, right)
    }
}

/// One element of up to so many bytes is combined without a loop. Larger ones stay off the stack.
const SMALL: usize = 64;

/// An op bound to an element type.
pub(crate) struct Typed<T, O>(O, PhantomData<T>);

impl<T: Datatype, O: Op<T>> Typed<T, O> {
    pub(crate) fn new(op: O) -> Self {
        Self(op, PhantomData)
    }

    /// Combines one element and returns true, if both operands are valid.
    #[inline]
    fn combine_one(&self, out: &mut [Byte], inputs: Inputs<'_>) -> bool {
        let (left, right) = match inputs {
            Inputs::Left(left) => (left, &*out),
            Inputs::Right(right) => (&*out, right),
            Inputs::Both(left, right) => (left, right),
        };
        let (Ok(left), Ok(right)) = (bytes::read(left), bytes::read(right)) else { return false };
        out.copy_from_slice(bytes::of_one(&self.0.combine(left, right)));
        true
    }
}

impl<T: Datatype, O: Op<T>> Kernel for Typed<T, O> {
    fn size(&self) -> usize {
        size_of::<T>()
    }

    fn hints(&self) -> Hints {
        self.0.hints()
    }

    fn combine(&self, out: &mut [Byte], inputs: Inputs<'_>) {
        if const { matches!(size_of::<T>(), 1..=SMALL) }
            && out.len() == size_of::<T>()
            && self.combine_one(out, inputs)
        {
            return;
        }
        self.0.combine_spans(Spans::Into(out, inputs));
    }

    fn combine_both(&self, left: &mut [Byte], right: &mut [Byte]) {
        self.0.combine_spans(Spans::Both(left, right));
    }
}
