//! Collectives that move bytes without combining them.
//!
//! On one host, short ones travel with the comparison of the calls. Long ones go to MPI, and those
//! that pass a limit become messages between pairs, for which no count is too large.

use std::ffi::c_int;
use std::ops::Range;

use crate::base::error::Result;
use crate::base::simd::copy;
use crate::data::bytes::Byte;
use crate::data::pieces::pieces;
use crate::data::scratch::{PIECE, Scratch};
use crate::distribution::stride::Cyclic;
use crate::runtime::Route;
use crate::runtime::call::Call;
use crate::sys::{self, MpiCall};

impl Call<'_> {
    #[inline]
    pub(crate) fn barrier(&self) -> Result<()> {
        match self.comm.route {
            Route::Alone | Route::Node(_) => self.agree(),
            _ => self.mpi(&self.comm.raw, MpiCall::Barrier),
        }
    }

    /// All ranks' parts, joined in rank order, if that is cheap. `fill` writes this rank's, which
    /// is `own` of the `len` bytes. Otherwise this only compares the calls, where it can.
    #[inline]
    fn share(
        &self,
        len: usize,
        own: Range<usize>,
        fill: impl FnOnce(&mut [Byte]),
    ) -> Result<Option<Scratch>> {
        let group = match &self.comm.route {
            Route::Alone => None,
            Route::Node(group) if group.is_short(len) => Some(group),
            _ => return self.agree().map(|()| None),
        };
        let mut all = Scratch::new(len);
        fill(&mut all[own.clone()]);
        group.map_or(Ok(()), |group| self.on_node(group, |party| party.join(&mut all, own)))?;
        Ok(Some(all))
    }

    /// [`Self::share`] for equal parts of `len` bytes.
    #[inline]
    pub(super) fn share_parts(
        &self,
        len: usize,
        fill: impl FnOnce(&mut [Byte]),
    ) -> Result<Option<Scratch>> {
        let sys::Comm { rank, size, .. } = self.comm.raw;
        self.share(len * size, rank * len..(rank + 1) * len, fill)
    }

    #[inline]
    pub(crate) fn broadcast(&self, root: usize, data: &mut [Byte]) -> Result<()> {
        match &self.comm.route {
            Route::Alone => Ok(()),
            Route::Node(group) => self.on_node(group, |party| party.broadcast(root, data)),
            _ => self.broadcast_flat(&self.comm.raw, root, data),
        }
    }

    #[inline]
    pub(super) fn broadcast_flat(
        &self,
        comm: &sys::Comm,
        root: usize,
        data: &mut [Byte],
    ) -> Result<()> {
        pieces(data.len(), self.comm.cap).try_for_each(|range| {
            self.mpi(comm, MpiCall::Broadcast { root, data: &mut data[range] })
        })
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
        let (comm, len) = (&self.comm.raw, part.len());
        let span = |rank: usize| rank * len..(rank + 1) * len;
        if let Some(shared) = self.share_parts(len, |own| own.copy_from_slice(part))? {
            all.copy_from_slice(&shared[..all.len()]);
            return Ok(());
        }
        match root {
            Some(root) if !self.suits_tree(len * comm.size) => {
                self.gather_ragged(root, part, all, span)
            }
            None if !self.suits_tree(len * comm.size) => {
                copy(&mut all[span(comm.rank)], part);
                let cyclic = Cyclic { len: all.len(), block: len, ranks: comm.size };
                match &self.comm.route {
                    Route::Node(group) => {
                        self.on_node(group, |party| party.gather_cyclic(cyclic, all))
                    }
                    _ => self.all_gather_ragged_flat(comm, all, span),
                }
            }
            _ => self.mpi(comm, MpiCall::Gather { root, part, all }),
        }
    }

    /// `span` gives each rank's place in `all`. Only the root uses the two.
    pub(crate) fn gather_ragged(
        &self,
        root: usize,
        part: &[Byte],
        all: &mut [Byte],
        span: impl Fn(usize) -> Range<usize> + Copy,
    ) -> Result<()> {
        let comm = &self.comm.raw;
        let senders = 0..if comm.rank == root { comm.size } else { 0 };
        self.exchange([(root, part)].into_iter(), all, senders.map(move |rank| (rank, span(rank))))
    }

    /// Fills in the other ranks' parts of `all`, which follow each other as `span` says.
    pub(crate) fn all_gather_ragged(
        &self,
        all: &mut [Byte],
        span: impl Fn(usize) -> Range<usize>,
    ) -> Result<()> {
        let own = span(self.comm.raw.rank);
        match self.share(all.len(), own.clone(), |room| room.copy_from_slice(&all[own]))? {
            Some(shared) => all.copy_from_slice(&shared),
            None => self.all_gather_ragged_flat(&self.comm.raw, all, span)?,
        }
        Ok(())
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

    /// Scatters equal parts. `all` is empty on all ranks but the root.
    #[inline]
    pub(crate) fn scatter(&self, root: usize, all: &[Byte], part: &mut [Byte]) -> Result<()> {
        let (comm, len) = (&self.comm.raw, part.len());
        let (span, total) = (|rank: usize| rank * len..(rank + 1) * len, len * comm.size);
        let start = if comm.rank > root { total } else { 0 };
        match self.share(total, start..start + all.len(), |room| room.copy_from_slice(all))? {
            Some(shared) => part.copy_from_slice(&shared[span(comm.rank)]),
            None if self.suits_tree(total) => {
                self.mpi(comm, MpiCall::Scatter { root, all, part })?
            }
            None => self.scatter_ragged(root, all, span, part)?,
        }
        Ok(())
    }

    /// `span` gives each rank's place in `all`. Only the root uses the two.
    pub(crate) fn scatter_ragged(
        &self,
        root: usize,
        all: &[Byte],
        span: impl Fn(usize) -> Range<usize> + Copy,
        part: &mut [Byte],
    ) -> Result<()> {
        let (comm, whole) = (&self.comm.raw, 0..part.len());
        let receivers = 0..if comm.rank == root { comm.size } else { 0 };
        self.exchange(
            receivers.map(move |rank| (rank, &all[span(rank)])),
            part,
            [(root, whole)].into_iter(),
        )
    }

    #[inline]
    pub(crate) fn all_to_all(&self, input: &[Byte], output: &mut [Byte]) -> Result<()> {
        let comm = &self.comm.raw;
        let len = input.len() / comm.size;
        let span = |rank: usize| rank * len..(rank + 1) * len;
        if let Some(shared) = self.share_parts(input.len(), |own| own.copy_from_slice(input))? {
            for rank in 0..comm.size {
                output[span(rank)].copy_from_slice(&shared[rank * input.len()..][span(comm.rank)]);
            }
            Ok(())
        } else if input.len() <= self.comm.cap {
            self.mpi(comm, MpiCall::AllToAll { input, output })
        } else {
            let sends = (0..comm.size).map(|rank| (rank, &input[span(rank)]));
            self.exchange(sends, output, (0..comm.size).map(|rank| (rank, span(rank))))
        }
    }
}
