//! Collectives that move bytes without combining them.
//!
//! Long ones become transfers between pairs on one host, and elsewhere where they pass a limit.

use std::ops::Range;

use super::pairs::cut;
use crate::exchange::Payload;
use crate::op::Operands;
use crate::runtime::{Call, Route};
use crate::sys::MpiCall;
use crate::types::{Byte, PIECE, Result, Scratch, copy};

/// An exchange gives every rank all parts. Where it needs only some, that pays up to so many bytes.
pub(super) const SPARED: usize = 4096;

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
    pub(super) fn can_share(&self, total: usize) -> bool {
        self.is_short(total) && (total <= SPARED || self.comm.raw.size == 2)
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

    /// Whether to leave `len` bytes to a collective of MPI's.
    fn suits_mpi(&self, len: usize) -> bool {
        len <= self.comm.cap && !matches!(self.comm.route, Route::Node(_))
    }

    /// The same for one whose tree may hold all the bytes on its way.
    fn suits_tree(&self, len: usize) -> bool {
        len <= 2 * PIECE && self.suits_mpi(len)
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
            agreed.gather_spans(root, part, all, span);
            return Ok(());
        }
        if comm.size == 2 && matches!(self.comm.route, Route::Node(_)) {
            agreed.transfer([(0, part), (1, part)], cut(all, [(0, span(0)), (1, span(1))]));
            return Ok(());
        }
        copy(&mut all[span(comm.rank)], part);
        match self.comm.route {
            Route::Node(_) => self.on_stages(total, |stages| stages.gather_spans(all, &span)),
            _ => agreed.all_gather_spans_flat(comm, all, span),
        }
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
            None => self.agree(total)?.scatter_spans(root, all, span, part),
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
            None if self.suits_mpi(len) => {
                self.agree(len)?.mpi(comm, MpiCall::AllToAll { input, output })?
            }
            None => {
                let sends = ranks.clone().map(|rank| (rank, &input[span(rank)]));
                self.agree(len)?.transfer(sends, cut(output, ranks.map(|rank| (rank, span(rank)))));
            }
        }
        Ok(())
    }
}
