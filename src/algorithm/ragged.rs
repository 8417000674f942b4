//! Collectives of parts whose lengths only their senders know. The lengths travel first.

use std::io::Write;
use std::{fmt, iter};

use super::pairs::cut;
use super::spans::Span;
use crate::exchange::Payload;
use crate::op::Operands;
use crate::runtime::Call;
use crate::types::{
    Byte, Datatype, Destination, Elements, Packed, Result, Spare, bytes, counts, error,
};

impl Call<'_> {
    /// Makes every rank's `values` equal to the root's.
    pub(crate) fn broadcast_ragged<T: Datatype>(
        &self,
        root: usize,
        values: &mut Vec<T>,
    ) -> Result<()> {
        let len = self.broadcast_value(root, values.len())?;
        if root == self.rank() {
            return bytes::overwrite(values, |data| self.broadcast(root, data));
        }
        Destination::fill(values, &[len], &mut |data| self.broadcast(root, data))
    }

    /// Whether all ranks have the same `arguments`, which are compared as text. If not, the next exchange
    /// tells all ranks.
    pub(crate) fn same_on_all(&self, arguments: fmt::Arguments<'_>) -> Result<()> {
        let mut own = Spare::<u8>::default();
        own.write_fmt(arguments).expect("a Vec takes any text");
        let mut first = Spare::from_iter(own.iter().copied());
        self.broadcast_ragged(0, &mut first)?;
        if *first == *own {
            return Ok(());
        }
        let (site, first) = (self.signature.site, String::from_utf8_lossy(&first));
        Err(error!(
            Mismatch,
            "{site}: rank 0 has {first}, but rank {} has {arguments}",
            self.rank()
        ))
    }

    /// Gathers to the call's root, or to all. Where nothing arrives, `out` gets no parts.
    pub(crate) fn gather_ragged(
        &self,
        part: &Elements<'_>,
        out: &mut dyn Destination,
    ) -> Result<()> {
        let root = self.signature.root;
        let data = part.read_all()?;
        let knows = self.gets_the_result() || self.joins_parts();
        let mut counts = Spare::from_iter(iter::repeat_n(0, if knows { self.size() } else { 0 }));
        self.gather(
            root.filter(|_| !self.joins_parts()),
            bytes::of_one(&part.len()),
            bytes::of_numbers(&mut counts),
        )?;
        let ends = counts::ends(&counts);
        let span = &|rank| part.element().bytes(counts::span(&ends, rank));
        // No output of the user's may change if another rank has turned the counts down.
        let is_users = out.demands().is_some();
        out.fill(if self.gets_the_result() { &counts } else { &[] }, &mut |all| {
            if root.is_some() || !self.is_short(all.len()) {
                return self.agree(0)?.gather_parts(root, &data, all, span);
            }
            if is_users {
                self.barrier()?;
            }
            self.all_gather_short(&data, all)
        })
    }

    /// On the root `counts` cut `whole` into one part for each rank. Elsewhere neither is used.
    pub(crate) fn scatter_ragged(
        &self,
        root: usize,
        whole: &Elements<'_>,
        counts: &[usize],
        out: &mut dyn Destination,
    ) -> Result<()> {
        let mut all = Packed::InPlace(&[]);
        let mut known = Spare::default();
        if root == self.rank() {
            counts::cover("send", counts, self.size(), whole.len())?;
            all = whole.read_all()?;
            known.extend(counts);
        }
        let mut count = [0];
        if self.joins_parts() {
            known.resize(self.size(), 0);
            self.broadcast(root, bytes::of_numbers(&mut known))?;
            count = [known[self.rank()]];
        } else {
            self.scatter(root, bytes::of(&known), bytes::of_numbers(&mut count))?;
        }
        let ends = counts::ends(&known);
        let span = &|rank| whole.element().bytes(counts::span(&ends, rank));
        out.fill(&count, &mut |part| {
            self.agree(0).map(|agreed| agreed.scatter_spans(root, &all, span, part))
        })
    }

    /// `counts` cut `whole` into one part for each rank.
    pub(crate) fn all_to_all_ragged(
        &self,
        whole: &Elements<'_>,
        counts: &[usize],
        out: &mut dyn Destination,
    ) -> Result<()> {
        counts::cover("send", counts, self.size(), whole.len())?;
        let element = whole.element();
        let data = whole.read_all()?;
        let mut theirs = Spare::from_iter(iter::repeat_n(0, self.size()));
        if self.all_to_all_counts(element, &data, counts, &mut theirs, out)? {
            return Ok(());
        }
        out.fill(&theirs, &mut |all| {
            let sends = counts::spans(counts).map(|span| &data[element.bytes(span)]);
            let receives =
                cut(all, counts::spans(&theirs).map(|span| element.bytes(span)).enumerate());
            self.agree(0).map(|agreed| agreed.transfer(sends.enumerate(), receives))
        })
    }

    /// Fills in the other ranks' parts of `all`, which follow each other.
    pub(super) fn all_gather_spans(&self, all: &mut [Byte], span: Span<'_>) -> Result<()> {
        if !self.is_short(all.len()) {
            return self.agree(all.len())?.all_gather_in_place(all, span);
        }
        if self.size() == 1 {
            return self.barrier();
        }
        let own = Spare::from_iter(all[span(self.rank())].iter().copied());
        self.all_gather_short(&own, all)
    }

    fn all_gather_short(&self, own: &[Byte], all: &mut [Byte]) -> Result<()> {
        self.exchange(all.len(), Payload::join(Operands::Into(own, all))).map(drop)
    }
}
