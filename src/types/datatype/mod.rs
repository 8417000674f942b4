//! The types that can travel between ranks.
#![allow(unsafe_code)]

pub(crate) mod layout;
#[cfg(feature = "bytemuck")]
mod pod;

use std::marker::PhantomData;

#[cfg(feature = "half")]
use half::f16;
use num_complex::Complex;

use crate::types::mix;
use layout::{Field, Layout, Scalar};

#[cfg(feature = "bytemuck")]
pub use pod::{AsNumbers, AsPod};

/// A type whose values can travel between ranks as they lie in memory.
///
/// All number types, [`Complex`], `bool` and arrays of datatypes are datatypes, and so is `half::f16`
/// with the feature `half`. Make your own with
/// [`#[derive(Datatype)]`](macro@crate::Datatype), which is the only supported way to implement it.
///
/// ```
/// #[derive(Clone, Copy, rankwise::Datatype)]
/// #[repr(C)]
/// struct Particle { position: [f64; 3], id: u32, alive: bool }
/// ```
///
/// Generic code states what it needs with these bounds:
///
/// | To | Write |
/// |---|---|
/// | move slices and `Vec`s of `T`, or one `T` with a `_value` call | `T: Datatype` |
/// | lend one `T` as a buffer | `T: Datatype`, and pass `slice::from_ref(&x)` or `slice::from_mut(&mut x)` |
/// | lend `&T` or `&mut T` itself, whether it is one value or many | [`T: Buffer`](crate::Buffer), [`T: BufferMut`](crate::BufferMut) |
/// | reduce with an op such as `Sum` | `T: Datatype`, and [`Sum: Op<T>`](crate::op::Op) |
/// | reduce with [`Plus`](crate::op::Plus) | `T: Datatype + Add<Output = T>` |
///
/// ```
/// use rankwise::op::{Op, Sum};
///
/// fn total<T: rankwise::Datatype>(world: &rankwise::Comm, own: T) -> rankwise::Result<T>
/// where
///     Sum: Op<T>,
/// {
///     world.all_reduce_value(own, Sum)
/// }
///
/// # rankwise::run(|world| {
/// assert_eq!(total(world, 1_usize)?, world.size());
/// # Ok(()) });
/// ```
///
/// A type of another crate that is not `Pod` promises nothing about its bytes, even if it is `Copy`. Convert
/// it to an array or to a struct of your own, and back:
///
/// ```
/// use std::time::Duration;
///
/// #[derive(Clone, Copy, rankwise::Datatype)]
/// #[repr(C)]
/// struct Time { seconds: u64, nanos: u32 }
///
/// # rankwise::run(|world| {
/// let own = Duration::from_millis(1500);
/// let all = world.all_gather(&Time { seconds: own.as_secs(), nanos: own.subsec_nanos() })?;
/// assert!(all.iter().all(|it| Duration::new(it.seconds, it.nanos) == own));
/// # Ok(()) });
/// ```
///
/// # Safety
///
/// Do not implement it by hand: its hidden layout may change in any release. That must give the type's size and every field's offset. Any bytes that the layout
/// accepts must be a valid value, and a value must own and borrow nothing.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot travel between ranks",
    label = "not a `Datatype`",
    note = "for a type of your own, add `#[derive(Clone, Copy, Datatype)]` and `#[repr(C)]`",
    note = "for a `Pod` type of another crate, turn on the feature `bytemuck`: mark the field \
            `#[datatype(pod)]`, or lend the elements with `AsPod::slice`",
    note = "convert any other type of another crate to an array, or to a struct of your own",
    note = "a tuple or an `Option` has no fixed layout: derive a `#[repr(C)]` struct or enum in its place",
    note = "pointers, references, `Vec` and `String` mean nothing on another rank: use an array or \
            an index, or send the value with the `_object` calls of the feature `serde`"
)]
pub unsafe trait Datatype: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const LAYOUT: &'static Layout;

    /// Equal for the same type in any binary.
    #[doc(hidden)]
    #[inline]
    fn __fingerprint() -> u64 {
        Self::LAYOUT.fingerprint
    }
}

/// A datatype that is a buffer of one element. Arrays are not: they are buffers of their items.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a buffer",
    note = "a buffer is a number, a `#[derive(Datatype)]` value, or an array, slice or `Vec` of them"
)]
pub trait Single: Datatype {}

macro_rules! scalars {
    ($($ty:ident: $scalar:ident),*) => {$(
        // SAFETY: every bit pattern is a number, and `Scalar::Bool` accepts only 0 and 1.
        unsafe impl Datatype for $ty {
            const LAYOUT: &'static Layout =
                &Layout::scalar(stringify!($ty), size_of::<$ty>(), Scalar::$scalar);
        }
        impl Single for $ty {}
    )*};
}

scalars!(i8: Signed, i16: Signed, i32: Signed, i64: Signed, i128: Signed, isize: Signed);
scalars!(u8: Unsigned, u16: Unsigned, u32: Unsigned, u64: Unsigned, u128: Unsigned);
scalars!(usize: Unsigned, f32: Float, f64: Float, bool: Bool);
#[cfg(feature = "half")]
scalars!(f16: Float);

// SAFETY: an array is its items, one after the other.
unsafe impl<T: Datatype, const N: usize> Datatype for [T; N] {
    const LAYOUT: &'static Layout = &Layout::array(T::LAYOUT, N);

    #[inline]
    fn __fingerprint() -> u64 {
        mix(T::__fingerprint(), N as u64)
    }
}

// SAFETY: `Complex` is `repr(C)` with just these two public fields.
unsafe impl<T: Datatype> Datatype for Complex<T> {
    const LAYOUT: &'static Layout = &Layout::structure(
        "Complex",
        size_of::<Self>(),
        &[Field::new("re", 0, T::LAYOUT), Field::new("im", size_of::<T>(), T::LAYOUT)],
    );

    #[inline]
    fn __fingerprint() -> u64 {
        Self::LAYOUT.fingerprint_with(&[T::__fingerprint()])
    }
}
impl<T: Datatype> Single for Complex<T> {}

// SAFETY: it has no bytes and one value.
unsafe impl<T: ?Sized + Send + Sync + 'static> Datatype for PhantomData<T> {
    const LAYOUT: &'static Layout = &Layout::structure("PhantomData", 0, &[]);
}
