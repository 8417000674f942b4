//! One round between all ranks' shares and a whole array, as a gather or a scatter.

use super::Owners;
use crate::Result;
use crate::extend::{Agreed, Byte, Scratch, copy, counts};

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
        let (sent, received) = match self {
            Self::Gathered(_) => (sends.next().map_or(&[][..], |(_, part)| part), &mut [][..]),
            Self::Scattered(_) => (&[][..], receives.next().map_or(&mut [][..], |(_, part)| part)),
        };
        let ends = counts::ends(&call.all_gather_value(sent.len() + received.len())?);
        let span = &|rank| counts::span(&ends, rank);
        let mut all = Scratch::new(ends[ends.len() - 1]);
        match self {
            Self::Gathered(root) => {
                call.gather_parts(root, sent, &mut all, span)?;
                receives.for_each(|(peer, part)| copy(part, &all[span(peer)]));
            }
            Self::Scattered(root) => {
                sends.for_each(|(peer, part)| copy(&mut all[span(peer)], part));
                call.scatter_spans(root, &all, span, received);
            }
        }
        Ok(())
    }
}
