//! One round between all ranks' shares and a whole array, as a gather or a scatter.

use std::ops::Range;

use super::Owners;
use crate::runtime::Agreed;
use crate::types::{Byte, Result, Scratch, bytes, copy, counts};

#[derive(Clone, Copy)]
pub(super) enum Whole {
    /// To this root, or to all.
    Gathered(Option<usize>),
    Scattered(usize),
}

impl Whole {
    pub(super) fn of(from: Owners, to: Owners) -> Option<Self> {
        match (from, to) {
            (Owners::Whole { root, .. }, _) => root.map(Self::Scattered),
            (_, Owners::Whole { root, .. }) => Some(Self::Gathered(root)),
            _ => None,
        }
    }

    /// Does what `Agreed::transfer` does with these lists, and every rank must call it.
    pub(super) fn transfer<'s, 'r>(
        self,
        call: &Agreed<'_>,
        mut sends: impl Iterator<Item = (usize, &'s [Byte])>,
        mut receives: impl Iterator<Item = (usize, &'r mut [Byte])>,
    ) -> Result<()> {
        match self {
            Self::Gathered(root) => {
                let part = sends.next().map_or(&[][..], |(_, part)| part);
                with_spans(call, part.len(), |all, span| {
                    if let Some(root) = root {
                        call.gather_spans(root, part, all, span);
                    } else {
                        copy(&mut all[span(call.comm.raw.rank)], part);
                        call.all_gather_spans_flat(&call.comm.raw, all, span)?;
                    }
                    receives.for_each(|(peer, part)| copy(part, &all[span(peer)]));
                    Ok(())
                })
            }
            Self::Scattered(root) => {
                let part = receives.next().map_or(&mut [][..], |(_, part)| part);
                with_spans(call, part.len(), |all, span| {
                    sends.for_each(|(peer, part)| copy(&mut all[span(peer)], part));
                    call.scatter_spans(root, all, span, part);
                    Ok(())
                })
            }
        }
    }
}

/// Lends room for all ranks' parts, of which this one's has `len` bytes, and the place of each.
fn with_spans(
    call: &Agreed<'_>,
    len: usize,
    work: impl FnOnce(&mut [Byte], &dyn Fn(usize) -> Range<usize>) -> Result<()>,
) -> Result<()> {
    Scratch::with(call.comm.raw.size, |ends: &mut [usize]| {
        bytes::overwrite(ends, |all| call.gather(None, bytes::of_one(&len), all))?;
        counts::accumulate(ends);
        work(&mut Scratch::new(ends[ends.len() - 1]), &|rank| counts::span(ends, rank))
    })
}
