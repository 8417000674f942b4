//! Long data moves in rounds, through the two stages of each rank. README.md has the rules.

use super::{Groups, Memory, Node};
use crate::types::{Byte, Result};

/// The ranks of one communicator on this host.
pub(crate) struct HostRanks {
    /// Each member's number on the host, in the communicator's order.
    pub(crate) members: Vec<usize>,
    /// This rank's place in `members`.
    pub(crate) index: usize,
    pub(crate) groups: Option<Groups>,
}

/// This rank's part in one call that uses the stages.
pub(crate) struct ShmCall<'a, M> {
    pub(super) node: &'a Node<M>,
    pub(super) members: &'a [usize],
    pub(super) index: usize,
    pub(super) groups: Option<&'a Groups>,
    barrier: &'a dyn Fn() -> Result<()>,
}

impl<'a, M: Memory> ShmCall<'a, M> {
    /// # Safety
    ///
    /// `barrier` must succeed only once all of `host` have called it, from the same method of this
    /// type with the same lengths and root. Calls must not nest.
    pub(crate) unsafe fn new(
        node: &'a Node<M>,
        host: &'a HostRanks,
        barrier: &'a dyn Fn() -> Result<()>,
    ) -> Self {
        assert_eq!(host.members[host.index], node.rank);
        let HostRanks { members, index, groups } = host;
        Self { node, members, index: *index, groups: groups.as_ref(), barrier }
    }

    /// A barrier ends every round, the last one too, so no stage is in use between calls.
    pub(super) fn rounds(&self, count: usize, mut work: impl FnMut(Round<'_, M>)) -> Result<()> {
        (0..count).try_for_each(|number| {
            work(Round { call: self, number });
            (self.barrier)()
        })
    }
}

/// A rank's access to the stages during one round.
pub(super) struct Round<'a, M> {
    call: &'a ShmCall<'a, M>,
    pub(super) number: usize,
}

impl<M: Memory> Round<'_, M> {
    /// Lends part of this rank's stage, as the round before left it.
    ///
    /// # Safety
    ///
    /// Calls must not nest.
    pub(super) unsafe fn own(&self, offset: usize, len: usize, work: impl FnOnce(&mut [Byte])) {
        let at = self.locate(self.call.index, 0, offset, len);
        // SAFETY: the other ranks use only the stages of the round before.
        unsafe { self.call.node.memory.write(at, len, work) };
    }

    /// Lends part of what `member` staged in the round before.
    ///
    /// # Safety
    ///
    /// No rank may `update` those bytes meanwhile.
    pub(super) unsafe fn read(
        &self,
        member: usize,
        at: usize,
        len: usize,
        work: impl FnOnce(&[Byte]),
    ) {
        // SAFETY: a barrier lies between this and the owner's writes.
        unsafe { self.call.node.memory.read(self.locate(member, 1, at, len), len, work) };
    }

    /// As [`Self::read`], to change them.
    ///
    /// # Safety
    ///
    /// No other rank may use those bytes in this round, and this rank not meanwhile.
    pub(super) unsafe fn update(
        &self,
        member: usize,
        at: usize,
        len: usize,
        work: impl FnOnce(&mut [Byte]),
    ) {
        // SAFETY: as for `read`.
        unsafe { self.call.node.memory.write(self.locate(member, 1, at, len), len, work) };
    }

    /// Lends part of `member`'s two stages, taken as one.
    ///
    /// # Safety
    ///
    /// No rank may write those bytes in this round, and in round 0 they must be this rank's.
    pub(super) unsafe fn read_any(
        &self,
        member: usize,
        at: usize,
        len: usize,
        work: impl FnOnce(&[Byte]),
    ) {
        // SAFETY: barriers lie between this and all writes.
        unsafe { self.call.node.memory.read(self.locate_any(member, at, len), len, work) };
    }

    /// As [`Self::read_any`], to change them.
    ///
    /// # Safety
    ///
    /// Nothing else may use those bytes in this round, and in round 0 they must be this rank's.
    pub(super) unsafe fn write_any(
        &self,
        member: usize,
        at: usize,
        len: usize,
        work: impl FnOnce(&mut [Byte]),
    ) {
        // SAFETY: barriers lie between this and all other uses.
        unsafe { self.call.node.memory.write(self.locate_any(member, at, len), len, work) };
    }

    fn locate_any(&self, member: usize, offset: usize, len: usize) -> usize {
        let geometry = &self.call.node.geometry;
        assert!(offset + len <= 2 * geometry.stage);
        geometry.stage(self.call.members[member], 0) + offset
    }

    /// The place of `offset` in the stage that `member` had `ago` rounds before this one.
    fn locate(&self, member: usize, ago: usize, offset: usize, len: usize) -> usize {
        let geometry = &self.call.node.geometry;
        assert!(offset + len <= geometry.stage && ago <= self.number);
        geometry.stage(self.call.members[member], self.number - ago) + offset
    }
}
