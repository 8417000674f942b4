//! Reductions to all ranks and to one.

use crate::api::Comm;
use crate::exchange::signature;
use crate::op::{BitAnd, BitOr, Op, Typed};
use crate::types::{Buffer, BufferMut, Datatype, Output, Result};

/// # Reductions
///
/// These combine the values of all ranks with an [`op`](crate::op). A barrier only waits for them.
impl Comm {
    /// Combines all ranks' buffers element by element, in place. Every rank gets the same bits.
    ///
    /// Collective: the element type, the length and the op must match.
    ///
    /// In C: `MPI_Allreduce`.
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
    /// let mut density = vec![1.0; 1000];
    /// world.all_reduce(&mut density, Sum)?;
    /// assert_eq!(density[0], world.size() as f64);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn all_reduce<B: BufferMut + ?Sized>(
        &self,
        buf: &mut B,
        op: impl Op<B::Element>,
    ) -> Result<()> {
        let mut buf = buf.lend_mut();
        let signature = signature!("all_reduce").buffer(&buf).op(&op);
        self.collective(signature, |call| call.reduce_in_place(&mut buf, &Typed::new(op)))
    }

    /// As [`all_reduce`](Self::all_reduce), into `out`, which must be as long as `buf`.
    ///
    /// Collective: the element type, the length and the op must match.
    ///
    /// In C: `MPI_Allreduce`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if `out` has another length than `buf`, or both have
    /// several axes and their shapes differ. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Max;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let mut largest = [0; 2];
    /// world.all_reduce_into(&[rank, 7], &mut largest, Max)?;
    /// assert_eq!(largest, [size - 1, 7]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn all_reduce_into<B, O>(&self, buf: &B, out: &mut O, op: impl Op<B::Element>) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let (buf, mut out) = (buf.lend(), out.lend_mut());
        self.collective(signature!("all_reduce").buffer(&buf).op(&op), |call| {
            if !buf.shape().is_empty() && !out.shape().is_empty() {
                out.check_shape("output", "the input has", buf.shape())?;
            }
            call.reduce_into(&buf, 0..buf.len(), &mut out.room(buf.len())?, &Typed::new(op), None)
        })
    }

    /// Combines one value from each rank, and returns the result on all.
    ///
    /// Collective: the type and the op must match.
    ///
    /// In C: `MPI_Allreduce`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Max;
    /// # rankwise::run(|world| {
    /// let last = world.all_reduce_value(world.rank(), Max)?;
    /// assert_eq!(last, world.size() - 1);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn all_reduce_value<T: Datatype>(&self, value: T, op: impl Op<T>) -> Result<T> {
        let mut values = [value];
        self.all_reduce(&mut values, op)?;
        Ok(values[0])
    }

    /// Combines all ranks' buffers into the root's. The other ranks' buffers stay as they are.
    ///
    /// Collective: the root, the element type, the length and the op must match.
    ///
    /// In C: `MPI_Reduce`.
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
    /// let (rank, size) = (world.rank(), world.size());
    /// let mut hits = [1, 2];
    /// world.reduce(0, &mut hits, Sum)?;
    /// assert_eq!(hits, if rank == 0 { [size, 2 * size] } else { [1, 2] });
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Reduce")]
    #[track_caller]
    pub fn reduce<B: BufferMut + ?Sized>(
        &self,
        root: usize,
        buf: &mut B,
        op: impl Op<B::Element>,
    ) -> Result<()> {
        let mut buf = buf.lend_mut();
        let signature = signature!("reduce").buffer(&buf).op(&op).root(root);
        self.collective(signature, |call| call.reduce_in_place(&mut buf, &Typed::new(op)))
    }

    /// Whether `condition` holds on any rank. Collective.
    ///
    /// In C: `MPI_Allreduce`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let has_work = world.rank() == 0;
    /// assert!(world.any(has_work)?);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn any(&self, condition: bool) -> Result<bool> {
        self.all_reduce_value(condition, BitOr)
    }

    /// Whether `condition` holds on all ranks. Collective.
    ///
    /// In C: `MPI_Allreduce`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let residual = 1e-9;
    /// assert!(world.all(residual < 1e-6)?);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn all(&self, condition: bool) -> Result<bool> {
        self.all_reduce_value(condition, BitAnd)
    }

    /// Waits until all ranks have called it. Collective.
    ///
    /// In C: `MPI_Barrier`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// world.barrier()?;
    /// let start = std::time::Instant::now(); // All ranks have come this far.
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Barrier")]
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        let mut signature = signature!("barrier");
        signature.len = Some(0);
        self.collective(signature, |call| call.barrier())
    }
}
