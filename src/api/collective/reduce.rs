//! Reductions to all ranks and to one.

use crate::api::Comm;
use crate::exchange::signature;
use crate::op::{BitAnd, BitOr, Op, Typed};
use crate::types::{Buffer, BufferMut, Datatype, Output, Result};

impl Comm {
    /// Combines all ranks' buffers element by element, in place. Every rank gets the same bits.
    ///
    /// Collective: the element type, the length and the op must match.
    ///
    /// In C: `MPI_Allreduce`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// let mut density = vec![1.0; 1000];
    /// world.all_reduce(&mut density, rankwise::op::Sum)?;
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
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn any(&self, condition: bool) -> Result<bool> {
        self.all_reduce_value(condition, BitOr)
    }

    /// Whether `condition` holds on all ranks. Collective.
    ///
    /// In C: `MPI_Allreduce`.
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn all(&self, condition: bool) -> Result<bool> {
        self.all_reduce_value(condition, BitAnd)
    }

    /// Waits until all ranks have called it. Collective.
    ///
    /// In C: `MPI_Barrier`.
    #[doc(alias = "MPI_Barrier")]
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        let mut signature = signature!("barrier");
        signature.len = Some(0);
        self.collective(signature, |call| call.barrier())
    }
}
