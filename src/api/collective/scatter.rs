//! Scatters of equal and of ragged parts.

use crate::api::Comm;
use crate::exchange::Signature;
use crate::runtime::Call;
use crate::types::{
    Buffer, BufferMut, Datatype, Error, Ragged, Result, buffer, bytes, name, require,
};

impl Comm {
    /// Cuts the root's buffer into `size()` equal parts, and returns this rank's. The other ranks'
    /// `whole` is not used, and may be `None`. A mistake of the root's is an error on all.
    ///
    /// Collective: the root and the element type must match.
    ///
    /// In C: `MPI_Scatter`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// let whole = (world.rank() == 0).then(|| vec![1.5; 10 * world.size()]);
    /// let part = world.scatter(0, whole.as_ref())?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Scatter")]
    #[track_caller]
    pub fn scatter<B: Buffer + ?Sized>(
        &self,
        root: usize,
        whole: Option<&B>,
    ) -> Result<Vec<B::Element>> {
        let (whole, size) = (whole.filter(|_| self.rank() == root), self.size());
        let len = whole.map_or(0, buffer::len);
        let signature = Signature::new(name!("scatter")).ragged::<B::Element>(len).root(root);
        self.collective(signature, self.has("root", root), |call| {
            let divides = |_| {
                require!(
                    len % size == 0,
                    "{len} elements cannot be cut into {size} equal parts: use scatter_ragged"
                )
            };
            self.root_has(root, whole, divides).map_err(Error::unshared)?;
            let mut part = bytes::zeroed(call.broadcast_value(root, len / size)?)?;
            scatter_buffer(call, root, whole, &mut part)?;
            Ok(part)
        })
    }

    /// As [`scatter`](Self::scatter), into `out`. The root's `whole` must be `size()` times as long.
    ///
    /// Collective: the root, the element type and the length of `out` must match.
    ///
    /// In C: `MPI_Scatter`.
    #[doc(alias = "MPI_Scatter")]
    #[track_caller]
    pub fn scatter_into<B, O>(&self, root: usize, whole: Option<&B>, out: &mut O) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let (whole, part, size) =
            (whole.filter(|_| self.rank() == root), buffer::len(out), self.size());
        let valid = self.root_has(root, whole.map(buffer::len), |len| {
            require!(
                len == part.saturating_mul(size),
                "{len} elements are not {size} parts of {part}"
            )
        });
        let signature = Signature::new(name!("scatter_into")).buffer(out).root(root);
        self.collective(signature, valid, |call| scatter_buffer(call, root, whole, out))
    }

    /// Gives each rank its part of the root's `parts`. The other ranks' `parts` is not used, and may
    /// be `None`. A mistake of the root's is an error on all.
    ///
    /// Collective: the root and the element type must match.
    ///
    /// In C: `MPI_Scatterv`.
    #[doc(alias = "MPI_Scatterv")]
    #[track_caller]
    pub fn scatter_ragged<T: Datatype>(
        &self,
        root: usize,
        parts: Option<&Ragged<T>>,
    ) -> Result<Vec<T>> {
        let mut part = Vec::new();
        self.scatter_ragged_into(root, parts, &mut part)?;
        Ok(part)
    }

    /// As [`scatter_ragged`](Self::scatter_ragged), reusing the memory of `out`.
    ///
    /// Collective: the root and the element type must match.
    ///
    /// In C: `MPI_Scatterv`.
    #[doc(alias = "MPI_Scatterv")]
    #[track_caller]
    pub fn scatter_ragged_into<T: Datatype>(
        &self,
        root: usize,
        parts: Option<&Ragged<T>>,
        out: &mut Vec<T>,
    ) -> Result<()> {
        let none = Ragged::new();
        let own = parts.filter(|_| self.rank() == root).unwrap_or(&none);
        let signature = Signature::new(name!("scatter_ragged")).ragged::<T>(own.values.len());
        self.collective(signature.root(root), self.has("root", root), |call| {
            self.root_has(root, parts, |parts| parts.fits(self.size())).map_err(Error::unshared)?;
            own.with_counts(|counts| call.scatter_ragged(root, (&own.values, counts), out))
        })
    }
}

fn scatter_buffer<B, O>(call: &Call<'_>, root: usize, whole: Option<&B>, out: &mut O) -> Result<()>
where
    B: Buffer + ?Sized,
    O: BufferMut + ?Sized,
{
    buffer::fill_all(out, |part| match whole {
        Some(whole) => buffer::read_all(whole, |all| call.scatter(root, all, part)),
        None => call.scatter(root, &[], part),
    })
}
