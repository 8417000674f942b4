//! The smallest or largest value together with the rank that holds it.

use super::closure::is_nan;
use super::contract::Sealed;
use super::{Hints, Op};
use crate::types::{Datatype, Name, name};

/// A value and the rank that it came from: the element of [`MinLoc`] and [`MaxLoc`].
///
/// ```no_run
/// # use rankwise::op::{MaxLoc, WithRank};
/// # rankwise::run(|world| { let residual = 0.1;
/// let worst = world.all_reduce_value(WithRank { value: residual, rank: world.rank() }, MaxLoc)?;
/// println!("{} on rank {}", worst.value, worst.rank);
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
    ($(#[$doc:meta])* $op:ident, $beats:tt) => {
        $(#[$doc])*
        ///
        /// A NaN wins. Ties go to the lowest `rank`.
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
                let beats = |a: &T, b: &T| !is_nan(b) & (is_nan(a) | (a $beats b));
                let wins_tie = !beats(&left.value, &right.value) & (right.rank < left.rank);
                std::hint::select_unpredictable(beats(&right.value, &left.value) | wins_tie, right, left)
            }
        }
    };
}

located! {
    /// The smallest value with its rank, as `MPI_MINLOC`.
    MinLoc, <
}

located! {
    /// The largest value with its rank, as `MPI_MAXLOC`.
    MaxLoc, >
}
