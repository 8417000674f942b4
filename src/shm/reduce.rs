//! Long reductions and scans on one host.

use std::ops::Range;

use super::groups::Group;
use super::stages::StageCell;
use super::{LINE, Memory, ShmCall};
use crate::op::{Kernel, Operands};
use crate::types::{Byte, Inputs, Result, Scratch, copy, nth};

impl<M: Memory> ShmCall<'_, M> {
    /// Reduces in the members' order, to the member `root` or to all. There must be two at least,
    /// and an element must be no larger than `Geometry::largest_element` allows.
    pub(crate) fn reduce(
        &self,
        operands: Operands<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) -> Result<()> {
        if let Some(groups) = self.groups.filter(|it| it.consecutive || kernel.hints().commutes) {
            return self.reduce_in_groups(&groups.levels, operands, kernel, root);
        }
        let owners = match root {
            // Of two ranks, the root folds as fast as the other stages, and nothing has to come back.
            Some(root) if self.members.len() == 2 => root..root + 1,
            _ => 0..self.members.len(),
        };
        // SAFETY: `by_owners` lends the cell as `fold` needs it.
        self.by_owners(owners, operands, kernel, |cell, own| unsafe {
            self.fold(cell, own, kernel, root)
        })
    }

    /// Gives each member the result of those up to itself. The limits of [`Self::reduce`] apply.
    pub(crate) fn scan(&self, data: &mut [Byte], kernel: &dyn Kernel) -> Result<()> {
        // Between two ranks the data need go only one way.
        if self.members.len() == 2 {
            return self.reduce(Operands::in_place_if(self.index == 1, data), kernel, Some(1));
        }
        self.scan_with(data, kernel, |_, so_far, next| kernel.combine_both(so_far, next))
    }

    /// The same without its own values, which the first member keeps.
    pub(crate) fn exclusive_scan(&self, data: &mut [Byte], kernel: &dyn Kernel) -> Result<()> {
        if self.members.len() == 2 {
            return self.broadcast(0, data);
        }
        self.scan_with(data, kernel, |member, so_far, next| {
            if member + 1 == self.members.len() {
                return copy(next, so_far);
            }
            so_far.swap_with_slice(next);
            kernel.combine(so_far, Inputs::Left(next));
        })
    }

    /// `advance` gets each member after the first, the result so far and its values, and moves both on.
    fn scan_with(
        &self,
        data: &mut [Byte],
        kernel: &dyn Kernel,
        advance: impl Fn(usize, &mut [Byte], &mut [Byte]),
    ) -> Result<()> {
        let members = 0..self.members.len();
        self.by_owners(members.clone(), Operands::InPlace(data), kernel, |cell, mut own| {
            let mut so_far = Scratch::new(cell.len);
            for member in members.clone() {
                let mut visit = |values: &mut [Byte]| match member {
                    0 => copy(&mut so_far, values),
                    _ => advance(member, &mut so_far, values),
                };
                match own.output() {
                    Some(values) if member == self.index => visit(values),
                    // SAFETY: `by_owners` lends this rank that cell of each other stage.
                    _ => unsafe { self.write(member, cell, visit) },
                }
            }
        })
    }

    /// Each of the `owners`, which are all members or one, has a slice of every round. So the work of a member
    /// does not grow with their number. All stage their inputs, a round later the owners `fold` them, and all
    /// fetch what then stands in their place. `fold` gets a cell that no other rank uses in any stage, and
    /// this rank's own operands for it.
    fn by_owners(
        &self,
        owners: Range<usize>,
        mut operands: Operands<'_>,
        kernel: &dyn Kernel,
        fold: impl Fn(StageCell, Operands<'_>),
    ) -> Result<()> {
        let (me, phases) = (self.index, if owners.len() == 1 { 2 } else { 3 });
        let (len, size) = (operands.input().len(), kernel.size().max(1));
        let geometry = &self.node.geometry;
        // Longer slices need fewer barriers. With one or two owners, a quarter still lets the phases overlap.
        let wanted =
            len.div_ceil(4).next_multiple_of(LINE).clamp(geometry.slice, 4 * geometry.slice);
        let room = (geometry.stage / owners.len()).min(wanted) / LINE * LINE;
        let even_share = len.div_ceil(owners.len()).next_multiple_of(LINE);
        let slice = room.min(even_share).max(size) / size * size;
        // The bytes that an owner gets of what is staged in a round, and their cell in each stage.
        let span = |round, owner| nth(round * owners.len() + owner - owners.start, slice, len);
        let cell = |round, owner| {
            let offset = (owner - owners.start) * slice.next_multiple_of(LINE);
            self.cell(round, offset, span(round, owner).len())
        };

        // SAFETY: a rank has its stage of this round to itself, which is also that of two rounds ago.
        // Of the stages of the round before it uses only its own cells, and cells do not overlap.
        self.rounds(len.div_ceil(slice * owners.len()) + phases - 1, |round| unsafe {
            for owner in owners.clone().filter(|&owner| owner != me) {
                if round >= 2
                    && let Some(output) = operands.output()
                {
                    let part = &mut output[span(round - 2, owner)];
                    self.read(me, cell(round - 2, owner), |total| copy(part, total));
                }
                let part = &operands.input()[span(round, owner)];
                self.write(me, cell(round, owner), |room| copy(room, part));
            }
            if round >= 1 && owners.contains(&me) {
                fold(cell(round - 1, me), operands.part(span(round - 1, me)));
            }
        })
    }

    /// Folds this rank's values and those in its `cell` of each other stage, in the members' order.
    /// The total goes to its output, and to the cells of the members that get it.
    ///
    /// # Safety
    ///
    /// This must be in a round after the first, in which no other rank uses that cell.
    unsafe fn fold(
        &self,
        cell: StageCell,
        mut own: Operands<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) {
        let (members, me) = (self.members.len(), self.index);
        let first_other = usize::from(me == 0);
        // SAFETY: the cells are this rank's, and the inner loops leave out the one that is lent.
        unsafe {
            self.write(first_other, cell, |total| {
                // Two ranks need one pass. Even if the other does not get the total, changing its lines
                // speeds their way back, as in `drain`.
                if members == 2 {
                    match &mut own {
                        Operands::InPlace(own) if me == 0 => {
                            return kernel.combine_both(own, total);
                        }
                        Operands::InPlace(own) => return kernel.combine_both(total, own),
                        _ if root.is_some() => return own.absorb(kernel, total, me == 1),
                        _ => {}
                    }
                }
                for member in (0..members).filter(|&member| member != first_other) {
                    let mut add = |inputs: Inputs<'_>| kernel.combine(total, inputs);
                    match member {
                        0 => add(Inputs::Left(own.input())),
                        _ if member == me => add(Inputs::Right(own.input())),
                        _ => self.read(member, cell, |next| add(Inputs::Right(next))),
                    }
                }
                let receivers = root.map_or(0..members, |root| root..root + 1);
                for member in receivers.filter(|&member| member != first_other) {
                    match own.output() {
                        Some(output) if member == me => copy(output, total),
                        _ => self.write(member, cell, |room| copy(room, total)),
                    }
                }
            });
        }
    }

    /// Each piece is staged, folded at each of the `levels`, handed down if all get it, and fetched.
    fn reduce_in_groups(
        &self,
        levels: &[Group],
        mut operands: Operands<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) -> Result<()> {
        let (me, size) = (self.index, kernel.size().max(1));
        let (last_phase, holder) = match root {
            Some(_) => (levels.len() + 1, 0),
            None => (2 * levels.len(), levels[0].members[0]),
        };
        let piece = self.longest_piece(last_phase + 1) / size * size;
        // SAFETY: in each phase a cell is either only read, or cut into one share for each worker.
        self.pipeline(operands.input().len(), piece, last_phase + 1, |phase, cell, span| unsafe {
            if phase == 0 {
                self.write(me, cell, |room| copy(room, &operands.input()[span]));
            } else if let Some(group) = levels.get(phase - 1) {
                // Above the lowest level only the first group works, so the others send only once.
                let workers = &levels[phase.saturating_sub(2)];
                let share = workers.share(me, cell, size);
                if workers.members[0] == group.members[0] && group.firsts.len() > 1 {
                    self.write(group.firsts[0], share, |total| {
                        for &next in &group.firsts[1..] {
                            self.read(next, share, |next| {
                                kernel.combine(total, Inputs::Right(next))
                            });
                        }
                    });
                }
            } else if phase < last_phase {
                self.hand_down(&levels[last_phase - phase - 1..], 0, cell);
            } else if let Some(output) = operands.output() {
                self.read(holder, cell, |total| copy(&mut output[span], total));
            }
        })
    }
}
