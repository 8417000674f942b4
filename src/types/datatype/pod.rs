//! The `Pod` types of other crates as datatypes.

use std::any::type_name;
use std::marker::PhantomData;
use std::ops::Add;

use bytemuck::{Pod, TransparentWrapper};

use super::layout::{Field, Layout};
use super::{Datatype, Single};
use crate::types::mix;

/// Makes a datatype of any [`Pod`] type, such as a vector of glam or nalgebra, or half's `f16`. It
/// needs the feature `bytemuck`. In a struct of your own, mark the field `#[datatype(pod)]` instead.
/// In a file it is plain bytes; [`AsNumbers`] makes it numbers.
///
/// ```
/// use glam::DVec3;
/// use rankwise::{AsPod, op::Plus};
///
/// # rankwise::run(|world| {
/// let mut forces = vec![DVec3::X; 100];
/// world.all_reduce(AsPod::slice_mut(&mut forces), Plus)?;
/// let AsPod(total) = world.all_reduce_value(AsPod(DVec3::Y), Plus)?;
/// assert_eq!((forces[0].x, total.y), (world.size() as f64, world.size() as f64));
/// # Ok(()) });
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct AsPod<T>(pub T);

// SAFETY: it is `repr(transparent)`, and has no other field and no invariant.
unsafe impl<T> TransparentWrapper<T> for AsPod<T> {}

impl<T: Pod> AsPod<T> {
    /// `values` as a buffer, with no copy.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::AsPod;
    /// # rankwise::run(|world| {
    /// let all = world.all_gather(AsPod::slice(&[glam::DVec3::X]))?;
    /// assert_eq!(all, vec![AsPod(glam::DVec3::X); world.size()]);
    /// # Ok(()) });
    /// ```
    pub fn slice(values: &[T]) -> &[Self] {
        Self::wrap_slice(values)
    }

    /// `values` as a buffer that a call can write, with no copy.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::AsPod;
    /// # rankwise::run(|world| {
    /// let mut axes = [glam::DVec3::splat(world.rank() as f64); 2];
    /// world.broadcast(0, AsPod::slice_mut(&mut axes))?;
    /// assert_eq!(axes, [glam::DVec3::ZERO; 2]);
    /// # Ok(()) });
    /// ```
    pub fn slice_mut(values: &mut [T]) -> &mut [Self] {
        Self::wrap_slice_mut(values)
    }
}

impl<T: Add<Output = T>> Add for AsPod<T> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

// SAFETY: any bytes are a value of a `Pod` type, which holds no pointer.
unsafe impl<T: Pod + Send + Sync> Datatype for AsPod<T> {
    const LAYOUT: &'static Layout = &Layout::opaque(size_of::<T>());

    /// Covers the type's name without its modules, which differ between binaries.
    #[inline]
    fn __fingerprint() -> u64 {
        let (mut done, mut word) = (Self::LAYOUT.fingerprint, 0_u64);
        for byte in type_name::<T>().bytes() {
            (done, word) = match byte {
                b':' => (done, 0),
                b'<' | b'>' | b',' | b';' | b'[' => (mix(done, word), 0),
                _ => (done, word.wrapping_mul(131).wrapping_add(byte.into())),
            };
        }
        mix(done, word)
    }
}

impl<T: Pod + Send + Sync> Single for AsPod<T> {}

/// A [`Pod`] type `T` that consists of the numbers `N`, which is how files then store it. It needs the
/// feature `bytemuck`. In a struct of your own, mark the field `#[datatype(numbers = N)]` instead.
///
/// The two types must have the same size. Files that have `T` as plain bytes can still be read.
///
/// ```
/// use glam::DVec3;
///
/// #[derive(Clone, Copy, rankwise::Datatype)]
/// #[repr(C)]
/// struct Atom { #[datatype(numbers = [f64; 3])] position: DVec3, id: u64 }
///
/// type Vector = rankwise::AsNumbers<DVec3, [f64; 3]>;
/// # rankwise::run(|world| {
/// let all = world.all_gather(Vector::slice(&[DVec3::X]))?;
/// assert_eq!(all[0].0, DVec3::X);
/// # Ok(()) });
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(transparent)]
pub struct AsNumbers<T, N>(pub T, PhantomData<N>);

// SAFETY: it is `repr(transparent)`, its other field has no bytes, and it has no invariant.
unsafe impl<T, N> TransparentWrapper<T> for AsNumbers<T, N> {}

impl<T: Pod, N> AsNumbers<T, N> {
    /// `values` as a buffer, with no copy.
    ///
    /// See [`AsNumbers`] for an example.
    pub fn slice(values: &[T]) -> &[Self] {
        Self::wrap_slice(values)
    }

    /// `values` as a buffer that a call can write, with no copy.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut axes = [glam::Vec2::splat(world.rank() as f32); 2];
    /// world.broadcast(0, rankwise::AsNumbers::<_, [f32; 2]>::slice_mut(&mut axes))?;
    /// assert_eq!(axes, [glam::Vec2::ZERO; 2]);
    /// # Ok(()) });
    /// ```
    pub fn slice_mut(values: &mut [T]) -> &mut [Self] {
        Self::wrap_slice_mut(values)
    }
}

// SAFETY: any bytes are a value of a `Pod` type, which holds no pointer. `N` is `Pod` too and has the same
// size, so its layout calls no byte padding.
unsafe impl<T: Pod + Send + Sync, N: Pod + Datatype> Datatype for AsNumbers<T, N> {
    const LAYOUT: &'static Layout = &{
        assert!(size_of::<T>() == size_of::<N>(), "the type does not have the size of its numbers");
        let numbers = const { &[Field::new(Layout::NUMBERS, 0, N::LAYOUT)] };
        Layout::structure("Pod", size_of::<T>(), numbers)
    };

    #[inline]
    fn __fingerprint() -> u64 {
        Self::LAYOUT.fingerprint_with(&[AsPod::<T>::__fingerprint()])
    }
}

impl<T: Pod + Send + Sync, N: Pod + Datatype> Single for AsNumbers<T, N> {}
