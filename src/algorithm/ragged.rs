//! Collectives of parts whose lengths only their senders know. The lengths travel first, and short parts with them.

use std::fmt;
use std::io::Write;

use super::pairs::cut;
use super::records::{Opening, Pattern};
use super::spans::Span;
use crate::exchange::Payload;
use crate::op::Operands;
use crate::runtime::{Agreed, Call};
use crate::types::{
    Byte, Datatype, Destination, Element, Elements, Packed, Result, Spare, bytes, counts, error,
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
        let (len, agreed) = match opening {
            Opening::Delivered => return Ok(()),
            Opening::Counts(counts, agreed) => (counts[0], agreed),
            Opening::NoRoom => (self.broadcast_value(root, values.len())?, None),
        };
        // The other ways begin with an exchange anyway, which also shares a lack of memory.
        let agreed = agreed.filter(|_| self.leaves_a_broadcast_to_mpi(len * element.size()));
        let Some(agreed) = agreed else {
            let write = &mut |data: &mut [Byte]| self.broadcast(root, data);
            if is_root {
                return bytes::overwrite(values, write);
            }
            return Destination::fill(values, &[len], write);
        };
        let write = |agreed: &Agreed<'_>, data: &mut [Byte]| {
            agreed.broadcast_flat(&self.comm.raw, root, data)
        };
        if is_root {
            return bytes::overwrite(values, |data| write(&agreed, data));
        }
        self.fill_output(Some(agreed), values, &[len], &write)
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
        let (counts, agreed) =
            match self.exchange_records(pattern, part.element(), &[part.len()], &data, out)? {
                Opening::Delivered => return Ok(()),
                Opening::Counts(counts, agreed) => (counts, agreed),
                Opening::NoRoom => (self.all_gather_value(part.len())?, None),
            };
        let ends = counts::ends(&counts);
        let span = &|rank| part.element().bytes(counts::span(&ends, rank));
        let counts = if self.gets_the_result() { &counts[..] } else { &[] };
        self.fill_output(agreed, out, counts, &|agreed, all| {
            agreed.gather_parts(root, &data, all, span)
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
        let (count, agreed) =
            match self.exchange_records(pattern, whole.element(), &[count], &all, out)? {
                Opening::Delivered => return Ok(()),
                Opening::Counts(counts, agreed) => (counts[0], agreed),
                Opening::NoRoom => (self.broadcast_value(root, count)?, None),
            };
        self.fill_output(agreed, out, &[count], &|agreed, part| {
            agreed.scatter_long(root, &all, part)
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
        if root == self.rank() {
            counts::cover("send", counts, self.size(), whole.len())?;
            all = whole.read_all()?;
        }
        let pattern = Pattern::Scatter { root };
        let (counts, agreed) =
            match self.exchange_records(pattern, whole.element(), counts, &all, out)? {
                Opening::Delivered => return Ok(()),
                Opening::Counts(counts, agreed) => (counts, agreed),
                Opening::NoRoom => {
                    let mut counts = Spare::from_iter(counts.iter().copied());
                    counts.resize(self.size(), 0);
                    self.broadcast(root, bytes::of_numbers(&mut counts))?;
                    (counts, None)
                }
            };
        let ends = counts::ends(&counts);
        let span = &|rank| whole.element().bytes(counts::span(&ends, rank));
        self.fill_output(agreed, out, &[counts[self.rank()]], &|agreed, part| {
            agreed.scatter_spans(root, &all, span, part);
            Ok(())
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
        let (theirs, agreed) =
            match self.exchange_records(Pattern::AllToAll, element, counts, &data, out)? {
                Opening::Delivered => return Ok(()),
                Opening::Counts(all, agreed) => {
                    (all[self.rank()..].iter().step_by(self.size()).copied().collect(), agreed)
                }
                Opening::NoRoom => match self.all_to_all_in_slots(element, counts, &data, out)? {
                    Some(theirs) => (theirs, None),
                    None => return Ok(()),
                },
            };
        self.fill_output(agreed, out, &theirs, &|agreed, all| {
            let sends = counts::spans(counts).map(|span| &data[element.bytes(span)]);
            let receives =
                cut(all, counts::spans(&theirs).map(|span| element.bytes(span)).enumerate());
            agreed.transfer(sends.enumerate(), receives);
            Ok(())
        })
    }

    /// Fills in the other ranks' parts of `all`, which follow each other.
    pub(super) fn all_gather_spans(&self, all: &mut [Byte], span: Span<'_>) -> Result<()> {
        if self.size() == 1 || !self.can_join(all.len()) {
            return self.agree(all.len())?.all_gather_in_place(all, span);
        }
        let own = Spare::from_iter(all[span(self.rank())].iter().copied());
        self.exchange(all.len(), Payload::join(Operands::Into(&own, all))).map(drop)
    }
}
