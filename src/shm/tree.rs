//! Long reductions and broadcasts that go from group to group, so that their bytes cross each
//! boundary between caches or sockets once in each direction.
//!
//! A piece passes one phase in each round, and keeps one cell of the stages for all of them. A group
//! holds its values in that cell of one member, and its members share the work on them.

use std::ops::Range;

use super::geometry::LINE;
use super::groups::{Group, Groups};
use super::stages::Round;
use super::{Memory, ShmCall};
use crate::op::{Kernel, Operands};
use crate::types::{Byte, Inputs, Result, copy, nth};

/// One piece of the data, in one round.
struct Piece<'a, M> {
    round: &'a Round<'a, M>,
    cell: usize,
    span: Range<usize>,
}

impl Group {
    /// The member that holds the group's copy of what `root` sends.
    fn holder(&self, root: usize) -> usize {
        if self.members.binary_search(&root).is_ok() { root } else { self.members[0] }
    }

    /// Where `member`'s share of `piece` starts in the stages, and its length.
    fn share<M>(&self, member: usize, piece: &Piece<'_, M>, size: usize) -> (usize, usize) {
        let (place, len) = (self.members.partition_point(|&it| it < member), piece.span.len());
        let each = len.div_ceil(self.members.len()).next_multiple_of(LINE).next_multiple_of(size);
        let part = nth(place, each, len);
        (piece.cell + part.start, part.len())
    }
}

impl<M: Memory> ShmCall<'_, M> {
    /// Passes `len` bytes, in pieces of whole elements of `size` bytes, through `phases` phases.
    fn pipeline(
        &self,
        (len, size): (usize, usize),
        phases: usize,
        mut work: impl FnMut(usize, Piece<'_, M>),
    ) -> Result<()> {
        let room = 2 * self.node.geometry.stage / phases / LINE * LINE;
        let (step, count) = (room / size * size, len.div_ceil(room / size * size));
        self.rounds(count + phases - 1, |round| {
            for index in (round.number + 1).saturating_sub(phases)..count.min(round.number + 1) {
                let (cell, span) = (index % phases * room, nth(index, step, len));
                work(round.number - index, Piece { round: &round, cell, span });
            }
        })
    }

    pub(super) fn reduce_in_groups(
        &self,
        groups: &Groups,
        mut operands: Operands<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) -> Result<()> {
        let (levels, me, size) = (&groups.levels, self.index, kernel.size().max(1));
        let phases = levels.len() + if root.is_some() { 2 } else { levels.len() + 1 };
        // SAFETY: in each phase a cell is either only read, or cut into one share for each worker.
        self.pipeline((operands.input().len(), size), phases, |phase, piece| unsafe {
            let (Piece { round, cell, .. }, span) = (&piece, piece.span.clone());
            if phase == 0 {
                round.write_any(me, *cell, span.len(), |room| copy(room, &operands.input()[span]));
            } else if let Some(group) = levels.get(phase - 1) {
                // Above the lowest level only the first group works, so the others send only once.
                let workers = &levels[phase.saturating_sub(2)];
                let (at, len) = workers.share(me, &piece, size);
                if workers.members[0] == group.members[0] && group.firsts.len() > 1 {
                    round.write_any(group.firsts[0], at, len, |total| {
                        for &next in &group.firsts[1..] {
                            round.read_any(next, at, len, |next| {
                                kernel.combine(total, Inputs::Right(next))
                            });
                        }
                    });
                }
            } else if phase + 1 < phases {
                self.hand_down(&levels[phases - phase - 2..], 0, &piece);
            } else if let Some(output) = operands.output() {
                let holder = if root.is_some() { 0 } else { levels[0].members[0] };
                round.read_any(holder, *cell, span.len(), |total| copy(&mut output[span], total));
            }
        })
    }

    pub(super) fn broadcast_in_groups(
        &self,
        groups: &Groups,
        root: usize,
        data: &mut [Byte],
    ) -> Result<()> {
        let (levels, is_root) = (&groups.levels, root == self.index);
        // SAFETY: as for the reduction.
        self.pipeline((data.len(), 1), levels.len() + 1, |phase, piece| unsafe {
            let (Piece { round, cell, .. }, part) = (&piece, &mut data[piece.span.clone()]);
            if phase == 0 && is_root {
                round.write_any(root, *cell, part.len(), |room| copy(room, part));
            } else if (1..levels.len()).contains(&phase) {
                self.hand_down(&levels[levels.len() - phase - 1..], root, &piece);
            } else if phase > 0 && !is_root {
                round.read_any(levels[0].holder(root), *cell, part.len(), |sent| copy(part, sent));
            }
        })
    }

    /// The first of `levels` fetches its copy of what `root` sends from the second.
    ///
    /// # Safety
    ///
    /// All members must do so with this piece in this round.
    unsafe fn hand_down(&self, levels: &[Group], root: usize, piece: &Piece<'_, M>) {
        let (to, from) = (levels[0].holder(root), levels[1].holder(root));
        let (at, len) = levels[0].share(self.index, piece, 1);
        if to != from {
            // SAFETY: `from` also holds for its own narrower group, so nobody writes its cell.
            unsafe {
                piece.round.read_any(from, at, len, |sent| {
                    piece.round.write_any(to, at, len, |room| copy(room, sent))
                })
            };
        }
    }
}
