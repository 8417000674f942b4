//! Collectives of parts whose lengths only their senders know. The lengths travel first, and short parts with them.

use std::fmt;
use std::io::Write;

use super::pairs::cut;
use super::records::{Opening, Pattern, fill_at_the_end, join};
use super::spans::Span;
use crate::exchange::Payload;
use crate::op::{Max, Operands};
use crate::runtime::Call;
use crate::types::{
    Byte, Datatype, Destination, Element, Elements, Packed, Result, Scratch, Spare, bytes, counts,
    error,
};

impl Call<'_> {
    /// Makes every rank's `values` equal to the root's.
    pub(crate) fn broadcast_ragged<T: Datatype>(
        &self,
        root: usize,
        values: &mut Vec<T>,
    ) -> Result<()> {
        let (pattern, element) = (Pattern::Broadcast { root }, Element::of::<T>());
        let is_root = root == self.rank();
        let opening = if is_root {
            let unused = &mut *Spare::<T>::default();
            self.exchange_records(pattern, element, &[values.len()], bytes::of(values), unused)?
        } else {
            self.exchange_records(pattern, element, &[], &[], values)?
        };
        let len = match opening {
            Opening::Delivered => return Ok(()),
            Opening::Counts(counts) => counts[0],
            Opening::NoRoom => self.broadcast_value(root, values.len())?,
        };
        if is_root {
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
        let pattern = Pattern::Gather { root };
        let counts =
            match self.exchange_records(pattern, part.element(), &[part.len()], &data, out)? {
                Opening::Delivered => return Ok(()),
                Opening::Counts(counts) => counts,
                Opening::NoRoom => self.all_gather_value(part.len())?,
            };
        let ends = counts::ends(&counts);
        let span = &|rank| part.element().bytes(counts::span(&ends, rank));
        // No output of the user's may change if another rank has turned the counts down.
        let is_users = out.demands().is_some();
        out.fill(if self.gets_the_result() { &counts } else { &[] }, &mut |all| {
            if root.is_some() || !self.can_join(all.len()) {
                return self.agree(0)?.gather_parts(root, &data, all, span);
            }
            if is_users {
                self.barrier()?;
            }
            self.all_gather_short(&data, all)
        })
    }

    /// Scatters the root's `whole` in equal parts, whose length the other ranks do not know.
    pub(crate) fn scatter_equal(
        &self,
        root: usize,
        whole: &Elements<'_>,
        out: &mut dyn Destination,
    ) -> Result<()> {
        let (all, count) = (whole.read_all()?, whole.len() / self.size());
        let pattern = Pattern::EqualScatter { root };
        let count = match self.exchange_records(pattern, whole.element(), &[count], &all, out)? {
            Opening::Delivered => return Ok(()),
            Opening::Counts(counts) => counts[0],
            Opening::NoRoom => self.broadcast_value(root, count)?,
        };
        out.fill(&[count], &mut |part| self.scatter(root, &all, part))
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
        if root == self.rank() {
            counts::cover("send", counts, self.size(), whole.len())?;
            all = whole.read_all()?;
        }
        let pattern = Pattern::Scatter { root };
        let counts = match self.exchange_records(pattern, whole.element(), counts, &all, out)? {
            Opening::Delivered => return Ok(()),
            Opening::Counts(counts) => counts,
            Opening::NoRoom => {
                let mut counts = Spare::from_iter(counts.iter().copied());
                counts.resize(self.size(), 0);
                self.broadcast(root, bytes::of_numbers(&mut counts))?;
                counts
            }
        };
        let ends = counts::ends(&counts);
        let span = &|rank| whole.element().bytes(counts::span(&ends, rank));
        out.fill(&[counts[self.rank()]], &mut |part| {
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
        let (element, data) = (whole.element(), whole.read_all()?);
        let theirs = match self.exchange_records(Pattern::AllToAll, element, counts, &data, out)? {
            Opening::Delivered => return Ok(()),
            Opening::Counts(all) => {
                all[self.rank()..].iter().step_by(self.size()).copied().collect()
            }
            Opening::NoRoom => match self.all_to_all_in_slots(element, counts, &data, out)? {
                Some(theirs) => theirs,
                None => return Ok(()),
            },
        };
        out.fill(&theirs, &mut |all| {
            let sends = counts::spans(counts).map(|span| &data[element.bytes(span)]);
            let receives =
                cut(all, counts::spans(&theirs).map(|span| element.bytes(span)).enumerate());
            self.agree(0).map(|agreed| agreed.transfer(sends.enumerate(), receives))
        })
    }

    /// Sends each rank its count. If all parts are short and some rank has many peers, each part goes along
    /// in a slot of one size, since MPI needs only log₂ p messages for that. Otherwise it returns the counts.
    fn all_to_all_in_slots(
        &self,
        element: Element,
        counts: &[usize],
        data: &[Byte],
        out: &mut dyn Destination,
    ) -> Result<Option<Spare<usize>>> {
        const WORD: usize = size_of::<usize>();
        const SHORT_PART: usize = 256;
        let longest = counts.iter().max().map_or(0, |count| count * element.size());
        let peers = counts.iter().filter(|&&count| count > 0).count();
        let (agreed, [longest, peers]) = self.agree_and_reduce([longest, peers], Max)?;
        let parts_go_along = longest <= SHORT_PART && 4 * peers > self.size();
        let slot = WORD + if parts_go_along { longest } else { 0 };
        let [mut sent, mut received] = [(); 2].map(|()| Scratch::new(slot * self.size()));
        for (slot, span) in sent.chunks_mut(slot).zip(counts::spans(counts)) {
            let (count, room) = slot.split_at_mut(WORD);
            count.copy_from_slice(bytes::of_one(&span.len()));
            let part = if parts_go_along { &data[element.bytes(span)] } else { &[] };
            room[..part.len()].copy_from_slice(part);
            room[part.len()..].fill(Byte::ZERO);
        }
        agreed.all_to_all_long(&sent, &mut received)?;
        let count = |slot: &[Byte]| bytes::read(&slot[..WORD]).expect("a plain number");
        let theirs = Spare::from_iter(received.chunks(slot).map(count));
        if !parts_go_along {
            return Ok(Some(theirs));
        }
        let part =
            |sender: usize| &received[sender * slot + WORD..][element.bytes(0..theirs[sender])];
        if out.demands().is_none() {
            return fill_at_the_end(out, &theirs, part).map(|()| None);
        }
        // No output of the user's may change if another rank has turned the counts down.
        let write = &mut |all: &mut [Byte]| self.barrier().map(|()| join(all, part, self.size()));
        out.fill(&theirs, write).map(|()| None)
    }

    /// Fills in the other ranks' parts of `all`, which follow each other.
    pub(super) fn all_gather_spans(&self, all: &mut [Byte], span: Span<'_>) -> Result<()> {
        if !self.can_join(all.len()) {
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
