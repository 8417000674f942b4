//! Collectives of parts whose lengths only their senders know. The lengths travel first.

use std::ops::Range;

use super::pairs::cut;
use crate::exchange::Payload;
use crate::op::Operands;
use crate::runtime::{Call, Route};
use crate::sys;
use crate::types::counts::{self, Destination};
use crate::types::{Byte, Datatype, Result, Scratch, bytes, copy, in_bytes};

/// Each rank with the bytes of its part.
fn parts<'a, T: Datatype>(
    values: &'a [T],
    counts: &[usize],
) -> impl Iterator<Item = (usize, &'a [Byte])> {
    counts::spans(counts).map(|span| bytes::of(&values[span])).enumerate()
}

impl Call<'_> {
    pub(crate) fn broadcast_value<T: Datatype>(&self, root: usize, value: T) -> Result<T> {
        let mut values = [value];
        bytes::overwrite(&mut values, |data| self.broadcast(root, data)).map(|()| values[0])
    }

    /// Sends `value` to `dest`, and returns that of `source`. All ranks must call it.
    pub(crate) fn shift_value<T: Datatype>(
        &self,
        value: T,
        dest: Option<usize>,
        source: Option<usize>,
    ) -> Result<Option<T>> {
        let (mut theirs, own) = ([value], dest.map(|dest| (dest, bytes::of_one(&value))));
        bytes::overwrite(&mut theirs, |data| {
            self.agree(data.len())
                .map(|call| call.transfer(own, source.map(|source| (source, data))))
        })?;
        Ok(source.map(|_| theirs[0]))
    }

    pub(crate) fn broadcast_ragged<T: Datatype>(
        &self,
        root: usize,
        values: &mut Vec<T>,
    ) -> Result<()> {
        bytes::resize(values, self.broadcast_value(root, values.len())?)?;
        bytes::overwrite(values, |data| self.broadcast(root, data))
    }

    /// Gathers to `root` or to all. Where nothing arrives, `out` gets no parts.
    pub(crate) fn gather_ragged<T: Datatype>(
        &self,
        root: Option<usize>,
        part: &[T],
        out: &mut impl Destination,
    ) -> Result<()> {
        let sys::Comm { rank, size, .. } = self.comm.raw;
        let (gets, knower) =
            (root.is_none_or(|root| root == rank), root.filter(|_| !self.joins_parts()));
        let known = if gets || knower.is_none() { size } else { 0 };
        Scratch::with(2 * known, |numbers: &mut [usize]| {
            let (counts, ends) = numbers.split_at_mut(known);
            bytes::overwrite(counts, |all| self.gather(knower, bytes::of_one(&part.len()), all))?;
            ends.copy_from_slice(counts);
            counts::accumulate(ends);
            let (part, span) = (bytes::of(part), |rank| in_bytes::<T>(counts::span(ends, rank)));
            let is_users = out.demands().is_some();
            out.fill(if gets { counts } else { &[] }, |all| {
                if let Some(root) = root {
                    return self.agree(0).map(|call| call.gather_spans(root, part, all, span));
                }
                if is_users {
                    // No output may change if another rank has turned the counts down.
                    self.barrier()?;
                }
                copy(&mut all[span(rank)], part);
                self.all_gather_spans(all, span)
            })
        })
    }

    /// On the root `counts` cut `values` into one part for each rank. Elsewhere both are empty.
    pub(crate) fn scatter_ragged<T: Datatype>(
        &self,
        root: usize,
        (values, counts): (&[T], &[usize]),
        out: &mut impl Destination,
    ) -> Result<()> {
        let sys::Comm { rank, size, .. } = self.comm.raw;
        let known = if rank == root || self.joins_parts() { size } else { 0 };
        Scratch::with(known, |ends: &mut [usize]| {
            let mut count = [0];
            ends[..counts.len()].copy_from_slice(counts);
            if self.joins_parts() {
                bytes::overwrite(ends, |all| self.broadcast(root, all))?;
                count = [ends[rank]];
            } else {
                bytes::overwrite(&mut count, |own| self.scatter(root, bytes::of(counts), own))?;
            }
            counts::accumulate(ends);
            let (all, span) = (bytes::of(values), |rank| in_bytes::<T>(counts::span(ends, rank)));
            out.fill(&count, |part| {
                self.agree(0).map(|call| call.scatter_spans(root, all, span, part))
            })
        })
    }

    /// `counts` cut `values` into one part for each rank.
    pub(crate) fn all_to_all_ragged<T: Datatype>(
        &self,
        (values, counts): (&[T], &[usize]),
        out: &mut impl Destination,
    ) -> Result<()> {
        Scratch::with(counts.len(), |theirs: &mut [usize]| {
            if self.all_to_all_counts((values, counts), theirs, out)? {
                return Ok(());
            }
            out.fill(theirs, |all| {
                let receives = cut(all, counts::spans(theirs).map(in_bytes::<T>).enumerate());
                self.agree(0).map(|call| call.transfer(parts(values, counts), receives))
            })
        })
    }

    /// Fills in the other ranks' parts of `all`, which follow each other as `span` says.
    pub(super) fn all_gather_spans(
        &self,
        all: &mut [Byte],
        span: impl Fn(usize) -> Range<usize>,
    ) -> Result<()> {
        let (comm, total) = (&self.comm.raw, all.len());
        if !self.is_short(total) {
            return match self.comm.route {
                Route::Node(_) if comm.size == 2 => {
                    let (first, second) = all.split_at_mut(span(1).start);
                    let (own, theirs) =
                        if comm.rank == 0 { (first, second) } else { (second, first) };
                    let peer = 1 - comm.rank;
                    self.agree(total).map(|call| call.transfer([(peer, &*own)], [(peer, theirs)]))
                }
                Route::Node(_) => self.on_stages(total, |stages| stages.gather_spans(all, &span)),
                _ => self.agree(total)?.all_gather_spans_flat(comm, all, span),
            };
        }
        if comm.size == 1 {
            return self.barrier();
        }
        let mut own = Scratch::new(span(comm.rank).len());
        own.copy_from_slice(&all[span(comm.rank)]);
        self.exchange_short(total, Payload::join(Operands::Into(&own, all)))
    }
}
