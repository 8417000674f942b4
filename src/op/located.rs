//! The smallest or largest value together with the rank that holds it.

use std::hint::select_unpredictable;

use super::closure::beats;
use super::contract::Sealed;
use super::{Hints, Op};
use crate::types::{Datatype, Name, name};

/// A value and the rank that it came from: the element of [`MinLoc`] and [`MaxLoc`].
///
/// ```
/// # use rankwise::op::{MaxLoc, WithRank};
/// # rankwise::run(|world| {
/// let residual = 0.5 / (1 + world.rank()) as f64;
/// let worst = world.all_reduce_value(WithRank { value: residual, rank: world.rank() }, MaxLoc)?;
/// assert_eq!(worst, WithRank { value: 0.5, rank: 0 });
/// # Ok(()) });
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, rankwise_derive::Datatype)]
#[repr(C)]
pub struct WithRank<T> {
    /// What is compared.
    pub value: T,
    /// Where it came from. It decides ties.
    pub rank: usize,
}

macro_rules! located {
    ($(#[$doc:meta])* $op:ident, $compare:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $op;

        impl<T: Datatype + PartialOrd> Sealed<WithRank<T>> for $op {
            const NAME: &'static Name = name!(stringify!($op));
            // Users fill in `rank`, so two operands can tie on it and still differ.
            fn hints(&self) -> Hints {
                Hints::ORDERED
            }
        }

        impl<T: Datatype + PartialOrd> Op<WithRank<T>> for $op {
            fn combine(&self, left: WithRank<T>, right: WithRank<T>) -> WithRank<T> {
                let left_wins = beats(&left.value, &right.value, T::$compare);
                let right_wins = beats(&right.value, &left.value, T::$compare);
                select_unpredictable(right_wins | (!left_wins & (right.rank < left.rank)), right, left)
            }
        }
    };
}

located! {
    /// The smallest value with its rank, as `MPI_MINLOC`.
    ///
    /// A NaN wins. Ties go to the lowest `rank`.
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// use rankwise::op::{MinLoc, WithRank};
    ///
    /// let own = WithRank { value: 10 * world.rank(), rank: world.rank() };
    /// assert_eq!(world.all_reduce_value(own, MinLoc)?.rank, 0);
    /// # Ok(()) });
    /// ```
    MinLoc, lt
}

located! {
    /// The largest value with its rank, as `MPI_MAXLOC`.
    ///
    /// A NaN wins. Ties go to the lowest `rank`.
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// use rankwise::op::{MaxLoc, WithRank};
    ///
    /// let own = WithRank { value: 10 * world.rank(), rank: world.rank() };
    /// assert_eq!(world.all_reduce_value(own, MaxLoc)?.rank, world.size() - 1);
    /// # Ok(()) });
    /// ```
    MaxLoc, gt
}
