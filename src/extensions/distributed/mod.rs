//! Gathers, scatters and redistributes arrays of which each rank holds only its own elements.

#[cfg(feature = "ndarray")]
mod axis;
mod joined;
mod overlap;
mod rounds;
mod side;

use crate::extend::{Element, Elements, Output, mix, require, signature};
use crate::{Buffer, BufferMut, Comm, Distribution, Result};
use overlap::Owners;
use rounds::redistribute;

/// # Distributions
///
/// These move an array of which each rank holds only its own elements, as a [`Distribution`] says.
impl Comm {
    /// This rank's elements under `to`, from all ranks' elements under `from`. The result aside,
    /// it needs a few MiB at any length, or room for one element a rank if that is more.
    ///
    /// Collective: the two distributions and the element type must match.
    ///
    /// In C: `MPI_Alltoallv`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if a distribution is not for `size()` ranks, their
    /// lengths differ, or `local` does not have this rank's length under `from`. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Distribution;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let blocks = Distribution::block(100, size)?;
    /// let in_turn = Distribution::interleaved(100, size)?;
    /// let own = Vec::from_iter(blocks.indices(rank));
    /// let moved = world.redistribute(&blocks, &in_turn, &own)?;
    /// assert!(in_turn.indices(rank).eq(moved));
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
        let mut out = Vec::new();
        self.redistribute_to(from, to, local.lend(), &mut out).map(|()| out)
    }

    /// As [`redistribute`](Self::redistribute), into `out`, which must have this rank's length
    /// under `to`.
    ///
    /// Collective: the two distributions and the element type must match.
    ///
    /// In C: `MPI_Alltoallv`.
    ///
    /// # Errors
    ///
    /// As for [`redistribute`](Self::redistribute), and [`Argument`](crate::ErrorKind::Argument) if
    /// `out` has another length.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Distribution;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let blocks = Distribution::block(100, size)?;
    /// let in_turn = Distribution::interleaved(100, size)?;
    /// let own = Vec::from_iter(blocks.indices(rank));
    /// let mut moved = vec![0; in_turn.local_len(rank)];
    /// world.redistribute_into(&blocks, &in_turn, &own, &mut moved)?;
    /// assert!(in_turn.indices(rank).eq(moved));
    /// # Ok(()) });
    /// ```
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
        self.redistribute_to(from, to, local.lend(), &mut out.lend_mut())
    }

    /// The whole array on the root, from each rank's elements under `distribution`. The others get
    /// `None`.
    ///
    /// Collective: the root, the distribution and the element type must match.
    ///
    /// In C: `MPI_Gatherv`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the distribution is not for `size()` ranks, or
    /// `local` does not have this rank's length under it. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Distribution;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let in_turn = Distribution::interleaved(100, size)?;
    /// let own = Vec::from_iter(in_turn.indices(rank));
    /// let whole = world.gather_distributed(0, &in_turn, &own)?;
    /// assert_eq!(whole, (rank == 0).then(|| Vec::from_iter(0..100)));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Gatherv")]
    #[track_caller]
    pub fn gather_distributed<B: Buffer + ?Sized>(
        &self,
        root: usize,
        distribution: &Distribution,
        local: &B,
    ) -> Result<Option<Vec<B::Element>>> {
        let mut whole = Vec::new();
        self.gather_shares(root, distribution, local.lend(), Some(&mut whole))?;
        Ok((self.rank() == root).then_some(whole))
    }

    /// As [`gather_distributed`](Self::gather_distributed), into the root's `out`. The other ranks'
    /// `out` is not used, and may be `None`.
    ///
    /// Collective: the root, the distribution and the element type must match.
    ///
    /// In C: `MPI_Gatherv`.
    ///
    /// # Errors
    ///
    /// As for [`gather_distributed`](Self::gather_distributed), and
    /// [`Argument`](crate::ErrorKind::Argument) if the root's `out` is `None` or not as long as the
    /// whole array.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Distribution;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let in_turn = Distribution::interleaved(100, size)?;
    /// let own = Vec::from_iter(in_turn.indices(rank));
    /// let mut whole = (rank == 0).then(|| vec![0; 100]);
    /// world.gather_distributed_into(0, &in_turn, &own, whole.as_mut())?;
    /// assert_eq!(whole, (rank == 0).then(|| Vec::from_iter(0..100)));
    /// # Ok(()) });
    /// ```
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
        self.gather_shares(
            root,
            distribution,
            local.lend(),
            out.map(O::lend_mut).as_mut().map(|out| out as _),
        )
    }

    /// This rank's elements under `distribution`, from the root's `whole`. The other ranks' `whole`
    /// is not used, and may be `None`.
    ///
    /// Collective: the root, the distribution and the element type must match.
    ///
    /// In C: `MPI_Scatterv`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the distribution is not for `size()` ranks, or the
    /// root's `whole` is `None` or does not have its length. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Distribution;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let in_turn = Distribution::interleaved(100, size)?;
    /// let whole = (rank == 0).then(|| Vec::from_iter(0..100_usize));
    /// let own = world.scatter_distributed(0, &in_turn, whole.as_ref())?;
    /// assert!(in_turn.indices(rank).eq(own));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Scatterv")]
    #[track_caller]
    pub fn scatter_distributed<B: Buffer + ?Sized>(
        &self,
        root: usize,
        distribution: &Distribution,
        whole: Option<&B>,
    ) -> Result<Vec<B::Element>> {
        let mut out = Vec::new();
        self.scatter_shares(
            root,
            distribution,
            Element::of::<B::Element>(),
            whole.map(B::lend),
            &mut out,
        )
        .map(|()| out)
    }

    /// As [`scatter_distributed`](Self::scatter_distributed), into `out`, which must have this
    /// rank's length under `distribution`.
    ///
    /// Collective: the root, the distribution and the element type must match.
    ///
    /// In C: `MPI_Scatterv`.
    ///
    /// # Errors
    ///
    /// As for [`scatter_distributed`](Self::scatter_distributed), and
    /// [`Argument`](crate::ErrorKind::Argument) if `out` has another length.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Distribution;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let in_turn = Distribution::interleaved(100, size)?;
    /// let whole = (rank == 0).then(|| Vec::from_iter(0..100_usize));
    /// let mut own = vec![0; in_turn.local_len(rank)];
    /// world.scatter_distributed_into(0, &in_turn, whole.as_ref(), &mut own)?;
    /// assert!(in_turn.indices(rank).eq(own));
    /// # Ok(()) });
    /// ```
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
        self.scatter_shares(
            root,
            distribution,
            Element::of::<B::Element>(),
            whole.map(B::lend),
            &mut out.lend_mut(),
        )
    }

    #[track_caller]
    fn redistribute_to(
        &self,
        from: &Distribution,
        to: &Distribution,
        local: Elements<'_>,
        out: &mut dyn Output,
    ) -> Result<()> {
        let shown = Redistribution { from, to };
        let signature = signature!("redistribute")
            .part(&local)
            .detail(mix(from.fingerprint(), to.fingerprint()), &shown);
        self.collective(signature, |call| {
            require!(from.global_len() == to.global_len(), "the lengths differ: {shown}")?;
            self.check_share(&local, from)?;
            to.fits(self.size())?;
            let out = out.room(to.local_len(self.rank()))?;
            redistribute(
                call,
                local.element(),
                (Owners::new(from, 1), Some(local)),
                (Owners::new(to, 1), Some(out)),
            )
        })
    }

    #[track_caller]
    fn gather_shares(
        &self,
        root: usize,
        distribution: &Distribution,
        local: Elements<'_>,
        out: Option<&mut dyn Output>,
    ) -> Result<()> {
        let signature = signature!("gather_distributed").part(&local).root(root);
        self.collective(signature.detail(distribution.fingerprint(), distribution), |call| {
            self.check_share(&local, distribution)?;
            let len = distribution.global_len();
            let out = call.on_the_root(out)?.map(|out| out.room(len)).transpose()?;
            let to = Owners::Whole { len, root: Some(root) };
            redistribute(
                call,
                local.element(),
                (Owners::new(distribution, 1), Some(local)),
                (to, out),
            )
        })
    }

    #[track_caller]
    fn scatter_shares(
        &self,
        root: usize,
        distribution: &Distribution,
        element: Element,
        whole: Option<Elements<'_>>,
        out: &mut dyn Output,
    ) -> Result<()> {
        let own = distribution.local_len(self.rank());
        let signature = signature!("scatter_distributed").ragged(element, own).root(root);
        self.collective(signature.detail(distribution.fingerprint(), distribution), |call| {
            distribution.fits(self.size())?;
            let whole = call.on_the_root(whole)?;
            let len = whole.as_ref().map_or(distribution.global_len(), Elements::len);
            require!(
                len == distribution.global_len(),
                "the whole buffer has {len} elements, but the distribution is {distribution}"
            )?;
            let from = Owners::Whole { len, root: Some(root) };
            redistribute(
                call,
                element,
                (from, whole),
                (Owners::new(distribution, 1), Some(out.room(own)?)),
            )
        })
    }

    /// Whether `local` has this rank's length under `distribution`.
    fn check_share(&self, local: &Elements<'_>, distribution: &Distribution) -> Result<()> {
        distribution.fits(self.size())?;
        let (len, needed) = (local.len(), distribution.local_len(self.rank()));
        require!(
            len == needed,
            "the buffer has {len} elements, but rank {} owns {needed} of {distribution}",
            self.rank()
        )
    }
}

/// The arguments of `redistribute`, which become text only for an error.
struct Redistribution<'a> {
    from: &'a Distribution,
    to: &'a Distribution,
}

impl std::fmt::Display for Redistribution<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "from ({}) to ({})", self.from, self.to)
    }
}
