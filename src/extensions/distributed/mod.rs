//! Gathers, scatters and redistributes arrays of which each rank holds only its own elements.

#[cfg(feature = "ndarray")]
mod axis;
mod overlap;
mod rounds;
mod side;
mod whole;

use crate::api::Comm;
use crate::exchange::Signature;
use crate::types::{Buffer, BufferMut, Distribution, Result, buffer, mix, name, require};
use overlap::Owners;
use rounds::redistribute;

impl Comm {
    /// This rank's elements under `to`, from all ranks' elements under `from`. The result aside,
    /// it needs a few MiB at any length, or room for one element a rank if that is more.
    ///
    /// Collective: the two distributions and the element type must match.
    ///
    /// In C: `MPI_Alltoallv`.
    ///
    /// ```no_run
    /// # use rankwise::Distribution;
    /// # rankwise::run(|world| {
    /// let blocks = Distribution::block(1000, world.size())?;
    /// let in_turn = Distribution::interleaved(1000, world.size())?;
    /// let own: Vec<usize> = blocks.indices(world.rank()).collect();
    /// let moved = world.redistribute(&blocks, &in_turn, &own)?;
    /// assert!(in_turn.indices(world.rank()).eq(moved));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoallv")]
    #[track_caller]
    pub fn redistribute<B: Buffer + ?Sized>(
        &self,
        from: &Distribution,
        to: &Distribution,
        local: &B,
    ) -> Result<Vec<B::Element>> {
        let mut out = self.output(name!("redistribute"), to.local_len(self.rank()))?;
        self.redistribute_into(from, to, local, &mut out).map(|()| out)
    }

    /// As [`redistribute`](Self::redistribute), into `out`, which must have this rank's length
    /// under `to`.
    ///
    /// Collective: the two distributions and the element type must match.
    ///
    /// In C: `MPI_Alltoallv`.
    #[doc(alias = "MPI_Alltoallv")]
    #[track_caller]
    pub fn redistribute_into<B, O>(
        &self,
        from: &Distribution,
        to: &Distribution,
        local: &B,
        out: &mut O,
    ) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let (len, shown) = (buffer::len(local), Change(from, to));
        let signature = Signature::new(name!("redistribute"))
            .ragged::<B::Element>(len)
            .detail(mix(from.fingerprint(), to.fingerprint()), &shown);
        let valid = require!(from.global_len() == to.global_len(), "the lengths differ: {shown}")
            .and_then(|()| self.is_share("buffer", len, from))
            .and_then(|()| self.is_share("output", buffer::len(out), to));
        self.collective(signature, valid, |call| {
            redistribute(call, (Owners::new(from, 1), Some(local)), (Owners::new(to, 1), Some(out)))
        })
    }

    /// The whole array on the root, from each rank's elements under `distribution`. The others get
    /// `None`.
    ///
    /// Collective: the root, the distribution and the element type must match.
    ///
    /// In C: `MPI_Gatherv`.
    #[doc(alias = "MPI_Gatherv")]
    #[track_caller]
    pub fn gather_distributed<B: Buffer + ?Sized>(
        &self,
        root: usize,
        distribution: &Distribution,
        local: &B,
    ) -> Result<Option<Vec<B::Element>>> {
        let len = if self.rank() == root { distribution.global_len() } else { 0 };
        let mut whole = self.output(name!("gather_distributed"), len)?;
        self.gather_distributed_into(root, distribution, local, Some(&mut whole))?;
        Ok((self.rank() == root).then_some(whole))
    }

    /// As [`gather_distributed`](Self::gather_distributed), into the root's `out`. The other ranks'
    /// `out` is not used, and may be `None`.
    ///
    /// Collective: the root, the distribution and the element type must match.
    ///
    /// In C: `MPI_Gatherv`.
    #[doc(alias = "MPI_Gatherv")]
    #[track_caller]
    pub fn gather_distributed_into<B, O>(
        &self,
        root: usize,
        distribution: &Distribution,
        local: &B,
        out: Option<&mut O>,
    ) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let (len, out) = (buffer::len(local), out.filter(|_| self.rank() == root));
        let signature = Signature::new(name!("gather_distributed"))
            .ragged::<B::Element>(len)
            .root(root)
            .detail(distribution.fingerprint(), distribution);
        let whole = self.has_whole(root, out.as_deref(), distribution);
        let valid = self.is_share("buffer", len, distribution).and(whole);
        self.collective(signature, valid, |call| {
            let from = Owners::new(distribution, 1);
            redistribute(call, (from, Some(local)), (on_root(root, distribution), out))
        })
    }

    /// This rank's elements under `distribution`, from the root's `whole`. The other ranks' `whole`
    /// is not used, and may be `None`.
    ///
    /// Collective: the root, the distribution and the element type must match.
    ///
    /// In C: `MPI_Scatterv`.
    #[doc(alias = "MPI_Scatterv")]
    #[track_caller]
    pub fn scatter_distributed<B: Buffer + ?Sized>(
        &self,
        root: usize,
        distribution: &Distribution,
        whole: Option<&B>,
    ) -> Result<Vec<B::Element>> {
        let mut out =
            self.output(name!("scatter_distributed"), distribution.local_len(self.rank()))?;
        self.scatter_distributed_into(root, distribution, whole, &mut out).map(|()| out)
    }

    /// As [`scatter_distributed`](Self::scatter_distributed), into `out`, which must have this
    /// rank's length under `distribution`.
    ///
    /// Collective: the root, the distribution and the element type must match.
    ///
    /// In C: `MPI_Scatterv`.
    #[doc(alias = "MPI_Scatterv")]
    #[track_caller]
    pub fn scatter_distributed_into<B, O>(
        &self,
        root: usize,
        distribution: &Distribution,
        whole: Option<&B>,
        out: &mut O,
    ) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let (len, input) = (buffer::len(out), whole.filter(|_| self.rank() == root));
        let signature = Signature::new(name!("scatter_distributed"))
            .ragged::<B::Element>(len)
            .root(root)
            .detail(distribution.fingerprint(), distribution);
        let whole = self.has_whole(root, input, distribution);
        let valid = whole.and_then(|()| self.is_share("output", len, distribution));
        self.collective(signature, valid, |call| {
            let to = Owners::new(distribution, 1);
            redistribute(call, (on_root(root, distribution), input), (to, Some(out)))
        })
    }

    /// Whether `len` is this rank's length under `distribution`.
    fn is_share(&self, role: &str, len: usize, distribution: &Distribution) -> Result<()> {
        let (rank, needed) = (self.rank(), distribution.local_len(self.rank()));
        distribution.fits(self.size())?;
        require!(
            len == needed,
            "the {role} has {len} elements, but rank {rank} owns {needed} of {distribution}"
        )
    }

    /// Whether `root` exists and, if it is this rank, has a buffer for all of `distribution`.
    fn has_whole(
        &self,
        root: usize,
        whole: Option<&(impl Buffer + ?Sized)>,
        distribution: &Distribution,
    ) -> Result<()> {
        self.root_has(root, whole.map(buffer::len), |len| {
            require!(
                len == distribution.global_len(),
                "the whole buffer has {len} elements, but the distribution is {distribution}"
            )
        })
    }
}

fn on_root(root: usize, distribution: &Distribution) -> Owners {
    Owners::Whole { len: distribution.global_len(), root: Some(root) }
}

struct Change<'a>(&'a Distribution, &'a Distribution);

impl std::fmt::Display for Change<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "from ({}) to ({})", self.0, self.1)
    }
}
