//! Long data moves in rounds, through the stages.
//!
//! In round k a rank writes only its own stage k mod 2, and reads only what the members wrote in
//! round k − 1. A barrier ends every round, the last one too, so no stage is in use between calls.
//! The first barrier compares the calls, and round 0 reads nothing, so a mismatch changes no buffer.

use super::meet::{Discord, Idle, Party};
use super::memory::Memory;
use crate::bytes::Byte;

/// A rank's access to the stages during one round.
pub(super) struct Round<'a, M, I> {
    party: &'a Party<'a, M, I>,
    pub(super) number: usize,
}

impl<M: Memory, I: Idle> Party<'_, M, I> {
    pub(super) fn rounds(
        &self,
        count: usize,
        mut work: impl FnMut(&Round<'_, M, I>),
    ) -> Result<(), Discord> {
        for number in 0..count {
            work(&Round { party: self, number });
            self.barrier()?;
        }
        Ok(())
    }
}

impl<M: Memory, I> Round<'_, M, I> {
    /// Lends part of this rank's stage. Calls must not nest.
    #[inline]
    pub(super) fn write(&self, offset: usize, len: usize, work: impl FnOnce(&mut [Byte])) {
        let at = self.locate(self.party.group.index, self.number, offset, len);
        self.party.node.memory.write(at, len, work);
    }

    /// Lends part of what `member` wrote in the round before.
    #[inline]
    pub(super) fn read(
        &self,
        member: usize,
        offset: usize,
        len: usize,
        work: impl FnOnce(&[Byte]),
    ) {
        let before = self.number.checked_sub(1).expect("round 0 reads nothing");
        self.party.node.memory.read(self.locate(member, before, offset, len), len, work);
    }

    #[inline]
    fn locate(&self, member: usize, round: usize, offset: usize, len: usize) -> usize {
        let geometry = &self.party.node.geometry;
        assert!(offset + len <= geometry.stage);
        geometry.stage(self.party.group.members[member], round) + offset
    }
}
