//! Scatters and gathers arrays along one axis.
//!
//! The ranks first share the shapes, so all find the same mistakes. With the axis swapped to the
//! front, the rest is a distribution whose items are the slabs across that axis.

use ndarray::{Array, ArrayBase, ArrayRef, Axis, Dimension, RawData};

use super::{Owners, redistribute};
use crate::extend::{Call, Element, Signature, bytes, error, require, signature};
use crate::{Buffer, BufferMut, Comm, Datatype, Distribution, Result, op};

/// # Along an axis
///
/// With the feature `ndarray`, these cut and join arrays along one axis.
impl Comm {
    /// This rank's part of the root's array, which is cut along `axis`. Feature `ndarray`.
    ///
    /// `deal` makes the distribution from the axis's length and the number of ranks: pass
    /// [`Distribution::block`], [`Distribution::interleaved`] or a closure. The other ranks' `whole` is
    /// not used and may be `None`, and they need not know the shape. The result has the standard
    /// layout.
    ///
    /// Collective: the root, the axis, the distribution and the array's type must match.
    ///
    /// In C: `MPI_Scatterv`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the root's `whole` is `None` or has no such axis, or
    /// the distribution is not for its length and `size()` ranks. An error of `deal` reaches all ranks.
    /// The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use ndarray::{Array2, Axis};
    /// # use rankwise::Distribution;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let image = (rank == 0).then(|| Array2::<f32>::ones((2 * size, 640)));
    /// let rows = world.scatter_axis(0, Axis(0), Distribution::block, image.as_deref())?;
    /// assert_eq!(rows.dim(), (2, 640));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Scatterv")]
    #[track_caller]
    pub fn scatter_axis<T: Datatype, D: Dimension>(
        &self,
        root: usize,
        axis: Axis,
        deal: impl FnOnce(usize, usize) -> Result<Distribution>,
        whole: Option<&ArrayRef<T, D>>,
    ) -> Result<Array<T, D>> {
        let whole = whole.filter(|_| self.rank() == root);
        let element = Element::of::<T>();
        let signature = signature!("scatter_axis")
            .ragged(element, whole.map_or(0, |whole| whole.len()))
            .root(root);
        let shape = self.collective(signature, |call| {
            let mut shape =
                call.on_the_root(whole)?.map_or(Vec::new(), |whole| whole.shape().to_vec());
            call.broadcast_ragged(root, &mut shape)?;
            call.same_on_all(format_args!(
                "{} axes for the shape {shape:?}, cut along axis {}",
                D::NDIM.unwrap_or(shape.len()),
                axis.0
            ))?;
            check_axis(&shape, axis)?;
            call.barrier().map(|()| shape)
        })?;
        let distribution = deal(shape[axis.0], self.size());
        self.collective_on_axis(signature, distribution, shape[axis.0], |call, distribution| {
            let mut part = blank::<T, D>(&shape, axis, distribution.local_len(self.rank()))?;
            let from = Owners::Whole { len: shape.iter().product(), root: Some(root) };
            let to = Owners::new(distribution, slab(&shape, axis));
            let whole = whole.map(|whole| in_front(whole.view(), axis));
            let mut output = in_front(part.view_mut(), axis);
            redistribute(
                call,
                element,
                (from, whole.as_ref().map(Buffer::lend)),
                (to, Some(output.lend_mut())),
            )?;
            Ok(part)
        })
    }

    /// Joins all ranks' arrays along `axis` on the root: the reverse of
    /// [`scatter_axis`](Self::scatter_axis). The others get `None`. Feature `ndarray`.
    ///
    /// The arrays must be as long along `axis` as `deal` makes them, and equal along the other axes.
    ///
    /// Collective: the root, the axis, the distribution and the array's type must match.
    ///
    /// In C: `MPI_Gatherv`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if there is no such axis, or an array's length along it
    /// is not what `deal` makes it. [`Mismatch`](crate::ErrorKind::Mismatch) if the arrays differ along
    /// another axis. An error of `deal` reaches all ranks. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use ndarray::{Array2, Axis};
    /// # use rankwise::Distribution;
    /// # rankwise::run(|world| {
    /// let rows = Array2::<f32>::ones((2, 640));
    /// if let Some(image) = world.gather_axis(0, Axis(0), Distribution::block, &rows)? {
    ///     assert_eq!(image.dim(), (2 * world.size(), 640));
    /// }
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Gatherv")]
    #[track_caller]
    pub fn gather_axis<T: Datatype, D: Dimension>(
        &self,
        root: usize,
        axis: Axis,
        deal: impl FnOnce(usize, usize) -> Result<Distribution>,
        local: &ArrayRef<T, D>,
    ) -> Result<Option<Array<T, D>>> {
        self.join(signature!("gather_axis").root(root), axis, deal, local)
    }

    /// As [`gather_axis`](Self::gather_axis), to all ranks. Feature `ndarray`.
    ///
    /// Collective: the axis, the distribution and the array's type must match.
    ///
    /// In C: `MPI_Allgatherv`.
    ///
    /// # Errors
    ///
    /// As for [`gather_axis`](Self::gather_axis).
    ///
    /// # Examples
    ///
    /// ```
    /// # use ndarray::{Array2, Axis};
    /// # use rankwise::Distribution;
    /// # rankwise::run(|world| {
    /// let rows = Array2::<f32>::ones((2, 640));
    /// let image = world.all_gather_axis(Axis(0), Distribution::block, &rows)?;
    /// assert_eq!(image.dim(), (2 * world.size(), 640));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allgatherv")]
    #[track_caller]
    pub fn all_gather_axis<T: Datatype, D: Dimension>(
        &self,
        axis: Axis,
        deal: impl FnOnce(usize, usize) -> Result<Distribution>,
        local: &ArrayRef<T, D>,
    ) -> Result<Array<T, D>> {
        Ok(self
            .join(signature!("all_gather_axis"), axis, deal, local)?
            .expect("every rank gets the whole"))
    }

    fn join<T: Datatype, D: Dimension>(
        &self,
        signature: Signature<'_>,
        axis: Axis,
        deal: impl FnOnce(usize, usize) -> Result<Distribution>,
        local: &ArrayRef<T, D>,
    ) -> Result<Option<Array<T, D>>> {
        let signature = signature.part(&local.lend());
        let shape = local.shape();
        let len = self.collective(signature, |call| {
            let lengths = shape
                .iter()
                .enumerate()
                .map(|(at, len)| if at == axis.0 { "_".into() } else { len.to_string() });
            call.same_on_all(format_args!(
                "the shape [{}] to join along axis {}",
                Vec::from_iter(lengths).join(", "),
                axis.0
            ))?;
            check_axis(shape, axis)?;
            call.all_reduce_few(shape[axis.0], op::from_fn(usize::saturating_add))
        })?;
        self.collective_on_axis(signature, deal(len, self.size()), len, |call, distribution| {
            let (has, owns) = (shape[axis.0], distribution.local_len(self.rank()));
            require!(
                has == owns,
                "rank {} has the length {has} along axis {}, but owns {owns} of {distribution}",
                self.rank(),
                axis.0
            )?;
            let mut whole =
                call.gets_the_result().then(|| blank::<T, D>(shape, axis, len)).transpose()?;
            let from = Owners::new(distribution, slab(shape, axis));
            let to =
                Owners::Whole { len: len.saturating_mul(slab(shape, axis)), root: signature.root };
            let input = in_front(local.view(), axis);
            let mut output = whole.as_mut().map(|whole| in_front(whole.view_mut(), axis));
            redistribute(
                call,
                Element::of::<T>(),
                (from, Some(input.lend())),
                (to, output.as_mut().map(BufferMut::lend_mut)),
            )?;
            Ok(whole)
        })
    }

    /// Runs `body` as a collective on the distribution that the user has `made` of `len` slabs.
    fn collective_on_axis<R>(
        &self,
        signature: Signature<'_>,
        made: Result<Distribution>,
        len: usize,
        body: impl FnOnce(&Call<'_>, &Distribution) -> Result<R>,
    ) -> Result<R> {
        let signature =
            made.as_ref().map_or(signature, |made| signature.detail(made.fingerprint(), made));
        self.collective(signature, |call| {
            let made = made.clone()?;
            require!(
                made.global_len() == len,
                "the axis has the length {len}, but the distribution is {made}"
            )?;
            made.fits(self.size())?;
            body(call, &made)
        })
    }
}

fn check_axis(shape: &[usize], Axis(axis): Axis) -> Result<()> {
    require!(axis < shape.len(), "axis {axis} is out of range for the shape {shape:?}")
}

/// The number of elements at one index along `axis`.
fn slab(shape: &[usize], Axis(axis): Axis) -> usize {
    shape[..axis].iter().chain(&shape[axis + 1..]).product()
}

fn in_front<S: RawData, D: Dimension>(mut view: ArrayBase<S, D>, axis: Axis) -> ArrayBase<S, D> {
    view.swap_axes(0, axis.0);
    view
}

/// An array of `shape`, but with the length `len` along `axis`.
fn blank<T: Datatype, D: Dimension>(
    shape: &[usize],
    axis: Axis,
    len: usize,
) -> Result<Array<T, D>> {
    let mut dim = D::zeros(shape.len());
    (0..shape.len()).for_each(|at| dim[at] = if at == axis.0 { len } else { shape[at] });
    let values = bytes::zeroed(len.saturating_mul(slab(shape, axis)))?;
    Array::from_shape_vec(dim.clone(), values)
        .map_err(|_| error!(Argument, "the shape {dim:?} is too large"))
}
