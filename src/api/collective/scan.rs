//! Reductions that give each rank another result: scans and reduce-scatter.

use crate::api::Comm;
use crate::exchange::{Signature, signature};
use crate::op::{Kernel, Op, Typed};
use crate::sys::ReduceKind;
use crate::types::{Buffer, BufferMut, Datatype, ElementsMut, Result};

/// # Scans and reduce-scatter
///
/// These are reductions that give each rank another result.
impl Comm {
    /// Gives rank r the reduction of the buffers of ranks 0 to r, in place.
    ///
    /// Collective: the element type, the length and the op must match.
    ///
    /// In C: `MPI_Scan`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let rank = world.rank();
    /// let mut totals = [1, 10];
    /// world.scan(&mut totals, Sum)?;
    /// assert_eq!(totals, [rank + 1, 10 * (rank + 1)]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Scan")]
    #[track_caller]
    pub fn scan<B: BufferMut + ?Sized>(&self, buf: &mut B, op: impl Op<B::Element>) -> Result<()> {
        self.prefix(signature!("scan").op(&op), buf.lend_mut(), &Typed::new(op), ReduceKind::Prefix)
    }

    /// Gives rank r the reduction of the buffers of ranks 0 to r − 1, in place. Rank 0's buffer
    /// stays as it is. As in MPI, the op may also be applied to the last rank's values.
    ///
    /// Collective: the element type, the length and the op must match.
    ///
    /// In C: `MPI_Exscan`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let rank = world.rank();
    /// let mut before = [1, 10];
    /// world.exclusive_scan(&mut before, Sum)?;
    /// assert_eq!(before, if rank == 0 { [1, 10] } else { [rank, 10 * rank] });
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Exscan")]
    #[track_caller]
    pub fn exclusive_scan<B: BufferMut + ?Sized>(
        &self,
        buf: &mut B,
        op: impl Op<B::Element>,
    ) -> Result<()> {
        self.prefix(
            signature!("exclusive_scan").op(&op),
            buf.lend_mut(),
            &Typed::new(op),
            ReduceKind::Before,
        )
    }

    /// [`scan`](Self::scan) of one value.
    ///
    /// Collective: the type and the op must match.
    ///
    /// In C: `MPI_Scan`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let so_far = world.scan_value(3_usize, Sum)?;
    /// assert_eq!(3 * (world.rank() + 1), so_far);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Scan")]
    #[track_caller]
    pub fn scan_value<T: Datatype>(&self, value: T, op: impl Op<T>) -> Result<T> {
        let mut values = [value];
        self.scan(&mut values, op)?;
        Ok(values[0])
    }

    /// [`exclusive_scan`](Self::exclusive_scan) of one value. Rank 0 gets `None`.
    ///
    /// Collective: the type and the op must match.
    ///
    /// In C: `MPI_Exscan`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let particles = [0.5; 3];
    /// let first_id = world.exclusive_scan_value(particles.len(), Sum)?.unwrap_or(0);
    /// assert_eq!(first_id, 3 * world.rank());
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Exscan")]
    #[track_caller]
    pub fn exclusive_scan_value<T: Datatype>(&self, value: T, op: impl Op<T>) -> Result<Option<T>> {
        let mut values = [value];
        self.exclusive_scan(&mut values, op)?;
        Ok((self.rank() > 0).then_some(values[0]))
    }

    fn prefix(
        &self,
        signature: Signature<'_>,
        mut buf: ElementsMut<'_>,
        kernel: &dyn Kernel,
        kind: ReduceKind,
    ) -> Result<()> {
        self.collective(signature.buffer(&buf), |call| call.scan(&mut buf, kernel, kind))
    }

    /// Reduces all ranks' buffers, and returns this rank's block of the result, as
    /// [`Distribution::block`](crate::Distribution::block) cuts it. Any length will do.
    ///
    /// Collective: the element type, the length and the op must match.
    ///
    /// In C: `MPI_Reduce_scatter`, `MPI_Reduce_scatter_block`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let size = world.size();
    /// let block = world.reduce_scatter(&vec![1_usize; 2 * size], Sum)?;
    /// assert_eq!(block, [size, size]);
    /// # Ok(()) });
    /// ```
    #[doc(alias("MPI_Reduce_scatter", "MPI_Reduce_scatter_block"))]
    #[track_caller]
    pub fn reduce_scatter<B: Buffer + ?Sized>(
        &self,
        buf: &B,
        op: impl Op<B::Element>,
    ) -> Result<Vec<B::Element>> {
        let (buf, mut out) = (buf.lend(), Vec::new());
        let signature = signature!("reduce_scatter").buffer(&buf).op(&op);
        self.collective(signature, |call| call.reduce_scatter(&buf, &mut out, &Typed::new(op)))?;
        Ok(out)
    }

    /// As [`reduce_scatter`](Self::reduce_scatter), into `out`, which must be as long as the block.
    ///
    /// Collective: the element type, the length of `buf` and the op must match.
    ///
    /// In C: `MPI_Reduce_scatter`, `MPI_Reduce_scatter_block`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if `out` has another length. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let size = world.size();
    /// let mut block = [0; 2];
    /// world.reduce_scatter_into(&vec![1_usize; 2 * size], &mut block, Sum)?;
    /// assert_eq!(block, [size, size]);
    /// # Ok(()) });
    /// ```
    #[doc(alias("MPI_Reduce_scatter", "MPI_Reduce_scatter_block"))]
    #[track_caller]
    pub fn reduce_scatter_into<B, O>(
        &self,
        buf: &B,
        out: &mut O,
        op: impl Op<B::Element>,
    ) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let buf = buf.lend();
        let signature = signature!("reduce_scatter").buffer(&buf).op(&op);
        self.collective(signature, |call| {
            call.reduce_scatter(&buf, &mut out.lend_mut(), &Typed::new(op))
        })
    }
}
