//! Collectives that move bytes without combining them.
//!
//! Long ones that pass a limit become messages between pairs, for which no count is too large.

use std::ffi::c_int;
use std::ops::Range;

use crate::base::{Result, copy};
use crate::data::{Byte, PIECE, Scratch};
use crate::distribution::Cyclic;
use crate::op::Operands;
use crate::runtime::{Agreed, Call, Route};
use crate::sys::{self, MpiCall};
use crate::transport::Payload;

/// An exchange gives every rank all parts. Where it needs only some, that pays up to so many bytes.
const SPARED: usize = 4096;

/// The place of `rank`'s part among equal ones of `len` bytes.
pub(super) fn part_of(len: usize) -> impl Fn(usize) -> Range<usize> + Copy {
    move |rank| rank * len..(rank + 1) * len
}

impl Call<'_> {
    #[inline]
    pub(crate) fn barrier(&self) -> Result<()> {
        match self.skips_comparison() {
            true => self.agree(0)?.mpi(&self.comm.raw, MpiCall::Barrier),
            false => self.exchange_short(0, Payload::NONE),
        }
    }

    /// Whether all ranks may as well get all `total` bytes of a call, although they need only some.
    #[inline]
    fn can_share(&self, total: usize) -> bool {
        self.is_short(total) && (total <= SPARED || self.comm.raw.size <= 2)
    }

    /// All ranks' parts, joined in rank order to `total` bytes, if that is cheap.
    #[inline]
    pub(super) fn share(&self, total: usize, own: &[Byte]) -> Result<Option<Scratch>> {
        let Some(mut all) = self.can_share(total).then(|| Scratch::new(total)) else {
            return Ok(None);
        };
        self.exchange_short(total, Payload::join(Operands::Into(own, &mut all)))?;
        Ok(Some(all))
    }

    #[inline]
    pub(crate) fn broadcast(&self, root: usize, data: &mut [Byte]) -> Result<()> {
        let (comm, len) = (&self.comm.raw, data.len());
        match self.comm.route {
            _ if self.is_short(len) => {
                self.exchange_short(len, Payload::broadcast(root == comm.rank, data))
            }
            Route::Node(_) => self.on_stages(len, |stages| stages.broadcast(root, data)),
            _ => self.agree(len)?.broadcast_flat(comm, root, data),
        }
    }

    /// Whether MPI's tree, which may hold all `len` bytes on its way, stays within our limits.
    fn suits_tree(&self, len: usize) -> bool {
        len <= self.comm.cap.min(2 * PIECE)
    }

    /// Gathers equal parts to `root` or to all. `all` is empty on ranks that get nothing.
    #[inline]
    pub(crate) fn gather(
        &self,
        root: Option<usize>,
        part: &[Byte],
        all: &mut [Byte],
    ) -> Result<()> {
        let (comm, span) = (&self.comm.raw, part_of(part.len()));
        let total = part.len() * comm.size;
        if self.can_share(total) || (root.is_none() && self.is_short(total)) {
            let operands =
                if all.is_empty() { Operands::SendOnly(part) } else { Operands::Into(part, all) };
            return self.exchange_short(total, Payload::join(operands));
        }
        if self.suits_tree(total) {
            return self.agree(total)?.mpi(comm, MpiCall::Gather { root, part, all });
        }
        let agreed = self.agree(total)?;
        if let Some(root) = root {
            agreed.gather_ragged(root, part, all, span);
            return Ok(());
        }
        copy(&mut all[span(comm.rank)], part);
        let cyclic = Cyclic { len: total, block: part.len(), ranks: comm.size };
        match self.comm.route {
            Route::Node(_) => self.on_stages(total, |stages| stages.gather_cyclic(cyclic, all)),
            _ => agreed.all_gather_ragged_flat(comm, all, span),
        }
    }

    /// Fills in the other ranks' parts of `all`, which follow each other as `span` says.
    pub(crate) fn all_gather_ragged(
        &self,
        all: &mut [Byte],
        span: impl Fn(usize) -> Range<usize>,
    ) -> Result<()> {
        let (comm, total) = (&self.comm.raw, all.len());
        if !self.is_short(total) {
            return self.agree(total)?.all_gather_ragged_flat(comm, all, span);
        }
        if comm.size == 1 {
            return self.barrier();
        }
        let mut own = Scratch::new(span(comm.rank).len());
        own.copy_from_slice(&all[span(comm.rank)]);
        self.exchange_short(total, Payload::join(Operands::Into(&own, all)))
    }

    /// Scatters equal parts. `all` is empty on all ranks but the root.
    #[inline]
    pub(crate) fn scatter(&self, root: usize, all: &[Byte], part: &mut [Byte]) -> Result<()> {
        let (comm, span, total) =
            (&self.comm.raw, part_of(part.len()), part.len() * self.comm.raw.size);
        match self.share(total, all)? {
            Some(shared) => part.copy_from_slice(&shared[span(comm.rank)]),
            None if self.suits_tree(total) => {
                self.agree(total)?.mpi(comm, MpiCall::Scatter { root, all, part })?
            }
            None => self.agree(total)?.scatter_ragged(root, all, span, part),
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn all_to_all(&self, input: &[Byte], output: &mut [Byte]) -> Result<()> {
        let (comm, len) = (&self.comm.raw, input.len());
        let (span, ranks) = (part_of(len / comm.size), 0..comm.size);
        match self.share(len * comm.size, input)? {
            Some(shared) => ranks.for_each(|rank| {
                output[span(rank)].copy_from_slice(&shared[rank * len..][span(comm.rank)]);
            }),
            None if len <= self.comm.cap => {
                self.agree(len)?.mpi(comm, MpiCall::AllToAll { input, output })?
            }
            None => {
                let sends = ranks.clone().map(|rank| (rank, &input[span(rank)]));
                self.agree(len)?.transfer(sends, output, ranks.map(|rank| (rank, span(rank))));
            }
        }
        Ok(())
    }
}

impl Agreed<'_> {
    /// `span` gives each rank's place in `all`. Only the root uses the two.
    pub(crate) fn gather_ragged(
        &self,
        root: usize,
        part: &[Byte],
        all: &mut [Byte],
        span: impl Fn(usize) -> Range<usize> + Copy,
    ) {
        let senders = 0..if self.comm.raw.rank == root { self.comm.raw.size } else { 0 };
        self.transfer([(root, part)].into_iter(), all, senders.map(move |rank| (rank, span(rank))));
    }

    /// `span` gives each rank's place in `all`. Only the root uses the two.
    pub(crate) fn scatter_ragged(
        &self,
        root: usize,
        all: &[Byte],
        span: impl Fn(usize) -> Range<usize> + Copy,
        part: &mut [Byte],
    ) {
        let receivers = 0..if self.comm.raw.rank == root { self.comm.raw.size } else { 0 };
        let own = [(root, 0..part.len())].into_iter();
        self.transfer(receivers.map(move |rank| (rank, &all[span(rank)])), part, own);
    }

    pub(super) fn all_gather_ragged_flat(
        &self,
        comm: &sys::Comm,
        all: &mut [Byte],
        span: impl Fn(usize) -> Range<usize>,
    ) -> Result<()> {
        if all.len() > self.comm.cap {
            return (0..comm.size)
                .try_for_each(|root| self.broadcast_flat(comm, root, &mut all[span(root)]));
        }
        Scratch::with(2 * comm.size, |numbers: &mut [c_int]| {
            let (counts, offsets) = numbers.split_at_mut(comm.size);
            for (rank, (count, offset)) in counts.iter_mut().zip(&mut *offsets).enumerate() {
                (*count, *offset) = (span(rank).len() as c_int, span(rank).start as c_int);
            }
            self.mpi(comm, MpiCall::GatherRagged { all, counts, offsets })
        })
    }
}
