//! Reductions on one host.

use std::ops::Range;

use super::geometry::LINE;
use super::meet::{Cargo, Discord, Idle, Party};
use super::memory::Memory;
use super::rounds::Round;
use crate::bytes::{Byte, Inputs};
use crate::kernel::{Kernel, Operands};
use crate::pieces::nth;
use crate::scratch::Scratch;

impl<M: Memory, I: Idle> Party<'_, M, I> {
    /// Reduces in the members' order, to the member `root` or to all. There must be two at least,
    /// and an element must be no larger than `Geometry::largest_element` allows.
    #[inline(always)]
    pub(crate) fn reduce(
        &self,
        operands: Operands<'_>,
        kernel: &impl Kernel,
        root: Option<usize>,
    ) -> Result<(), Discord> {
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
    ) -> Result<(), Discord> {
        let len = operands.input().len();
        if self.group.is_short(len) {
            let partial = &mut Scratch::new(len);
            self.walk(&mut Partial { operands, kernel, partial, merged: false })
        } else {
            self.reduce_in_slices(operands, kernel, root)
        }
    }

    /// Each member owns one slice of every round, so its work does not grow with their number. In
    /// one round all stage their inputs, in the next the owners fold, and then all fetch the results.
    fn reduce_in_slices(
        &self,
        mut operands: Operands<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) -> Result<(), Discord> {
        let (len, size, me) = (operands.input().len(), kernel.size(), self.group.index);
        let (members, geometry) = (self.group.size(), &self.node.geometry);
        // Of two ranks, the root folds as fast as the other stages, and nothing has to come back.
        let sole = root.filter(|_| members == 2);
        let owners = sole.map_or(0..members, |root| root..root + 1);
        let room = (geometry.stage / owners.len() / LINE * LINE).min(geometry.slice);
        let slice =
            room.min(len.div_ceil(owners.len()).next_multiple_of(LINE)).max(size) / size * size;
        let place = |owner: usize| (owner - owners.start) * slice.next_multiple_of(LINE);
        let span = |round: usize, owner: usize| {
            nth(round * owners.len() + owner - owners.start, slice, len)
        };
        let others = owners.clone().filter(|&owner| owner != me);
        let count = len.div_ceil(slice * owners.len()) + if sole.is_some() { 1 } else { 2 };

        self.rounds(count, |round| {
            let number = round.number;
            for owner in others.clone() {
                let part = &operands.input()[span(number, owner)];
                round.write(place(owner), part.len(), |room| room.copy_from_slice(part));
            }
            if number >= 1 && owners.contains(&me) {
                let mut own = operands.part(span(number - 1, me));
                let len = own.input().len();
                if sole.is_some() {
                    round.read(1 - me, 0, len, |theirs| own.absorb(kernel, theirs, me == 1));
                } else {
                    round.write(place(me), len, |total| {
                        fold(round, kernel, 0..members, me, place(me), own.input(), total);
                        if let Some(output) = own.output() {
                            output.copy_from_slice(total);
                        }
                    });
                }
            }
            if let Some(output) = operands.output().filter(|_| number >= 2) {
                for owner in others.clone() {
                    let part = &mut output[span(number - 2, owner)];
                    round
                        .read(owner, place(owner), part.len(), |total| part.copy_from_slice(total));
                }
            }
        })
    }
}

/// Folds, in order, this rank's `own` values and those that the others staged at `place`.
fn fold<M: Memory, I>(
    round: &Round<'_, M, I>,
    kernel: &dyn Kernel,
    members: Range<usize>,
    me: usize,
    place: usize,
    own: &[Byte],
    total: &mut [Byte],
) {
    let with = |member: usize, work: &mut dyn FnMut(&[Byte])| {
        if member == me { work(own) } else { round.read(member, place, own.len(), work) }
    };
    with(0, &mut |first| with(1, &mut |second| kernel.combine(total, Inputs::Both(first, second))));
    for member in members.skip(2) {
        with(member, &mut |next| kernel.combine(total, Inputs::Right(next)));
    }
}

/// A short reduction of two ranks, which needs no memory of its own.
struct Pair<'a, K> {
    operands: Operands<'a>,
    kernel: &'a K,
    /// Whether the peer has no use for this rank's values.
    silent: bool,
}

impl<K: Kernel> Cargo for Pair<'_, K> {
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

impl Cargo for Partial<'_> {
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
            output.copy_from_slice(result);
        }
    }
}
