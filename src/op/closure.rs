//! Ops made from the user's code.

use std::fmt;
use std::hint::select_unpredictable;
use std::marker::PhantomData;
use std::ops::Add;

use super::contract::Sealed;
use super::{Hints, Op};
use crate::types::{Datatype, Name, name};

/// An op from any associative function. Its operands come in rank order.
///
/// The function must give the same result on every rank. If it panics, the job ends.
///
/// ```
/// # rankwise::run(|world| {
/// let modulus = 1_000_003_u64;
/// let product = rankwise::op::from_fn(move |a: u64, b: u64| a * b % modulus).commutative();
/// let total = world.all_reduce_value(world.rank() as u64 + 2, product)?;
/// assert_eq!(total, (0..world.size() as u64).fold(1, |all, rank| all * (rank + 2) % modulus));
/// # Ok(()) });
/// ```
pub fn from_fn<T: Datatype, F: Fn(T, T) -> T + Sync>(combine: F) -> FromFn<T, F> {
    FromFn { combine, commutes: false, element: PhantomData }
}

/// The op that [`from_fn`] makes.
#[derive(Clone, Copy)]
pub struct FromFn<T, F> {
    combine: F,
    commutes: bool,
    element: PhantomData<T>,
}

impl<T, F> FromFn<T, F> {
    /// Declares that the order of the operands does not matter, which allows faster paths.
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let larger = rankwise::op::from_fn(usize::max).commutative();
    /// assert_eq!(world.all_reduce_value(world.rank(), larger)?, world.size() - 1);
    /// # Ok(()) });
    /// ```
    #[must_use]
    pub fn commutative(self) -> Self {
        Self { commutes: true, ..self }
    }
}

impl<T, F> fmt::Debug for FromFn<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FromFn").field("commutes", &self.commutes).finish_non_exhaustive()
    }
}

impl<T: Datatype, F: Fn(T, T) -> T + Sync> Sealed<T> for FromFn<T, F> {
    const NAME: &'static Name = name!("from_fn");
    fn hints(&self) -> Hints {
        Hints { commutes: self.commutes, ..Hints::ORDERED }
    }
}

impl<T: Datatype, F: Fn(T, T) -> T + Sync> Op<T> for FromFn<T, F> {
    fn combine(&self, left: T, right: T) -> T {
        (self.combine)(left, right)
    }
}

/// The sum by the type's own `+`, in any order. If that panics, as on overflow, the job ends.
///
/// ```
/// #[derive(Clone, Copy, rankwise::Datatype)]
/// #[repr(C)]
/// struct Mass(f64);
///
/// impl std::ops::Add for Mass {
///     type Output = Self;
///     fn add(self, other: Self) -> Self { Self(self.0 + other.0) }
/// }
///
/// # rankwise::run(|world| {
/// let total = world.all_reduce_value(Mass(1.5), rankwise::op::Plus)?;
/// assert_eq!(total.0, 1.5 * world.size() as f64);
/// # Ok(()) });
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Plus;

impl<T> Sealed<T> for Plus {
    const NAME: &'static Name = name!("Plus");
    fn hints(&self) -> Hints {
        Hints::COMMUTES
    }
}

impl<T: Datatype + Add<Output = T>> Op<T> for Plus {
    fn combine(&self, left: T, right: T) -> T {
        left + right
    }
}

/// Whether `key` is unordered even against itself, as a NaN is.
pub(super) fn is_nan<K: PartialOrd>(key: &K) -> bool {
    key.partial_cmp(key).is_none()
}

/// Whether `a` wins against `b`: by `compare`, or as a NaN against any other. It has no branches.
#[inline]
pub(super) fn beats<K: PartialOrd>(a: &K, b: &K, compare: impl Fn(&K, &K) -> bool) -> bool {
    !is_nan(b) & (is_nan(a) | compare(a, b))
}

macro_rules! by_key {
    ($(#[$doc:meta])* $make:ident, $op:ident, $compare:ident) => {
        $(#[$doc])*
        pub fn $make<T: Datatype, K: PartialOrd, F: Fn(&T) -> K + Sync>(key: F) -> $op<T, F> {
            $op(key, PhantomData)
        }

        #[doc = concat!("The op that [`", stringify!($make), "`] makes.")]
        #[derive(Clone, Copy)]
        pub struct $op<T, F>(F, PhantomData<T>);

        impl<T, F> fmt::Debug for $op<T, F> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($op)).finish_non_exhaustive()
            }
        }

        impl<T: Datatype, K: PartialOrd, F: Fn(&T) -> K + Sync> Sealed<T> for $op<T, F> {
            const NAME: &'static Name = name!(stringify!($make));
            fn hints(&self) -> Hints {
                Hints::ORDERED
            }
        }

        impl<T: Datatype, K: PartialOrd, F: Fn(&T) -> K + Sync> Op<T> for $op<T, F> {
            fn combine(&self, left: T, right: T) -> T {
                let (a, b) = ((self.0)(&left), (self.0)(&right));
                select_unpredictable(beats(&b, &a, K::$compare), right, left)
            }
        }
    };
}

by_key! {
    /// The whole value whose key is smallest.
    ///
    /// A NaN key wins, so that a value which has blown up cannot hide. Ties go to the lowest rank.
    ///
    /// ```
    /// # use rankwise::{Datatype, op};
    /// #[derive(Clone, Copy, Datatype)]
    /// #[repr(C)]
    /// struct Step { dt: f64, flag: i32 }
    ///
    /// # rankwise::run(|world| {
    /// let (dt, flag) = (0.5 + world.rank() as f64, world.rank() as i32);
    /// let step = world.all_reduce_value(Step { dt, flag }, op::min_by_key(|s: &Step| s.dt))?;
    /// assert_eq!((step.dt, step.flag), (0.5, 0));
    /// # Ok(()) });
    /// ```
    min_by_key, MinByKey, lt
}

by_key! {
    /// The whole value whose key is largest.
    ///
    /// A NaN key wins, so that a value which has blown up cannot hide. Ties go to the lowest rank.
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let error = -1.0 - world.rank() as f64;
    /// let worst = world.all_reduce_value(error, rankwise::op::max_by_key(|e: &f64| e.abs()))?;
    /// assert_eq!(worst, -(world.size() as f64));
    /// # Ok(()) });
    /// ```
    max_by_key, MaxByKey, gt
}
