//! Gathers to all ranks and to one, of equal and of ragged parts.

use crate::api::Comm;
use crate::exchange::{Signature, signature};
use crate::types::{Buffer, BufferMut, Elements, Output, Ragged, Result};

/// # Gathers
///
/// These collect the values of all ranks in rank order, on the root or on all.
impl Comm {
    /// All ranks' buffers, one after the other.
    ///
    /// Collective: the element type and the length must match.
    ///
    /// In C: `MPI_Allgather`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let all = world.all_gather(&world.rank())?;
    /// assert_eq!(all, Vec::from_iter(0..world.size()));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allgather")]
    #[track_caller]
    pub fn all_gather<B: Buffer + ?Sized>(&self, buf: &B) -> Result<Vec<B::Element>> {
        let mut all = Vec::new();
        self.gather_equal(signature!("all_gather"), buf.lend(), Some(&mut all)).map(|()| all)
    }

    /// As [`all_gather`](Self::all_gather), into `out`, which must be `size()` times as long as `buf`.
    ///
    /// Collective: the element type and the length must match.
    ///
    /// In C: `MPI_Allgather`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if `out` has another length. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut all = vec![0; world.size()];
    /// world.all_gather_into(&world.rank(), &mut all)?;
    /// assert_eq!(all, Vec::from_iter(0..world.size()));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allgather")]
    #[track_caller]
    pub fn all_gather_into<B, O>(&self, buf: &B, out: &mut O) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        self.gather_equal(signature!("all_gather"), buf.lend(), Some(&mut out.lend_mut()))
    }

    /// All ranks' buffers, one after the other, on the root. The others get `None`.
    ///
    /// Collective: the root, the element type and the length must match.
    ///
    /// In C: `MPI_Gather`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// if let Some(all) = world.gather(0, &world.rank())? {
    ///     assert_eq!(all, Vec::from_iter(0..world.size()));
    /// }
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Gather")]
    #[track_caller]
    pub fn gather<B: Buffer + ?Sized>(
        &self,
        root: usize,
        buf: &B,
    ) -> Result<Option<Vec<B::Element>>> {
        let mut all = Vec::new();
        self.gather_equal(signature!("gather").root(root), buf.lend(), Some(&mut all))?;
        Ok((self.rank() == root).then_some(all))
    }

    /// As [`gather`](Self::gather), into the root's `out`, which must be `size()` times as long as
    /// `buf`. The other ranks' `out` is not used, and may be `None`.
    ///
    /// Collective: the root, the element type and the length must match.
    ///
    /// In C: `MPI_Gather`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the root's `out` is `None` or has another length.
    /// The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let mut all = (rank == 0).then(|| vec![0; size]);
    /// world.gather_into(0, &rank, all.as_mut())?;
    /// assert_eq!(all, (rank == 0).then(|| Vec::from_iter(0..size)));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Gather")]
    #[track_caller]
    pub fn gather_into<B, O>(&self, root: usize, buf: &B, out: Option<&mut O>) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let mut out = out.map(O::lend_mut);
        self.gather_equal(
            signature!("gather").root(root),
            buf.lend(),
            out.as_mut().map(|out| out as _),
        )
    }

    fn gather_equal(
        &self,
        signature: Signature<'_>,
        buf: Elements<'_>,
        out: Option<&mut dyn Output>,
    ) -> Result<()> {
        self.collective(signature.buffer(&buf), |call| {
            let part = buf.read_all()?;
            let len = buf.len().saturating_mul(self.size());
            match call.on_the_root(out)? {
                Some(out) => {
                    out.room(len)?.fill(0..len, |all| call.gather(signature.root, &part, all))
                }
                None => call.gather(signature.root, &part, &mut []),
            }
        })
    }

    /// All ranks' buffers, whatever their lengths.
    ///
    /// Collective: the element type must match.
    ///
    /// In C: `MPI_Allgatherv`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let all = world.all_gather_ragged(&vec![7_u8; world.rank() + 1])?;
    /// assert_eq!(all.counts(), Vec::from_iter(1..=world.size()));
    /// assert_eq!(all.part(0), [7]);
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
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Ragged;
    /// # rankwise::run(|world| {
    /// let mut all = Ragged::new();
    /// world.all_gather_ragged_into(&vec![7_u8; world.rank() + 1], &mut all)?;
    /// assert_eq!(all.counts(), Vec::from_iter(1..=world.size()));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allgatherv")]
    #[track_caller]
    pub fn all_gather_ragged_into<B: Buffer + ?Sized>(
        &self,
        buf: &B,
        out: &mut Ragged<B::Element>,
    ) -> Result<()> {
        let part = buf.lend();
        self.collective(signature!("all_gather_ragged").part(&part), |call| {
            call.gather_ragged(&part, out)
        })
    }

    /// All ranks' buffers, whatever their lengths, on the root. The others get `None`.
    ///
    /// Collective: the root and the element type must match.
    ///
    /// In C: `MPI_Gatherv`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// if let Some(all) = world.gather_ragged(0, &vec![7_u8; world.rank() + 1])? {
    ///     assert_eq!(all.counts(), Vec::from_iter(1..=world.size()));
    /// }
    /// # Ok(()) });
    /// ```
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
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Ragged;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let mut all = Ragged::new();
    /// world.gather_ragged_into(0, &vec![7_u8; rank + 1], &mut all)?;
    /// assert_eq!(all.len(), if rank == 0 { size } else { 0 });
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Gatherv")]
    #[track_caller]
    pub fn gather_ragged_into<B: Buffer + ?Sized>(
        &self,
        root: usize,
        buf: &B,
        out: &mut Ragged<B::Element>,
    ) -> Result<()> {
        let part = buf.lend();
        self.collective(signature!("gather_ragged").part(&part).root(root), |call| {
            call.gather_ragged(&part, out)
        })
    }
}
