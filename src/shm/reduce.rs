//! Reductions on one host.

use super::geometry::LINE;
use super::meet::{Idle, Mismatch, Payload, ShmCall};
use super::memory::Memory;
use super::rounds::Round;
use crate::base::simd::copy;
use crate::data::bytes::{Byte, Inputs};
use crate::data::pieces::nth;
use crate::data::scratch::Scratch;
use crate::op::kernel::{Kernel, Operands};

impl<M: Memory, I: Idle> ShmCall<'_, M, I> {
    /// Reduces in the members' order, to the member `root` or to all. There must be two at least,
    /// and an element must be no larger than `Geometry::largest_element` allows.
    #[inline(always)]
    pub(crate) fn reduce(
        &self,
        operands: Operands<'_>,
        kernel: &impl Kernel,
        root: Option<usize>,
    ) -> Result<(), Mismatch> {
        if self.group.size() == 2 && self.group.is_short(operands.input().len()) {
            self.walk(&mut Pair { operands, kernel, silent: root == Some(self.group.index) })
        } else {
            self.reduce_among_many(operands, kernel, root)
        }
    }

    fn reduce_among_many(
        &self,
        operands: Operands<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) -> Result<(), Mismatch> {
        let len = operands.input().len();
        if self.group.is_short(len) {
            let partial = &mut Scratch::new(len);
            self.walk(&mut Partial { operands, kernel, partial, merged: false })
        } else {
            self.reduce_in_slices(operands, kernel, root)
        }
    }

    /// Each member owns one slice of every round, so its work does not grow with their number. All
    /// stage their inputs, a round later the owners put the totals in their place, and all fetch those.
    fn reduce_in_slices(
        &self,
        mut operands: Operands<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) -> Result<(), Mismatch> {
        let (len, size, me) = (operands.input().len(), kernel.size(), self.group.index);
        let (members, geometry) = (self.group.size(), &self.node.geometry);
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

        self.rounds(count, |round| {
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
                    Some(_) => round.read(1 - me, 0, own.input().len(), |theirs| {
                        own.absorb(kernel, theirs, me == 1)
                    }),
                    None => self.fold(round, cell(me), own, kernel, root),
                }
            }
        })
    }

    /// Folds this rank's values and those in its `cell` of each stage, in the members' order. The
    /// total goes to its output, and to the cells of the members that get it.
    fn fold(
        &self,
        round: &Round<'_, M, I>,
        cell: usize,
        mut own: Operands<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) {
        let (members, me, len) = (self.group.size(), self.group.index, own.input().len());
        let first = usize::from(me == 0);
        round.visit(first, cell, len, |total| {
            if let (2, Operands::InPlace(own)) = (members, &mut own) {
                return if me == 0 {
                    kernel.combine_both(own, total)
                } else {
                    kernel.combine_both(total, own)
                };
            }
            for member in (0..members).filter(|&member| member != first) {
                match member {
                    0 => kernel.combine(total, Inputs::Left(own.input())),
                    _ if member == me => kernel.combine(total, Inputs::Right(own.input())),
                    _ => round
                        .read(member, cell, len, |next| kernel.combine(total, Inputs::Right(next))),
                }
            }
            for member in
                root.map_or(0..members, |root| root..root + 1).filter(|&member| member != first)
            {
                match own.output().filter(|_| member == me) {
                    Some(output) => copy(output, total),
                    None => round.visit(member, cell, len, |room| copy(room, total)),
                }
            }
        });
    }
}

/// A short reduction of two ranks, which needs no memory of its own.
struct Pair<'a, K> {
    operands: Operands<'a>,
    kernel: &'a K,
    /// Whether the peer has no use for this rank's values.
    silent: bool,
}

impl<K: Kernel> Payload for Pair<'_, K> {
    #[inline(always)]
    fn outgoing(&self) -> &[Byte] {
        if self.silent { &[] } else { self.operands.input() }
    }

    #[inline(always)]
    fn merge(&mut self, theirs: &[Byte], theirs_first: bool, _: bool) {
        self.operands.absorb(self.kernel, theirs, theirs_first);
    }

    fn replace(&mut self, _: &[Byte]) {
        unreachable!("two ranks only swap");
    }
}

/// A short reduction, which leaves the output alone until all calls are known to agree.
struct Partial<'a> {
    operands: Operands<'a>,
    kernel: &'a dyn Kernel,
    partial: &'a mut [Byte],
    merged: bool,
}

impl Payload for Partial<'_> {
    fn outgoing(&self) -> &[Byte] {
        if self.merged { self.partial } else { self.operands.input() }
    }

    fn merge(&mut self, theirs: &[Byte], theirs_first: bool, complete: bool) {
        let mut own = match self.merged {
            true => Operands::InPlace(self.partial),
            false => Operands::Into(self.operands.input(), self.partial),
        };
        own.absorb(self.kernel, theirs, theirs_first);
        self.merged = true;
        if let Some(output) = self.operands.output().filter(|_| complete) {
            output.copy_from_slice(self.partial);
        }
    }

    fn replace(&mut self, result: &[Byte]) {
        if let Some(output) = self.operands.output() {
            copy(output, result);
        }
    }
}
