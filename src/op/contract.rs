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
    fn combine(&self, left: T, right: T) -> T;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be made an op",
    note = "make an op of your own from a function, with `op::from_fn`"
)]
pub trait Sealed<T> {
    const NAME: &'static Name;
    fn hints(&self) -> Hints;

    /// Combines arrays item by item, and returns true, if this op works that way.
    fn combine_items(&self, _: &mut [Byte], _: Inputs<'_>) -> bool {
        false
    }
}

impl<T: Datatype, O: Op<T>> Sealed<T> for &O {
    const NAME: &'static Name = O::NAME;
    fn hints(&self) -> Hints {
        (**self).hints()
    }

    fn combine_items(&self, out: &mut [Byte], inputs: Inputs<'_>) -> bool {
        (**self).combine_items(out, inputs)
    }
}

impl<T: Datatype, O: Op<T>> Op<T> for &O {
    #[inline(always)]
    fn combine(&self, left: T, right: T) -> T {
        (**self).combine(left, right)
    }
}

/// Elements from this size on stay off the stack where they can.
const LARGE: usize = 16 << 10;

/// An op bound to an element type.
pub(crate) struct Typed<T, O>(O, PhantomData<T>);

impl<T: Datatype, O: Op<T>> Typed<T, O> {
    pub(crate) fn new(op: O) -> Self {
        Self(op, PhantomData)
    }

    #[inline(never)]
    fn combine_many(&self, out: &mut [Byte], inputs: Inputs<'_>) {
        vectorised(
            #[inline(always)]
            || bytes::zip(out, inputs, |left, right| self.0.combine(left, right)),
        );
    }
}

impl<T: Datatype, O: Op<T>> Kernel for Typed<T, O> {
    fn size(&self) -> usize {
        size_of::<T>()
    }

    fn hints(&self) -> Hints {
        self.0.hints()
    }

    #[inline(always)]
    fn combine(&self, out: &mut [Byte], inputs: Inputs<'_>) {
        if size_of::<T>() <= 64 && out.len() == size_of::<T>() {
            bytes::zip(out, inputs, |left, right| self.0.combine(left, right));
        } else if size_of::<T>() < LARGE || !self.0.combine_items(out, inputs) {
            self.combine_many(out, inputs);
        }
    }

    fn combine_both(&self, left: &mut [Byte], right: &mut [Byte]) {
        vectorised(
            #[inline(always)]
            || bytes::zip_both(left, right, |left, right| self.0.combine(left, right)),
        );
    }
}
