//! Gathers in place, where each rank has computed some elements of an array that all hold.

use crate::api::Comm;
use crate::exchange::Signature;
use crate::types::{BufferMut, Cyclic, Distribution, Result, Scheme, buffer, name, require};

impl Comm {
    /// The indices below `len` that this rank owns: `rank`, `rank + size`, and so on. Not collective.
    pub fn interleaved(&self, len: usize) -> std::iter::StepBy<std::ops::Range<usize>> {
        (self.rank()..len).step_by(self.size())
    }

    /// Fills in the elements that the other ranks own by [`interleaved`](Self::interleaved).
    ///
    /// Collective: the element type and the length must match.
    ///
    /// In C: `MPI_Allgather`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| { let probability = |i: usize| i as f64;
    /// let mut v = vec![0.0; 1000];
    /// for i in world.interleaved(v.len()) {
    ///     v[i] = probability(i);
    /// }
    /// world.all_gather_interleaved(&mut v)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allgather")]
    #[track_caller]
    pub fn all_gather_interleaved<B: BufferMut + ?Sized>(&self, buf: &mut B) -> Result<()> {
        let cyclic = Cyclic { len: buffer::len(buf), block: 1, ranks: self.size() };
        self.all_gather_distributed(&Distribution(Scheme::Cyclic(cyclic)), buf)
    }

    /// Fills in the elements of the whole array `buf` that `distribution` gives to other ranks.
    /// With [`Distribution::block_cyclic`] it is the interleaved gather in longer blocks.
    ///
    /// Collective: the distribution and the element type must match.
    ///
    /// In C: `MPI_Allgatherv`.
    #[doc(alias = "MPI_Allgatherv")]
    #[track_caller]
    pub fn all_gather_distributed<B: BufferMut + ?Sized>(
        &self,
        distribution: &Distribution,
        buf: &mut B,
    ) -> Result<()> {
        let (len, size) = (buffer::len(buf), size_of::<B::Element>());
        let name = match distribution.0 {
            Scheme::Cyclic(Cyclic { block: 1, .. }) => name!("all_gather_interleaved"),
            _ => name!("all_gather_distributed"),
        };
        let signature =
            Signature::new(name).buffer(buf).detail(distribution.fingerprint(), distribution);
        let valid = distribution.fits(self.size()).and_then(|()| {
            require!(
                len == distribution.global_len(),
                "the buffer has {len} elements, but the distribution is {distribution}"
            )
        });
        self.collective(signature, valid, |call| {
            buffer::update(buf, 0..len, |all| call.all_gather_distributed(distribution, size, all))
        })
    }
}
