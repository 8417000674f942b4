//! Gathers in place, where each rank has computed some elements of an array that all hold.

use crate::api::Comm;
use crate::exchange::signature;
use crate::types::{BufferMut, Cyclic, Distribution, Result, Scheme};

/// # Gathers in place
///
/// Every rank holds the whole array, computes some of its elements, and gets the others.
impl Comm {
    /// The indices below `len` that this rank owns: `rank`, `rank + size`, and so on. Not collective.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// assert!(world.interleaved(3 * size).eq([rank, rank + size, rank + 2 * size]));
    /// # Ok(()) });
    /// ```
    pub fn interleaved(&self, len: usize) -> std::iter::StepBy<std::ops::Range<usize>> {
        (self.rank()..len).step_by(self.size())
    }

    /// Fills in the elements that the other ranks own by [`interleaved`](Self::interleaved).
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
    /// let mut squares = [0; 5];
    /// for i in world.interleaved(squares.len()) {
    ///     squares[i] = i * i;
    /// }
    /// world.all_gather_interleaved(&mut squares)?;
    /// assert_eq!(squares, [0, 1, 4, 9, 16]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allgather")]
    #[track_caller]
    pub fn all_gather_interleaved<B: BufferMut + ?Sized>(&self, buf: &mut B) -> Result<()> {
        let distribution = Distribution::interleaved(buf.lend().len(), self.size())?;
        self.all_gather_distributed(&distribution, buf)
    }

    /// Fills in the elements of the whole array `buf` that `distribution` gives to other ranks.
    /// With [`Distribution::block_cyclic`] it is the interleaved gather in longer blocks.
    ///
    /// Collective: the distribution and the element type must match.
    ///
    /// In C: `MPI_Allgatherv`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the distribution is not for `size()` ranks and the
    /// length of `buf`. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Distribution;
    /// # rankwise::run(|world| {
    /// let blocks = Distribution::block(5, world.size())?;
    /// let mut squares = [0; 5];
    /// blocks.indices(world.rank()).for_each(|i| squares[i] = i * i);
    /// world.all_gather_distributed(&blocks, &mut squares)?;
    /// assert_eq!(squares, [0, 1, 4, 9, 16]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allgatherv")]
    #[track_caller]
    pub fn all_gather_distributed<B: BufferMut + ?Sized>(
        &self,
        distribution: &Distribution,
        buf: &mut B,
    ) -> Result<()> {
        let signature = match distribution.0 {
            Scheme::Cyclic(Cyclic { block: 1, .. }) => signature!("all_gather_interleaved"),
            _ => signature!("all_gather_distributed"),
        };
        let mut buf = buf.lend_mut();
        let signature = signature.buffer(&buf).detail(distribution.fingerprint(), distribution);
        self.collective(signature, |call| call.all_gather_distributed(distribution, &mut buf))
    }
}
