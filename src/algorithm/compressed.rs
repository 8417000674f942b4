//! Sums that put fewer bytes on the network.

use crate::op::{Kernel, Operands, Sum, Typed};
use crate::profile::Path;
use crate::runtime::Agreed;
use crate::sys::{self, MpiCall};
use crate::types::{Byte, Datatype, Inputs, Result, Scratch, bytes, vectorised};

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
        Scratch::with(wide.len(), |narrow: &mut [f32]| {
            narrow.iter_mut().zip(&*wide).for_each(|(narrow, wide)| *narrow = *wide as f32);
            bytes::overwrite(narrow, |data| {
                self.reduce_dense(comm, Operands::InPlace(data), &Typed::<f32, _>::new(Sum), None)
            })?;
            wide.iter_mut().zip(&*narrow).for_each(|(wide, narrow)| *wide = f64::from(*narrow));
            Ok(())
        })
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
            || words.iter().filter(|&&bits| bits != zero).count() as u32,
        );
        Scratch::with(comm.size + 1, |ends: &mut [u32]| {
            bytes::overwrite(&mut ends[1..], |all| {
                self.mpi(comm, MpiCall::Gather { root: None, part: bytes::of_one(&own), all })
            })?;
            let total: usize = ends[1..].iter().map(|&count| count as usize).sum();
            if total * size_of::<Entry<W>>() > size_of_val(words) {
                return Ok(false);
            }
            ends[0] = 0;
            (0..comm.size).for_each(|rank| ends[rank + 1] += ends[rank]);
            let part = |rank: usize| ends[rank] as usize..ends[rank + 1] as usize;
            Scratch::with(total, |entries: &mut [Entry<W>]| {
                let nonzero = words.iter_mut().zip(0..).filter(|(bits, _)| **bits != zero);
                for (entry, (bits, index)) in entries[part(comm.rank)].iter_mut().zip(nonzero) {
                    *entry = Entry { index, bits: std::mem::take(bits) };
                }
                let size = size_of::<Entry<W>>();
                let span = |rank: usize| part(rank).start * size..part(rank).end * size;
                bytes::overwrite(entries, |all| self.all_gather_spans_flat(comm, all, span))?;
                self.took(Path::Sparse);

                for &Entry { index, bits } in &*entries {
                    bytes::overwrite(&mut words[index as usize..][..1], |sum| {
                        kernel.combine(sum, Inputs::Right(bytes::of_one(&bits)));
                        Ok(())
                    })?;
                }
                // The sums began at +0.0, which is right unless every rank has −0.0.
                for &Entry { index, bits } in &entries[part(0)] {
                    let has_it = |rank: usize| {
                        let theirs = &entries[part(rank)];
                        let found = theirs.binary_search_by_key(&index, |entry| entry.index);
                        found.is_ok_and(|at| minus_zero == { theirs[at].bits })
                    };
                    if bits == minus_zero
                        && kernel.hints().adds_floats()
                        && (1..comm.size).all(has_it)
                    {
                        words[index as usize] = minus_zero;
                    }
                }
                Ok(true)
            })
        })
    }
}
