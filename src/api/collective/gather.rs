//! Gathers to all ranks and to one, of equal and of ragged parts.

use crate::api::{Comm, output_fits};
use crate::exchange::Signature;
use crate::types::{Buffer, BufferMut, Ragged, Result, buffer, error, name};

impl Comm {
    /// All ranks' buffers, one after the other.
    ///
    /// Collective: the element type and the length must match.
    ///
    /// In C: `MPI_Allgather`.
    #[doc(alias = "MPI_Allgather")]
    #[track_caller]
    pub fn all_gather<B: Buffer + ?Sized>(&self, buf: &B) -> Result<Vec<B::Element>> {
        let mut all =
            self.output(name!("all_gather"), buffer::len(buf).saturating_mul(self.size()))?;
        self.all_gather_into(buf, &mut all)?;
        Ok(all)
    }

    /// As [`all_gather`](Self::all_gather), into `out`, which must be `size()` times as long as `buf`.
    ///
    /// Collective: the element type and the length must match.
    ///
    /// In C: `MPI_Allgather`.
    #[doc(alias = "MPI_Allgather")]
    #[track_caller]
    pub fn all_gather_into<B, O>(&self, buf: &B, out: &mut O) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let valid = output_fits(buffer::len(out), buffer::len(buf).saturating_mul(self.size()));
        self.collective(Signature::new(name!("all_gather")).buffer(buf), valid, |call| {
            buffer::read_all(buf, |part| buffer::fill_all(out, |all| call.gather(None, part, all)))
        })
    }

    /// All ranks' buffers, one after the other, on the root. The others get `None`.
    ///
    /// Collective: the root, the element type and the length must match.
    ///
    /// In C: `MPI_Gather`.
    #[doc(alias = "MPI_Gather")]
    #[track_caller]
    pub fn gather<B: Buffer + ?Sized>(
        &self,
        root: usize,
        buf: &B,
    ) -> Result<Option<Vec<B::Element>>> {
        let len = buffer::len(buf).saturating_mul(self.size());
        let mut all = self.output(name!("gather"), if self.rank() == root { len } else { 0 })?;
        self.gather_into(root, buf, Some(&mut all))?;
        Ok((self.rank() == root).then_some(all))
    }

    /// As [`gather`](Self::gather), into the root's `out`, which must be `size()` times as long as
    /// `buf`. The other ranks' `out` is not used, and may be `None`.
    ///
    /// Collective: the root, the element type and the length must match.
    ///
    /// In C: `MPI_Gather`.
    #[doc(alias = "MPI_Gather")]
    #[track_caller]
    pub fn gather_into<B, O>(&self, root: usize, buf: &B, out: Option<&mut O>) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let (out, needed) =
            (out.filter(|_| self.rank() == root), buffer::len(buf).saturating_mul(self.size()));
        let valid =
            self.root_has(root, out.as_deref(), |out| output_fits(buffer::len(out), needed));
        self.collective(Signature::new(name!("gather")).buffer(buf).root(root), valid, |call| {
            buffer::read_all(buf, |part| match out {
                Some(out) => buffer::fill_all(out, |all| call.gather(Some(root), part, all)),
                None => call.gather(Some(root), part, &mut []),
            })
        })
    }

    /// All ranks' buffers, whatever their lengths.
    ///
    /// Collective: the element type must match.
    ///
    /// In C: `MPI_Allgatherv`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// let all = world.all_gather_ragged(&vec![7_u8; world.rank()])?;
    /// assert_eq!(all.part(world.size() - 1).len(), world.size() - 1);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allgatherv")]
    #[track_caller]
    pub fn all_gather_ragged<B: Buffer + ?Sized>(&self, buf: &B) -> Result<Ragged<B::Element>> {
        let mut all = Ragged::new();
        self.all_gather_ragged_into(buf, &mut all)?;
        Ok(all)
    }

    /// As [`all_gather_ragged`](Self::all_gather_ragged), reusing the memory of `out`.
    ///
    /// Collective: the element type must match.
    ///
    /// In C: `MPI_Allgatherv`.
    #[doc(alias = "MPI_Allgatherv")]
    #[track_caller]
    pub fn all_gather_ragged_into<B: Buffer + ?Sized>(
        &self,
        buf: &B,
        out: &mut Ragged<B::Element>,
    ) -> Result<()> {
        let len = buffer::len(buf);
        let signature = Signature::new(name!("all_gather_ragged")).ragged::<B::Element>(len);
        self.collective(signature, Ok(()), |call| {
            buffer::all_values(buf, |part| call.gather_ragged(None, part, out))
        })
    }

    /// All ranks' buffers, whatever their lengths, on the root. The others get `None`.
    ///
    /// Collective: the root and the element type must match.
    ///
    /// In C: `MPI_Gatherv`.
    #[doc(alias = "MPI_Gatherv")]
    #[track_caller]
    pub fn gather_ragged<B: Buffer + ?Sized>(
        &self,
        root: usize,
        buf: &B,
    ) -> Result<Option<Ragged<B::Element>>> {
        let mut all = Ragged::new();
        self.gather_ragged_into(root, buf, &mut all)?;
        Ok((self.rank() == root).then_some(all))
    }

    /// As [`gather_ragged`](Self::gather_ragged), reusing the memory of `out`. On the other ranks
    /// `out` ends up with no parts.
    ///
    /// Collective: the root and the element type must match.
    ///
    /// In C: `MPI_Gatherv`.
    #[doc(alias = "MPI_Gatherv")]
    #[track_caller]
    pub fn gather_ragged_into<B: Buffer + ?Sized>(
        &self,
        root: usize,
        buf: &B,
        out: &mut Ragged<B::Element>,
    ) -> Result<()> {
        let len = buffer::len(buf);
        let signature = Signature::new(name!("gather_ragged")).ragged::<B::Element>(len).root(root);
        self.collective(signature, self.has("root", root), |call| {
            buffer::all_values(buf, |part| call.gather_ragged(Some(root), part, out))
        })
    }

    /// Whether `root` exists and, if it is this rank, has a `whole` that `fits`.
    pub(crate) fn root_has<W>(
        &self,
        root: usize,
        whole: Option<W>,
        fits: impl FnOnce(W) -> Result<()>,
    ) -> Result<()> {
        self.has("root", root)?;
        let missing =
            || error!(Argument, "the root, rank {root}, passed None for the whole buffer");
        if self.rank() == root { fits(whole.ok_or_else(missing)?) } else { Ok(()) }
    }
}
