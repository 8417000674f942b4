//! Long reductions on one host.

use super::geometry::LINE;
use super::stages::Round;
use super::{Memory, ShmCall};
use crate::op::{Kernel, Operands};
use crate::types::{Inputs, Result, copy, nth};

impl<M: Memory> ShmCall<'_, M> {
    /// Reduces in the members' order, to the member `root` or to all. There must be two at least,
    /// and an element must be no larger than `Geometry::largest_element` allows.
    ///
    /// Each member owns one slice of every round, so its work does not grow with their number. All
    /// stage their inputs, a round later the owners put the totals in their place, and all fetch those.
    pub(crate) fn reduce(
        &self,
        mut operands: Operands<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) -> Result<()> {
        if let Some(groups) = self.groups.filter(|it| it.consecutive || kernel.hints().commutes) {
            return self.reduce_in_groups(groups, operands, kernel, root);
        }
        let (len, size, me) = (operands.input().len(), kernel.size().max(1), self.index);
        let (members, geometry) = (self.members.len(), &self.node.geometry);
        // Of two ranks, the root folds as fast as the other stages, and nothing has to come back.
        let sole = root.filter(|_| members == 2);
        let owners = sole.map_or(0..members, |root| root..root + 1);
        let room = (geometry.stage / owners.len() / LINE * LINE).min(geometry.slice);
        let slice =
            room.min(len.div_ceil(owners.len()).next_multiple_of(LINE)).max(size) / size * size;
        let cell = |owner: usize| (owner - owners.start) * slice.next_multiple_of(LINE);
        let span = |round: usize, owner: usize| {
            nth(round * owners.len() + owner - owners.start, slice, len)
        };
        let count = len.div_ceil(slice * owners.len()) + if sole.is_some() { 1 } else { 2 };

        // SAFETY: cells do not overlap, and of the others' stages a rank uses only its own cell.
        self.rounds(count, |round| unsafe {
            let number = round.number;
            for owner in owners.clone().filter(|&owner| owner != me) {
                if let Some(output) = operands.output().filter(|_| number >= 2) {
                    let part = &mut output[span(number - 2, owner)];
                    round.own(cell(owner), part.len(), |total| copy(part, total));
                }
                let part = &operands.input()[span(number, owner)];
                round.own(cell(owner), part.len(), |room| copy(room, part));
            }
            if number >= 1 && owners.contains(&me) {
                let mut own = operands.part(span(number - 1, me));
                match sole {
                    // Changing the other's lines speeds their way back, as in `drain`.
                    Some(_) => {
                        round.update(1 - me, 0, own.input().len(), |theirs| match (&mut own, me) {
                            (Operands::InPlace(own), 0) => kernel.combine_both(own, theirs),
                            (Operands::InPlace(own), _) => kernel.combine_both(theirs, own),
                            _ => own.absorb(kernel, theirs, me == 1),
                        })
                    }
                    None => self.fold(&round, cell(me), own, kernel, root),
                }
            }
        })
    }

    /// Folds this rank's values and those in its `cell` of each stage, in the members' order. The
    /// total goes to its output, and to the cells of the members that get it.
    ///
    /// # Safety
    ///
    /// No other rank may use that cell in this round.
    unsafe fn fold(
        &self,
        round: &Round<'_, M>,
        cell: usize,
        mut own: Operands<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) {
        let (members, me, len) = (self.members.len(), self.index, own.input().len());
        let first = usize::from(me == 0);
        // SAFETY: the cells are this rank's, and the inner loops leave out the one that is lent.
        unsafe {
            round.update(first, cell, len, |total| {
                match (members, me, &mut own) {
                    (2, 0, Operands::InPlace(own)) => return kernel.combine_both(own, total),
                    (2, _, Operands::InPlace(own)) => return kernel.combine_both(total, own),
                    _ => {}
                }
                for member in (0..members).filter(|&member| member != first) {
                    let mut add = |inputs: Inputs<'_>| kernel.combine(total, inputs);
                    match member {
                        0 => add(Inputs::Left(own.input())),
                        _ if member == me => add(Inputs::Right(own.input())),
                        _ => round.read(member, cell, len, |next| add(Inputs::Right(next))),
                    }
                }
                let receivers = root.map_or(0..members, |root| root..root + 1);
                for member in receivers.filter(|&member| member != first) {
                    match own.output().filter(|_| member == me) {
                        Some(output) => copy(output, total),
                        None => round.update(member, cell, len, |room| copy(room, total)),
                    }
                }
            });
        }
    }
}
