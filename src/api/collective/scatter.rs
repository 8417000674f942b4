//! Scatters of equal and of ragged parts.

use crate::api::Comm;
use crate::exchange::signature;
use crate::runtime::Call;
use crate::types::{
    Buffer, BufferMut, Datatype, Element, Elements, ElementsMut, Packed, Ragged, Result, require,
};

/// # Scatters
///
/// These give each rank one part of the root's values.
impl Comm {
    /// Cuts the root's buffer into `size()` equal parts, and returns this rank's. The other ranks'
    /// `whole` is not used, and may be `None`.
    ///
    /// Collective: the root and the element type must match.
    ///
    /// In C: `MPI_Scatter`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the root's `whole` is `None`, or its length is no
    /// multiple of `size()`. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let whole = (rank == 0).then(|| Vec::from_iter(0..2 * size));
    /// let part = world.scatter(0, whole.as_ref())?;
    /// assert_eq!(part, [2 * rank, 2 * rank + 1]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Scatter")]
    #[track_caller]
    pub fn scatter<B: Buffer + ?Sized>(
        &self,
        root: usize,
        whole: Option<&B>,
    ) -> Result<Vec<B::Element>> {
        let whole = whole.filter(|_| self.rank() == root).map(B::lend);
        let (len, size) = (whole.as_ref().map_or(0, Elements::len), self.size());
        self.collective(
            signature!("scatter").ragged(Element::of::<B::Element>(), len).root(root),
            |call| {
                let whole = call.on_the_root(whole)?;
                require!(
                    len % size == 0,
                    "{len} elements cannot be cut into {size} equal parts: use scatter_ragged"
                )?;
                let mut part = Vec::new();
                call.scatter_equal(
                    root,
                    &whole.unwrap_or(Elements::of::<B::Element>(&[])),
                    &mut part,
                )?;
                Ok(part)
            },
        )
    }

    /// As [`scatter`](Self::scatter), into `out`. The root's `whole` must be `size()` times as long.
    ///
    /// Collective: the root, the element type and the length of `out` must match.
    ///
    /// In C: `MPI_Scatter`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the root's `whole` is `None` or has another length.
    /// The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let whole = (rank == 0).then(|| Vec::from_iter(0..2 * size));
    /// let mut part = [0; 2];
    /// world.scatter_into(0, whole.as_ref(), &mut part)?;
    /// assert_eq!(part, [2 * rank, 2 * rank + 1]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Scatter")]
    #[track_caller]
    pub fn scatter_into<B, O>(&self, root: usize, whole: Option<&B>, out: &mut O) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let out = out.lend_mut();
        self.collective(signature!("scatter_into").buffer(&out).root(root), |call| {
            scatter_known(call, root, call.on_the_root(whole.map(B::lend))?, out)
        })
    }

    /// Gives each rank its part of the root's `parts`. The other ranks' `parts` is not used, and may be
    /// `None`.
    ///
    /// Collective: the root and the element type must match.
    ///
    /// In C: `MPI_Scatterv`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the root's `parts` is `None`, or does not have
    /// `size()` parts. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Ragged;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let parts = (rank == 0).then(|| Ragged::<usize>::from_iter((0..size).map(|r| vec![r; r + 1])));
    /// let part = world.scatter_ragged(0, parts.as_ref())?;
    /// assert_eq!(part, vec![rank; rank + 1]);
    /// # Ok(()) });
    /// ```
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
    ///
    /// # Errors
    ///
    /// As for [`scatter_ragged`](Self::scatter_ragged).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Ragged;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let parts = (rank == 0).then(|| Ragged::<usize>::from_iter((0..size).map(|r| vec![r; r + 1])));
    /// let mut part = Vec::new();
    /// world.scatter_ragged_into(0, parts.as_ref(), &mut part)?;
    /// assert_eq!(part, vec![rank; rank + 1]);
    /// # Ok(()) });
    /// ```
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
        let whole = own.values.lend();
        self.collective(signature!("scatter_ragged").part(&whole).root(root), |call| {
            call.on_the_root(parts)?;
            call.scatter_ragged(root, &whole, &own.lengths(), out)
        })
    }
}

/// All ranks know the length of a part, which is that of `out`.
fn scatter_known(
    call: &Call<'_>,
    root: usize,
    whole: Option<Elements<'_>>,
    mut out: ElementsMut<'_>,
) -> Result<()> {
    let (part, size) = (out.len(), call.size());
    let mut all = Packed::InPlace(&[]);
    if let Some(whole) = &whole {
        require!(
            whole.len() == part.saturating_mul(size),
            "{} elements are not {size} parts of {part}",
            whole.len()
        )?;
        all = whole.read_all()?;
    }
    out.fill(0..part, |part| call.scatter(root, &all, part))
}
