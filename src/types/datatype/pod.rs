//! The `Pod` types of other crates as datatypes.

use std::any::type_name;
use std::ops::Add;

use bytemuck::{Pod, TransparentWrapper};

use super::layout::Layout;
use super::{Datatype, Single};
use crate::types::mix;

/// Makes a datatype of any [`Pod`] type, such as a vector of glam or nalgebra, or half's `f16`. It
/// needs the feature `bytemuck`. In a struct of your own, mark the field `#[datatype(pod)]` instead.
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
