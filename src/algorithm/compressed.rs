//! Sums that put fewer bytes on the network.

use std::{iter, mem};

use crate::op::{Kernel, Operands, Sum, Typed};
use crate::profile::Path;
use crate::runtime::Agreed;
use crate::sys::{self, MpiCall};
use crate::types::{Byte, Datatype, Element, Inputs, Result, Spare, bytes, counts, vectorised};

/// An element that is not zero, as its bits.
#[derive(Clone, Copy, rankwise_derive::Datatype)]
#[repr(C, packed(4))]
struct Entry<W: Copy> {
    index: u32,
    bits: W,
}

impl Agreed<'_> {
    pub(super) fn all_reduce_as_f32(&self, comm: &sys::Comm, data: &mut [Byte]) -> Result<()> {
        self.took(Path::Single);
        let wide: &mut [f64] = bytes::as_values(data, data.len() / size_of::<f64>());
        let mut narrow = Spare::from_iter(wide.iter().map(|&value| value as f32));
        self.reduce_dense(
            comm,
            Operands::InPlace(bytes::of_numbers(&mut narrow)),
            &Typed::<f32, _>::new(Sum),
            None,
        )?;
        wide.iter_mut().zip(&*narrow).for_each(|(wide, &narrow)| *wide = narrow.into());
        Ok(())
    }

    pub(super) fn all_reduce_sparse(
        &self,
        comm: &sys::Comm,
        data: &mut [Byte],
        kernel: &dyn Kernel,
    ) -> Result<()> {
        let len = data.len() / kernel.size();
        let done = match kernel.size() {
            4 => self.sum_entries::<u32>(comm, bytes::as_values(data, len), 1 << 31, kernel)?,
            _ => self.sum_entries::<u64>(comm, bytes::as_values(data, len), 1 << 63, kernel)?,
        };
        if done { Ok(()) } else { self.reduce_dense(comm, Operands::InPlace(data), kernel, None) }
    }

    /// Gathers all ranks' entries and adds them up in rank order. Returns false, with `words`
    /// unchanged, if the entries are more bytes than the array: the dense sum is then about as cheap.
    fn sum_entries<W: Datatype + Default + Eq>(
        &self,
        comm: &sys::Comm,
        words: &mut [W],
        minus_zero: W,
        kernel: &dyn Kernel,
    ) -> Result<bool> {
        let zero = W::default();
        let own = vectorised(
            #[inline(always)]
            || words.iter().filter(|&&bits| bits != zero).count(),
        );
        let mut counts = Spare::from_iter(iter::repeat_n(0, comm.size));
        self.mpi(
            comm,
            MpiCall::Gather {
                root: None,
                part: bytes::of_one(&own),
                all: bytes::of_numbers(&mut counts),
            },
        )?;
        let total = counts::total(&counts);
        if total * size_of::<Entry<W>>() > size_of_val(words) {
            return Ok(false);
        }
        let ends = counts::ends(&counts);
        let part = |rank| counts::span(&ends, rank);
        let mut entries = Spare::from_iter(iter::repeat_n(Entry { index: 0, bits: zero }, total));
        let nonzero = words.iter_mut().zip(0..).filter(|(bits, _)| **bits != zero);
        for (entry, (bits, index)) in entries[part(comm.rank)].iter_mut().zip(nonzero) {
            *entry = Entry { index, bits: mem::take(bits) };
        }
        let span = |rank| Element::of::<Entry<W>>().bytes(part(rank));
        self.all_gather_spans_flat(comm, bytes::of_numbers(&mut entries), &span)?;
        self.took(Path::Sparse);
        for &Entry { index, bits } in entries.iter() {
            kernel.combine(
                bytes::of_numbers(&mut words[index as usize..][..1]),
                Inputs::Right(bytes::of_one(&bits)),
            );
        }
        // The sums began at +0.0, which is right unless every rank has −0.0.
        for &Entry { index, bits } in &entries[part(0)] {
            let has_it = |rank: usize| {
                let theirs = &entries[part(rank)];
                theirs
                    .binary_search_by_key(&index, |entry| entry.index)
                    .is_ok_and(|at| minus_zero == { theirs[at].bits })
            };
            if bits == minus_zero && kernel.hints().adds_floats() && (1..comm.size).all(has_it) {
                words[index as usize] = minus_zero;
            }
        }
        Ok(true)
    }
}
