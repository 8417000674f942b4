//! Reductions that give each rank another result: scans and reduce-scatter.

use crate::api::{Comm, output_fits};
use crate::exchange::Signature;
use crate::op::{Kernel, Op, Operands, Typed};
use crate::runtime::Call;
use crate::sys::ReduceKind;
use crate::types::{
    Blocks, Buffer, BufferMut, Datatype, PIECE, Result, Scratch, buffer, fitting, in_bytes, name,
    pieces, pieces_of,
};

/// MPICH's scan keeps five copies of what it is given.
const SCAN_PIECE: usize = PIECE / 4;
/// From this many bytes in a part, a reduction to each owner beats one to all.
const LONG_PART: usize = 8 << 10;

impl Comm {
    /// Gives rank r the reduction of the buffers of ranks 0 to r, in place.
    ///
    /// Collective: the element type, the length and the op must match.
    ///
    /// In C: `MPI_Scan`.
    #[doc(alias = "MPI_Scan")]
    #[track_caller]
    pub fn scan<B: BufferMut + ?Sized>(&self, buf: &mut B, op: impl Op<B::Element>) -> Result<()> {
        self.prefix(Signature::new(name!("scan")), buf, op, ReduceKind::Prefix)
    }

    /// Gives rank r the reduction of the buffers of ranks 0 to r − 1, in place. Rank 0's buffer
    /// stays as it is.
    ///
    /// Collective: the element type, the length and the op must match.
    ///
    /// In C: `MPI_Exscan`.
    #[doc(alias = "MPI_Exscan")]
    #[track_caller]
    pub fn exclusive_scan<B: BufferMut + ?Sized>(
        &self,
        buf: &mut B,
        op: impl Op<B::Element>,
    ) -> Result<()> {
        self.prefix(Signature::new(name!("exclusive_scan")), buf, op, ReduceKind::Before)
    }

    /// [`scan`](Self::scan) of one value.
    ///
    /// Collective: the type and the op must match.
    ///
    /// In C: `MPI_Scan`.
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
    /// ```no_run
    /// # rankwise::run(|world| { let particles = [0; 3];
    /// let first_id = world.exclusive_scan_value(particles.len(), rankwise::op::Sum)?.unwrap_or(0);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Exscan")]
    #[track_caller]
    pub fn exclusive_scan_value<T: Datatype>(&self, value: T, op: impl Op<T>) -> Result<Option<T>> {
        let mut values = [value];
        self.exclusive_scan(&mut values, op)?;
        Ok((self.rank() > 0).then_some(values[0]))
    }

    fn prefix<B: BufferMut + ?Sized>(
        &self,
        signature: Signature<'_>,
        buf: &mut B,
        op: impl Op<B::Element>,
        kind: ReduceKind,
    ) -> Result<()> {
        self.collective(signature.buffer(buf).op(&op), Ok(()), |call| {
            let kernel = Typed::new(op);
            pieces(buffer::len(buf), fitting::<B::Element>(SCAN_PIECE)).try_for_each(|range| {
                buffer::update(buf, range, |data| call.scan(data, &kernel, kind))
            })
        })
    }

    /// Reduces all ranks' buffers, and returns this rank's block of the result, as
    /// [`Distribution::block`](crate::Distribution::block) cuts it. Any length will do.
    ///
    /// Collective: the element type, the length and the op must match.
    ///
    /// In C: `MPI_Reduce_scatter`, `MPI_Reduce_scatter_block`.
    #[doc(alias("MPI_Reduce_scatter", "MPI_Reduce_scatter_block"))]
    #[track_caller]
    pub fn reduce_scatter<B: Buffer + ?Sized>(
        &self,
        buf: &B,
        op: impl Op<B::Element>,
    ) -> Result<Vec<B::Element>> {
        let blocks = Blocks { len: buffer::len(buf), ranks: self.size() };
        let mut out = self.output(name!("reduce_scatter"), blocks.span(self.rank()).len())?;
        self.reduce_scatter_into(buf, &mut out, op)?;
        Ok(out)
    }

    /// As [`reduce_scatter`](Self::reduce_scatter), into `out`, which must be as long as the block.
    ///
    /// Collective: the element type, the length of `buf` and the op must match.
    ///
    /// In C: `MPI_Reduce_scatter`, `MPI_Reduce_scatter_block`.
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
        let blocks @ Blocks { len, ranks } = Blocks { len: buffer::len(buf), ranks: self.size() };
        let valid = output_fits(buffer::len(out), blocks.span(self.rank()).len());
        let signature = Signature::new(name!("reduce_scatter")).buffer(buf).op(&op);
        self.collective(signature, valid, |call| {
            let (kernel, size) = (Typed::new(op), len * size_of::<B::Element>());
            if len % ranks == 0 && call.suits_mpi_reduce_scatter(size, &kernel) {
                buffer::read_all(buf, |all| {
                    buffer::fill_all(out, |part| call.reduce_scatter(all, part, &kernel))
                })
            } else if size / ranks >= LONG_PART {
                (0..ranks)
                    .try_for_each(|owner| reduce_block(call, buf, out, &kernel, blocks, owner))
            } else {
                keep_block(call, buf, out, &kernel, blocks)
            }
        })
    }
}

/// Reduces one block to its owner.
fn reduce_block<B, O>(
    call: &Call<'_>,
    buf: &B,
    out: &mut O,
    kernel: &impl Kernel,
    blocks: Blocks,
    owner: usize,
) -> Result<()>
where
    B: Buffer + ?Sized,
    O: BufferMut + ?Sized,
{
    let block = blocks.span(owner);
    pieces_of::<B::Element>(block.len()).try_for_each(|piece| {
        buffer::read(buf, block.start + piece.start..block.start + piece.end, |input| {
            if owner != call.comm.raw.rank {
                return call.reduce(Operands::SendOnly(input), kernel, Some(owner));
            }
            buffer::fill(out, piece, |output| {
                call.reduce(Operands::Into(input, output), kernel, Some(owner))
            })
        })
    })
}

/// Reduces everything to all, and keeps this rank's block.
fn keep_block<B, O>(
    call: &Call<'_>,
    buf: &B,
    out: &mut O,
    kernel: &impl Kernel,
    blocks: Blocks,
) -> Result<()>
where
    B: Buffer + ?Sized,
    O: BufferMut + ?Sized,
{
    let own = blocks.span(call.comm.raw.rank);
    pieces_of::<B::Element>(blocks.len).try_for_each(|piece| {
        let mut total = Scratch::new(piece.len() * kernel.size());
        buffer::read(buf, piece.clone(), |input| {
            call.reduce(Operands::Into(input, &mut total), kernel, None)
        })?;
        let (start, end) = (own.start.max(piece.start), own.end.min(piece.end));
        if start >= end {
            return Ok(());
        }
        let place = in_bytes::<B::Element>(start - piece.start..end - piece.start);
        buffer::fill(out, start - own.start..end - own.start, |kept| {
            kept.copy_from_slice(&total[place]);
            Ok(())
        })
    })
}
