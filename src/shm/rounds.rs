//! Long data moves in rounds, through the stages.
//!
//! In round k a rank has its own stage k mod 2 to itself. The other stages, filled in round k − 1,
//! are either read by all, or cut into cells that one member each may change. A call does one or the
//! other. Changing a cell in place is the faster way: a line then crosses between cores only to be
//! read, and is never fetched just to be overwritten.
//!
//! A barrier ends every round, the last one too, so no stage is in use between calls.
//! The first barrier compares the calls, and round 0 reads nothing, so a mismatch changes no buffer.

use super::meet::{Idle, Mismatch, ShmCall};
use super::memory::Memory;
use crate::data::bytes::Byte;

/// A rank's access to the stages during one round.
pub(super) struct Round<'a, M, I> {
    party: &'a ShmCall<'a, M, I>,
    pub(super) number: usize,
}

impl<M: Memory, I: Idle> ShmCall<'_, M, I> {
    pub(super) fn rounds(
        &self,
        count: usize,
        mut work: impl FnMut(&Round<'_, M, I>),
    ) -> Result<(), Mismatch> {
        for number in 0..count {
            work(&Round { party: self, number });
            self.barrier()?;
        }
        Ok(())
    }
}

impl<M: Memory, I> Round<'_, M, I> {
    /// Lends part of this rank's stage, as the round before left it. Calls must not nest.
    #[inline]
    pub(super) fn own(&self, offset: usize, len: usize, work: impl FnOnce(&mut [Byte])) {
        let at = self.locate(self.party.group.index, self.number, offset, len);
        self.party.node.memory.write(at, len, work);
    }

    /// Lends part of what `member` staged in the round before.
    #[inline]
    pub(super) fn read(
        &self,
        member: usize,
        offset: usize,
        len: usize,
        work: impl FnOnce(&[Byte]),
    ) {
        self.party.node.memory.read(self.staged(member, offset, len), len, work);
    }

    /// As [`Self::read`], for this rank's cell, which no other member touches in this round.
    #[inline]
    pub(super) fn visit(
        &self,
        member: usize,
        offset: usize,
        len: usize,
        work: impl FnOnce(&mut [Byte]),
    ) {
        self.party.node.memory.write(self.staged(member, offset, len), len, work);
    }

    #[inline]
    fn staged(&self, member: usize, offset: usize, len: usize) -> usize {
        self.locate(member, self.number.checked_sub(1).expect("round 0 reads nothing"), offset, len)
    }

    #[inline]
    fn locate(&self, member: usize, round: usize, offset: usize, len: usize) -> usize {
        let geometry = &self.party.node.geometry;
        assert!(offset + len <= geometry.stage);
        geometry.stage(self.party.group.members[member], round) + offset
    }
}
