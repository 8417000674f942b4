//! Broadcasts and gathers on one host.

use std::ops::Range;

use super::geometry::LINE;
use super::meet::{Idle, Mismatch, Payload, ShmCall};
use super::memory::Memory;
use crate::base::simd::copy;
use crate::data::bytes::Byte;
use crate::data::pieces::nth;
use crate::data::scratch::Scratch;
use crate::distribution::stride::Cyclic;

impl<M: Memory, I: Idle> ShmCall<'_, M, I> {
    /// Joins the members' short parts in their order. This rank's is `all[own]`, and may be empty.
    /// After a discord `all` holds nothing of use.
    #[inline]
    pub(crate) fn join(&self, all: &mut [Byte], own: Range<usize>) -> Result<(), Mismatch> {
        self.walk(&mut Joined { all, known: own })
    }

    /// Copies the member `root`'s data to all the others.
    #[inline]
    pub(crate) fn broadcast(&self, root: usize, data: &mut [Byte]) -> Result<(), Mismatch> {
        let (len, sends) = (data.len(), root == self.group.index);
        if self.group.is_short(len) && self.group.size() == 2 {
            return self.join(data, if sends { 0..len } else { nothing(root == 0, len) });
        }
        if self.group.is_short(len) {
            let shared = &mut Scratch::new(len);
            if sends {
                shared.copy_from_slice(data);
            }
            self.join(shared, if sends { 0..len } else { nothing(root < self.group.index, len) })?;
            data.copy_from_slice(shared);
            return Ok(());
        }
        // A few rounds even for a modest length, so that writing and reading overlap.
        let slice = self.node.geometry.slice;
        let step = (len / 4).next_multiple_of(LINE).clamp(slice / 4, slice);
        self.rounds(len.div_ceil(step) + 1, |round| {
            if sends {
                let part = &data[nth(round.number, step, len)];
                round.own(0, part.len(), |room| copy(room, part));
            } else if round.number >= 1 {
                let part = &mut data[nth(round.number - 1, step, len)];
                round.read(root, 0, part.len(), |sent| copy(part, sent));
            }
        })
    }

    /// Fills in the blocks of `all` that `cyclic` deals to the other members.
    pub(crate) fn gather_cyclic(&self, cyclic: Cyclic, all: &mut [Byte]) -> Result<(), Mismatch> {
        let (members, me, slice) = (self.group.size(), self.group.index, self.node.geometry.slice);
        // What one round writes of `all` stays in the cache, however many members there are.
        let step = (2 * slice / members).max(slice / 16).next_multiple_of(LINE);
        let span = |round: usize, member: usize| nth(round, step, cyclic.local_len(member));
        self.rounds(cyclic.local_len(0).div_ceil(step) + 1, |round| {
            let own = span(round.number, me);
            if members == 2 {
                // Two cells change hands, as the mailboxes do.
                let theirs =
                    round.number.checked_sub(1).map_or(0..0, |before| span(before, 1 - me));
                let trade = |cell: &mut [Byte]| {
                    cyclic.unpack(1 - me, theirs.start, &cell[..theirs.len()], all);
                    cyclic.pack(me, own.start, all, &mut cell[..own.len()]);
                };
                return match round.number % 2 {
                    0 => round.own(0, step, trade),
                    _ => round.visit(1 - me, 0, step, trade),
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

/// The empty part of a rank that stands behind the root, or before it.
fn nothing(behind: bool, len: usize) -> Range<usize> {
    if behind { len..len } else { 0..0 }
}

struct Joined<'a> {
    all: &'a mut [Byte],
    known: Range<usize>,
}

impl Payload for Joined<'_> {
    #[inline(always)]
    fn outgoing(&self) -> &[Byte] {
        &self.all[self.known.clone()]
    }

    #[inline(always)]
    fn merge(&mut self, theirs: &[Byte], theirs_first: bool, _: bool) {
        let start = if theirs_first { self.known.start - theirs.len() } else { self.known.end };
        copy(&mut self.all[start..start + theirs.len()], theirs);
        self.known = self.known.start.min(start)..self.known.end.max(start + theirs.len());
    }

    fn replace(&mut self, result: &[Byte]) {
        copy(self.all, result);
    }
}
