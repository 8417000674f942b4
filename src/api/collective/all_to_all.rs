//! Every rank sends a part to every rank.

use crate::api::Comm;
use crate::exchange::signature;
use crate::types::{Buffer, BufferMut, Datatype, Elements, Output, Ragged, Result, require};

/// # All to all
///
/// Every rank sends one part to every rank.
impl Comm {
    /// Cuts `buf` into `size()` equal parts and sends part r to rank r. Returns the parts that all
    /// ranks sent here, one after the other.
    ///
    /// Collective: the element type and the length must match.
    ///
    /// In C: `MPI_Alltoall`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the length of `buf` is no multiple of `size()`. The
    /// others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let received = world.all_to_all(&vec![rank; size])?;
    /// assert_eq!(received, Vec::from_iter(0..size));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoall")]
    #[track_caller]
    pub fn all_to_all<B: Buffer + ?Sized>(&self, buf: &B) -> Result<Vec<B::Element>> {
        let mut out = Vec::new();
        self.all_to_all_equal(buf.lend(), &mut out).map(|()| out)
    }

    /// As [`all_to_all`](Self::all_to_all), into `out`, which must be as long as `buf`.
    ///
    /// Collective: the element type and the length must match.
    ///
    /// In C: `MPI_Alltoall`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the length of `buf` is no multiple of `size()`, or
    /// `out` has another. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let mut received = vec![0; size];
    /// world.all_to_all_into(&vec![rank; size], &mut received)?;
    /// assert_eq!(received, Vec::from_iter(0..size));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoall")]
    #[track_caller]
    pub fn all_to_all_into<B, O>(&self, buf: &B, out: &mut O) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        self.all_to_all_equal(buf.lend(), &mut out.lend_mut())
    }

    #[track_caller]
    fn all_to_all_equal(&self, buf: Elements<'_>, out: &mut dyn Output) -> Result<()> {
        self.collective(signature!("all_to_all").buffer(&buf), |call| {
            let (len, size) = (buf.len(), self.size());
            require!(
                len % size == 0,
                "{len} elements cannot be cut into {size} equal parts: use all_to_all_ragged"
            )?;
            out.room(len)?.fill(0..len, |output| call.all_to_all(&buf.read_all()?, output))
        })
    }

    /// Sends part r to rank r, whatever its length. Returns the parts that all ranks sent here.
    ///
    /// Collective: the element type must match.
    ///
    /// In C: `MPI_Alltoallv`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) unless there are `size()` parts. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Ragged;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let parts: Ragged<usize> = (0..size).map(|dest| vec![rank; dest + 1]).collect();
    /// let received = world.all_to_all_ragged(&parts)?;
    /// assert_eq!(received.counts(), vec![rank + 1; size]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoallv")]
    #[track_caller]
    pub fn all_to_all_ragged<T: Datatype>(&self, parts: &Ragged<T>) -> Result<Ragged<T>> {
        let mut out = Ragged::new();
        self.all_to_all_ragged_into(parts, &mut out)?;
        Ok(out)
    }

    /// As [`all_to_all_ragged`](Self::all_to_all_ragged), reusing the memory of `out`.
    ///
    /// Collective: the element type must match.
    ///
    /// In C: `MPI_Alltoallv`.
    ///
    /// # Errors
    ///
    /// As for [`all_to_all_ragged`](Self::all_to_all_ragged).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Ragged;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let parts: Ragged<usize> = (0..size).map(|dest| vec![rank; dest + 1]).collect();
    /// let mut received = Ragged::new();
    /// world.all_to_all_ragged_into(&parts, &mut received)?;
    /// assert_eq!(received.counts(), vec![rank + 1; size]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoallv")]
    #[track_caller]
    pub fn all_to_all_ragged_into<T: Datatype>(
        &self,
        parts: &Ragged<T>,
        out: &mut Ragged<T>,
    ) -> Result<()> {
        let whole = parts.values.lend();
        self.collective(signature!("all_to_all_ragged").part(&whole), |call| {
            call.all_to_all_ragged(&whole, &parts.lengths(), out)
        })
    }
}
