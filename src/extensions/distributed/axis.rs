//! Scatters and gathers arrays along one axis.
//!
//! The ranks first share the shapes, so all find the same mistakes. With the axis swapped to the
//! front, the rest is a distribution whose items are the slabs across that axis.

use ndarray::{Array, ArrayBase, ArrayRef, Axis, Dimension, RawData};

use super::{Owners, redistribute};
use crate::api::Comm;
use crate::exchange::Signature;
use crate::runtime::Call;
use crate::types::{Datatype, Distribution, Result, bytes, error, name, require};

impl Comm {
    /// This rank's part of the root's array, which is cut along `axis`. Feature `ndarray`.
    ///
    /// `deal` makes the distribution from the axis's length and the number of ranks: pass
    /// [`Distribution::block`], [`Distribution::interleaved`] or a closure. The other ranks' `whole`
    /// is not used and may be `None`, and they need not know the shape. The result has the standard
    /// layout. A mistake of the root's is an error on all.
    ///
    /// Collective: the root, the axis, the distribution and the array's type must match.
    ///
    /// In C: `MPI_Scatterv`.
    ///
    /// ```no_run
    /// use ndarray::{Array2, Axis};
    /// use rankwise::Distribution;
    ///
    /// # rankwise::run(|world| {
    /// let image = (world.rank() == 0).then(|| Array2::<f32>::ones((480, 640)));
    /// let mut rows = world.scatter_axis(0, Axis(0), Distribution::block, image.as_deref())?;
    /// rows *= 0.5;
    /// let darker = world.gather_axis(0, Axis(0), Distribution::block, &rows)?;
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
        let (whole, shown) = (whole.filter(|_| self.rank() == root), format!("axis {}", axis.0));
        let signature = Signature::new(name!("scatter_axis"))
            .ragged::<T>(whole.map_or(0, |whole| whole.len()))
            .detail(axis.0 as u64, &shown)
            .root(root);
        let shape = self.collective(signature, self.has("root", root), |call| {
            let axes =
                call.broadcast_value(root, whole.map_or(usize::MAX, |whole| whole.ndim()))?;
            require!(axes != usize::MAX, "the root, rank {root}, passed None for the whole array")?;
            let mut shape = whole.map_or_else(|| vec![0; axes], |whole| whole.shape().to_vec());
            bytes::overwrite(&mut shape, |shape| call.broadcast(root, shape))?;
            if let Some(own) = D::NDIM.filter(|&own| own != axes) {
                let site = signature.site;
                return Err(
                    error!(Mismatch, "{site}: {own} axes, but the root has {shape:?}").unshared()
                );
            }
            call.barrier().and(has_axis(&shape, axis)).map(|()| shape)
        })?;
        self.collective_on_axis(signature, deal, shape[axis.0], |call, distribution| {
            let mut part = blank::<T, D>(&shape, axis, distribution.local_len(self.rank()))?;
            let from = Owners::Whole { len: shape.iter().product(), root: Some(root) };
            let to = Owners::new(distribution, slab(&shape, axis));
            let whole = whole.map(|whole| in_front(whole.view(), axis));
            let mut output = in_front(part.view_mut(), axis);
            redistribute(call, (from, whole.as_ref()), (to, Some(&mut output)))?;
            Ok(part)
        })
    }

    /// Joins all ranks' arrays along `axis` on the root: the reverse of
    /// [`scatter_axis`](Self::scatter_axis). The others get `None`. Feature `ndarray`.
    ///
    /// The arrays must be as long along `axis` as `deal` makes them, and equal along the other axes.
    /// Otherwise all ranks get the same error.
    ///
    /// Collective: the root, the axis, the distribution and the array's type must match.
    ///
    /// In C: `MPI_Gatherv`.
    #[doc(alias = "MPI_Gatherv")]
    #[track_caller]
    pub fn gather_axis<T: Datatype, D: Dimension>(
        &self,
        root: usize,
        axis: Axis,
        deal: impl FnOnce(usize, usize) -> Result<Distribution>,
        local: &ArrayRef<T, D>,
    ) -> Result<Option<Array<T, D>>> {
        self.join(Signature::new(name!("gather_axis")).root(root), Some(root), axis, deal, local)
    }

    /// As [`gather_axis`](Self::gather_axis), to all ranks. Feature `ndarray`.
    ///
    /// Collective: the axis, the distribution and the array's type must match.
    ///
    /// In C: `MPI_Allgatherv`.
    #[doc(alias = "MPI_Allgatherv")]
    #[track_caller]
    pub fn all_gather_axis<T: Datatype, D: Dimension>(
        &self,
        axis: Axis,
        deal: impl FnOnce(usize, usize) -> Result<Distribution>,
        local: &ArrayRef<T, D>,
    ) -> Result<Array<T, D>> {
        let whole = self.join(Signature::new(name!("all_gather_axis")), None, axis, deal, local)?;
        Ok(whole.expect("every rank gets the whole"))
    }

    fn join<T: Datatype, D: Dimension>(
        &self,
        signature: Signature<'_>,
        root: Option<usize>,
        axis: Axis,
        deal: impl FnOnce(usize, usize) -> Result<Distribution>,
        local: &ArrayRef<T, D>,
    ) -> Result<Option<Array<T, D>>> {
        let shown = format!("axis {}", axis.0);
        let signature = signature.ragged::<T>(local.len()).detail(axis.0 as u64, &shown);
        let valid = root.map_or(Ok(()), |root| self.has("root", root));
        let lengths =
            self.collective(signature, valid, |call| lengths(call, local.shape(), axis))?;
        let len = lengths.iter().fold(0_usize, |sum, &len| sum.saturating_add(len));
        self.collective_on_axis(signature, deal, len, |call, distribution| {
            call.barrier()?;
            let misfit = |&rank: &usize| lengths[rank] != distribution.local_len(rank);
            if let Some(rank) = (0..self.size()).find(misfit) {
                let has = format!("the length {} along {shown}", lengths[rank]);
                let owns = format!("owns {} of {distribution}", distribution.local_len(rank));
                return Err(error!(Argument, "rank {rank} has {has}, but {owns}"));
            }
            let (shape, gets) = (local.shape(), root.is_none_or(|root| root == self.rank()));
            let mut whole = gets.then(|| blank::<T, D>(shape, axis, len)).transpose()?;
            let unit = slab(shape, axis);
            let (from, to) =
                (Owners::new(distribution, unit), Owners::Whole { len: len * unit, root });
            let mut output = whole.as_mut().map(|whole| in_front(whole.view_mut(), axis));
            redistribute(call, (from, Some(&in_front(local.view(), axis))), (to, output.as_mut()))?;
            Ok(whole)
        })
    }

    /// Runs `body` as a collective on the distribution that `deal` makes of `len` slabs.
    fn collective_on_axis<R>(
        &self,
        signature: Signature<'_>,
        deal: impl FnOnce(usize, usize) -> Result<Distribution>,
        len: usize,
        body: impl FnOnce(&Call<'_>, &Distribution) -> Result<R>,
    ) -> Result<R> {
        let made = deal(len, self.size()).and_then(|made| {
            require!(
                made.global_len() == len,
                "the axis has the length {len}, but the distribution is {made}"
            )?;
            made.fits(self.size()).map(|()| made)
        });
        let signature =
            made.as_ref().map_or(signature, |made| signature.detail(made.fingerprint(), made));
        self.collective(signature, made.clone().map(drop), |call| body(call, &made.clone()?))
    }
}

/// All ranks' lengths along `axis`, if their shapes are otherwise equal.
fn lengths(call: &Call<'_>, own: &[usize], axis: Axis) -> Result<Vec<usize>> {
    let gather = |own: &[usize]| {
        let mut all = vec![0_usize; own.len() * call.comm.raw.size];
        bytes::overwrite(&mut all, |all| call.gather(None, bytes::of(own), all)).map(|()| all)
    };
    let axes = gather(&[own.len()])?;
    if let Some(rank) = axes.iter().position(|&count| count != axes[0]) {
        let (site, first, other) = (call.signature.site, axes[0], axes[rank]);
        return Err(error!(
            Mismatch,
            "{site}: rank 0 has {first} axes, but rank {rank} has {other}"
        ));
    }
    let shapes = gather(own)?;
    let first = &shapes[..own.len()];
    has_axis(first, axis)?;
    let length = |(rank, shape): (usize, &[usize])| {
        let fits = (0..shape.len()).all(|at| at == axis.0 || shape[at] == first[at]);
        fits.then_some(shape[axis.0]).ok_or_else(|| {
            let (site, axis) = (call.signature.site, axis.0);
            error!(Mismatch, "{site}: the shapes {first:?} on rank 0 and {shape:?} on rank {rank} cannot be joined along axis {axis}")
        })
    };
    shapes.chunks(own.len()).enumerate().map(length).collect()
}

fn has_axis(shape: &[usize], Axis(axis): Axis) -> Result<()> {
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
