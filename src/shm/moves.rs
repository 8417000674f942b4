//! Long broadcasts and gathers on one host.

use std::ops::Range;

use super::geometry::LINE;
use super::{Memory, ShmCall};
use crate::types::{Byte, Cyclic, Result, copy, drain, nth};

impl<M: Memory> ShmCall<'_, M> {
    /// Copies the member `root`'s data to all the others.
    pub(crate) fn broadcast(&self, root: usize, data: &mut [Byte]) -> Result<()> {
        if let Some(groups) = self.groups {
            return self.broadcast_in_groups(groups, root, data);
        }
        // A few rounds even for a modest length, so that writing and reading overlap.
        let (len, slice) = (data.len(), self.node.geometry.slice);
        let step = (len / 4).next_multiple_of(LINE).clamp(slice / 4, slice);
        // SAFETY: of two ranks only the other one uses a stage of the round before. More only read.
        self.rounds(len.div_ceil(step) + 1, |round| unsafe {
            if root == self.index {
                let part = &data[nth(round.number, step, len)];
                round.own(0, part.len(), |room| copy(room, part));
            } else if round.number >= 1 {
                let part = &mut data[nth(round.number - 1, step, len)];
                match self.members.len() {
                    2 => round.update(root, 0, part.len(), |sent| drain(part, sent, Byte::ZERO)),
                    _ => round.read(root, 0, part.len(), |sent| copy(part, sent)),
                }
            }
        })
    }

    /// Fills in the other members' parts of `all`, whose places `span` gives.
    pub(crate) fn gather_spans(
        &self,
        all: &mut [Byte],
        span: &dyn Fn(usize) -> Range<usize>,
    ) -> Result<()> {
        let (members, me, step) = (self.members.len(), self.index, self.node.geometry.slice);
        let longest = (0..members).map(|member| span(member).len()).max().unwrap_or(0);
        // SAFETY: a stage of the round before is only read.
        self.rounds(longest.div_ceil(step) + 1, |round| unsafe {
            let own = &all[span(me)];
            let own = &own[nth(round.number, step, own.len())];
            round.own(0, own.len(), |room| copy(room, own));
            for member in (me + 1..members).chain(0..me).filter(|_| round.number >= 1) {
                let theirs = &mut all[span(member)];
                let part = nth(round.number - 1, step, theirs.len());
                round.read(member, 0, part.len(), |sent| copy(&mut theirs[part], sent));
            }
        })
    }

    /// Fills in the blocks of `all` that `cyclic` gives to the other members.
    pub(crate) fn gather_cyclic(&self, cyclic: Cyclic, all: &mut [Byte]) -> Result<()> {
        let (members, me, slice) = (self.members.len(), self.index, self.node.geometry.slice);
        // What one round writes of `all` stays in the cache, however many members there are.
        let step = (2 * slice / members).max(slice / 16).next_multiple_of(LINE);
        let span = |round: usize, member: usize| nth(round, step, cyclic.local_len(member));
        // SAFETY: of two ranks only the other one uses a stage of the round before. More only read.
        self.rounds(cyclic.local_len(0).div_ceil(step) + 1, |round| unsafe {
            let own = span(round.number, me);
            if members == 2 {
                // A rank writes the cell that it has just read, as with the mailboxes.
                let theirs =
                    round.number.checked_sub(1).map_or(0..0, |before| span(before, 1 - me));
                let swap = |cell: &mut [Byte]| {
                    cyclic.unpack(1 - me, theirs.start, &cell[..theirs.len()], all);
                    cyclic.pack(me, own.start, all, &mut cell[..own.len()]);
                };
                return match round.number % 2 {
                    0 => round.own(0, step, swap),
                    _ => round.update(1 - me, 0, step, swap),
                };
            }
            round.own(0, own.len(), |room| cyclic.pack(me, own.start, all, room));
            for member in (0..members).filter(|&member| member != me && round.number >= 1) {
                let part = span(round.number - 1, member);
                round.read(member, 0, part.len(), |sent| {
                    cyclic.unpack(member, part.start, sent, all)
                });
            }
        })
    }
}
