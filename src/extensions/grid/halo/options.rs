//! What a halo looks like.

use std::fmt;

/// The form of a halo on `N` axes, for `Grid::halo` and [`Grid::halo_fields`](crate::Grid::halo_fields).
///
/// ```
/// # use rankwise::Halo;
/// let five_point = Halo::<2>::new(1);
/// let channel = Halo::with_widths([2, 1]).periodic([false, true]).corners(true);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Halo<const N: usize> {
    pub(super) widths: [usize; N],
    pub(super) periodic: [bool; N],
    pub(super) corners: bool,
}

impl<const N: usize> Halo<N> {
    /// A halo of `width` cells at both ends of every axis, not periodic and without corners.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Halo;
    /// assert_eq!(Halo::new(1), Halo::with_widths([1, 1]));
    /// ```
    pub fn new(width: usize) -> Self {
        Self::with_widths([width; N])
    }

    /// As [`new`](Self::new), with a width for each axis. A width may be 0.
    ///
    /// See [`Halo`] for an example.
    pub fn with_widths(widths: [usize; N]) -> Self {
        Self { widths, periodic: [false; N], corners: false }
    }

    /// Says which axes wrap around. Cells beyond the ends of the others are left as they are, so
    /// they can hold a boundary condition.
    ///
    /// See [`Halo`] for an example.
    pub fn periodic(self, periodic: [bool; N]) -> Self {
        Self { periodic, ..self }
    }

    /// Says whether to fill the cells that lie outside the block along several axes at once: the
    /// corners, and on three axes the edges too.
    ///
    /// See [`Halo`] for an example.
    pub fn corners(self, corners: bool) -> Self {
        Self { corners, ..self }
    }

    /// Axes beyond the grid's have none.
    #[cfg(feature = "npy")]
    pub(crate) fn width(&self, axis: usize) -> usize {
        self.widths.get(axis).copied().unwrap_or(0)
    }
}

impl<const N: usize> fmt::Display for Halo<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { widths, periodic, corners } = self;
        write!(f, "widths {widths:?}, periodic {periodic:?}, corners {corners}")
    }
}
