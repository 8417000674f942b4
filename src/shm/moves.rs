//! Long broadcasts and gathers on one host.

use std::ops::Range;

use super::{LINE, Memory, ShmCall};
use crate::types::{Byte, Cyclic, Result, copy, drain, nth};

impl<M: Memory> ShmCall<'_, M> {
    /// Copies the member `root`'s data to all the others. The root stages each piece, the groups hand
    /// it down if there are any, and all fetch it.
    pub(crate) fn broadcast(&self, root: usize, data: &mut [Byte]) -> Result<()> {
        let levels = self.groups.map_or(&[][..], |groups| &groups.levels);
        let last_phase = levels.len().max(1);
        let holder = levels.first().map_or(root, |group| group.holder(root));
        let slice = self.node.geometry.slice;
        let piece = if levels.is_empty() {
            // A few rounds even for a modest length, so that writing and reading overlap.
            (data.len() / 4).next_multiple_of(LINE).clamp(slice / 4, slice)
        } else {
            self.longest_piece(last_phase + 1)
        };
        // SAFETY: in the first phase only the root uses a cell. In the last it is only read, unless
        // just one rank fetches it.
        self.pipeline(data.len(), piece, last_phase + 1, |phase, cell, span| unsafe {
            let part = &mut data[span];
            if (1..last_phase).contains(&phase) {
                self.hand_down(&levels[last_phase - phase - 1..], root, cell);
            } else if self.index == root {
                if phase == 0 {
                    self.write(root, cell, |room| copy(room, part));
                }
            } else if phase == last_phase && self.members.len() == 2 {
                self.write(holder, cell, |sent| drain(part, sent, Byte::ZERO));
            } else if phase == last_phase {
                self.read(holder, cell, |sent| copy(part, sent));
            }
        })
    }

    /// Fills in the other members' parts of `all`, whose places `span` gives.
    pub(crate) fn gather_spans(
        &self,
        all: &mut [Byte],
        span: &dyn Fn(usize) -> Range<usize>,
    ) -> Result<()> {
        self.gather(
            all,
            self.node.geometry.slice,
            |member| span(member).len(),
            |member, start, all, room| copy(room, &all[span(member)][start..][..room.len()]),
            |member, start, sent, all| copy(&mut all[span(member)][start..][..sent.len()], sent),
        )
    }

    /// Fills in the blocks of `all` that `cyclic` gives to the other members.
    pub(crate) fn gather_cyclic(&self, cyclic: Cyclic, all: &mut [Byte]) -> Result<()> {
        let slice = self.node.geometry.slice;
        self.gather(
            all,
            // What one round writes of `all` stays in the cache, however many members there are.
            (2 * slice / self.members.len()).max(slice / 16).next_multiple_of(LINE),
            |member| cyclic.local_len(member),
            |member, start, all, room| cyclic.strided(member).pack(all, start, room),
            |member, start, sent, all| cyclic.strided(member).unpack(all, start, sent),
        )
    }

    /// In each round a member stages `piece` bytes of its part of `all`, and fetches what the others
    /// staged in the round before. `pack` and `unpack` get a member, and an offset in its part.
    fn gather(
        &self,
        all: &mut [Byte],
        piece: usize,
        len_of: impl Fn(usize) -> usize,
        pack: impl Fn(usize, usize, &[Byte], &mut [Byte]),
        unpack: impl Fn(usize, usize, &[Byte], &mut [Byte]),
    ) -> Result<()> {
        let (members, me) = (self.members.len(), self.index);
        let longest = (0..members).map(&len_of).max().unwrap_or(0);
        // SAFETY: two ranks use one cell each, and swap them between rounds. More ranks write their
        // own stages of this round, and only read those of the round before.
        self.rounds(longest.div_ceil(piece) + 1, |round| unsafe {
            let own = nth(round, piece, len_of(me));
            let fetched = |member| nth(round - 1, piece, len_of(member));
            if members == 2 {
                // A rank writes the cell that it has just read, as with the mailboxes.
                return self.write((me + round) % 2, self.cell(0, 0, piece), |cell| {
                    if round > 0 {
                        let theirs = fetched(1 - me);
                        unpack(1 - me, theirs.start, &cell[..theirs.len()], all);
                    }
                    pack(me, own.start, all, &mut cell[..own.len()]);
                });
            }
            self.write(me, self.cell(round, 0, own.len()), |room| pack(me, own.start, all, room));
            if round > 0 {
                for member in (me + 1..members).chain(0..me) {
                    let theirs = fetched(member);
                    let cell = self.cell(round - 1, 0, theirs.len());
                    self.read(member, cell, |sent| unpack(member, theirs.start, sent, all));
                }
            }
        })
    }
}
