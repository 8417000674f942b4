//! Collectives that move bytes without combining them.
//!
//! Long ones become transfers between pairs on one host, and elsewhere where they pass a limit.

use std::iter;
use std::ops::Range;

use super::pairs::cut;
use crate::exchange::Payload;
use crate::op::Operands;
use crate::runtime::{Agreed, Call, Route};
use crate::sys::MpiCall;
use crate::types::{Byte, Datatype, ElementsMut, PIECE, Result, Scratch, Spare, bytes};

/// The place of `rank`'s part among equal ones of `len` bytes.
pub(super) fn part_of(len: usize) -> impl Fn(usize) -> Range<usize> + Copy {
    move |rank| rank * len..(rank + 1) * len
}

impl Call<'_> {
    pub(crate) fn barrier(&self) -> Result<()> {
        if self.skips_comparison() {
            return self.agree(0)?.mpi(&self.comm.raw, MpiCall::Barrier);
        }
        self.share_outcome(Ok(()))
    }

    /// An exchange gives every rank all parts. Where it needs only some, that pays up to so many bytes.
    pub(super) fn most_spared(&self) -> usize {
        (64 * self.size()).max(4096)
    }

    /// Whether the parts of all ranks, which have `total` bytes, can be joined in the exchange itself.
    pub(super) fn can_join(&self, total: usize) -> bool {
        total <= self.comm.joined && !self.skips_comparison()
    }

    /// Whether all ranks may as well get all `total` bytes of a call, although they need only some.
    pub(super) fn can_share(&self, total: usize) -> bool {
        self.can_join(total) && (total <= self.most_spared() || self.size() == 2)
    }

    /// All ranks' parts, joined in rank order to `total` bytes, if that is cheap.
    fn share(&self, total: usize, own: &[Byte]) -> Result<Option<Scratch>> {
        if !self.can_share(total) {
            return Ok(None);
        }
        let mut all = Scratch::new(total);
        self.exchange(total, Payload::join(Operands::Into(own, &mut all)))?;
        Ok(Some(all))
    }

    pub(super) fn leaves_a_broadcast_to_mpi(&self, len: usize) -> bool {
        !self.is_short(len) && !matches!(self.comm.route, Route::Node(_))
    }

    pub(crate) fn broadcast(&self, root: usize, data: &mut [Byte]) -> Result<()> {
        let len = data.len();
        if self.leaves_a_broadcast_to_mpi(len) {
            self.agree(len)?.broadcast_flat(&self.comm.raw, root, data)
        } else if self.is_short(len) {
            self.exchange(len, Payload::broadcast(root == self.rank(), data)).map(drop)
        } else {
            self.on_stages(len, |stages| stages.broadcast(root, data))
        }
    }

    pub(crate) fn broadcast_buffer(&self, root: usize, buf: &mut ElementsMut<'_>) -> Result<()> {
        if let Some(data) = buf.as_plain_bytes().filter(|data| data.len() <= PIECE) {
            return self.broadcast(root, data);
        }
        for piece in buf.pieces() {
            if root == self.rank() {
                self.broadcast(root, &mut buf.edit(piece)?)?;
            } else {
                buf.fill(piece, |data| self.broadcast(root, data))?;
            }
        }
        Ok(())
    }

    pub(crate) fn broadcast_value<T: Datatype>(&self, root: usize, value: T) -> Result<T> {
        let mut values = [value];
        self.broadcast_buffer(root, &mut ElementsMut::of(&mut values))?;
        Ok(values[0])
    }

    /// Each rank's `value`, whose type must have only numbers and no padding.
    pub(crate) fn all_gather_value<T: Datatype>(&self, value: T) -> Result<Spare<T>> {
        let mut all = Spare::from_iter(iter::repeat_n(value, self.size()));
        self.gather(None, bytes::of_one(&value), bytes::of_numbers(&mut all))?;
        Ok(all)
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
    pub(crate) fn gather(
        &self,
        root: Option<usize>,
        part: &[Byte],
        all: &mut [Byte],
    ) -> Result<()> {
        let comm = &self.comm.raw;
        let span = &part_of(part.len());
        let total = part.len() * comm.size;
        if self.can_share(total) || (root.is_none() && self.can_join(total)) {
            let operands =
                if all.is_empty() { Operands::SendOnly(part) } else { Operands::Into(part, all) };
            return self.exchange(total, Payload::join(operands)).map(drop);
        }
        let agreed = self.agree(total)?;
        if self.suits_tree(total) {
            return agreed.mpi(comm, MpiCall::Gather { root, part, all });
        }
        agreed.gather_parts(root, part, all, span)
    }

    /// Scatters equal parts. `all` is empty on all ranks but the root.
    pub(crate) fn scatter(&self, root: usize, all: &[Byte], part: &mut [Byte]) -> Result<()> {
        let total = part.len() * self.size();
        let Some(shared) = self.share(total, all)? else {
            return self.agree(total)?.scatter_long(root, all, part);
        };
        part.copy_from_slice(&shared[part_of(part.len())(self.rank())]);
        Ok(())
    }

    pub(crate) fn all_to_all(&self, input: &[Byte], output: &mut [Byte]) -> Result<()> {
        let (len, span) = (input.len(), part_of(input.len() / self.size()));
        let Some(shared) = self.share(len * self.size(), input)? else {
            return self.agree(len)?.all_to_all_long(input, output);
        };
        for rank in 0..self.size() {
            output[span(rank)].copy_from_slice(&shared[rank * len..][span(self.rank())]);
        }
        Ok(())
    }
}

impl Agreed<'_> {
    pub(super) fn scatter_long(&self, root: usize, all: &[Byte], part: &mut [Byte]) -> Result<()> {
        if self.size() == 1 {
            part.copy_from_slice(all);
            return Ok(());
        }
        if self.suits_tree(part.len() * self.size()) {
            return self.mpi(&self.comm.raw, MpiCall::Scatter { root, all, part });
        }
        self.scatter_spans(root, all, &part_of(part.len()), part);
        Ok(())
    }

    pub(super) fn all_to_all_long(&self, input: &[Byte], output: &mut [Byte]) -> Result<()> {
        if self.size() == 1 {
            output.copy_from_slice(input);
            return Ok(());
        }
        if self.suits_mpi(input.len()) {
            return self.mpi(&self.comm.raw, MpiCall::AllToAll { input, output });
        }
        let (span, ranks) = (part_of(input.len() / self.size()), 0..self.size());
        let sends = ranks.clone().map(|rank| (rank, &input[span(rank)]));
        self.transfer(sends, cut(output, ranks.map(|rank| (rank, span(rank)))));
        Ok(())
    }
}
