//! Long data moves in rounds, through the two stages of each rank. README.md has the rules.

use std::ops::Range;

use super::{Groups, LINE, Memory, Node};
use crate::types::{Byte, Result, nth};

/// Some bytes of a rank's two stages, which follow each other.
#[derive(Clone, Copy)]
pub(super) struct StageCell {
    pub(super) start: usize,
    pub(super) len: usize,
}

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
    pub(super) fn rounds(&self, count: usize, mut work: impl FnMut(usize)) -> Result<()> {
        for round in 0..count {
            work(round);
            (self.barrier)()?;
        }
        Ok(())
    }

    /// The longest piece that can pass through so many `phases`.
    pub(super) fn longest_piece(&self, phases: usize) -> usize {
        2 * self.node.geometry.stage / phases / LINE * LINE
    }

    /// Passes `len` bytes through `phases` phases, in pieces of `piece` bytes. In each round `work` gets
    /// each piece that is under way: its phase, the cell that it keeps, and its span of the bytes.
    pub(super) fn pipeline(
        &self,
        len: usize,
        piece: usize,
        phases: usize,
        mut work: impl FnMut(usize, StageCell, Range<usize>),
    ) -> Result<()> {
        let (room, pieces) = (self.longest_piece(phases), len.div_ceil(piece));
        assert!(piece <= room);
        self.rounds(pieces + phases - 1, |round| {
            for index in (round + 1).saturating_sub(phases)..pieces.min(round + 1) {
                let span = nth(index, piece, len);
                let cell = StageCell { start: index % phases * room, len: span.len() };
                work(round - index, cell, span);
            }
        })
    }

    /// The `len` bytes from `offset` on in the stage that a rank fills in `round`.
    pub(super) fn cell(&self, round: usize, offset: usize, len: usize) -> StageCell {
        let stage = self.node.geometry.stage;
        assert!(offset + len <= stage);
        StageCell { start: round % 2 * stage + offset, len }
    }

    /// Lends a cell of `member`'s stages.
    ///
    /// # Safety
    ///
    /// This must be in a round, in which no other rank writes the cell, nor this one meanwhile. In
    /// round 0 it must be this rank's.
    pub(super) unsafe fn read(&self, member: usize, cell: StageCell, work: impl FnOnce(&[Byte])) {
        // SAFETY: barriers lie between this and the writes of other rounds.
        unsafe { self.node.memory.read(self.locate(member, cell), cell.len, work) };
    }

    /// As [`Self::read`], to change it.
    ///
    /// # Safety
    ///
    /// This must be in a round, in which no other rank uses the cell, nor this one meanwhile. In
    /// round 0 it must be this rank's.
    pub(super) unsafe fn write(
        &self,
        member: usize,
        cell: StageCell,
        work: impl FnOnce(&mut [Byte]),
    ) {
        // SAFETY: barriers lie between this and the uses in other rounds.
        unsafe { self.node.memory.write(self.locate(member, cell), cell.len, work) };
    }

    fn locate(&self, member: usize, cell: StageCell) -> usize {
        let geometry = &self.node.geometry;
        assert!(cell.start + cell.len <= 2 * geometry.stage);
        geometry.stages(self.members[member]) + cell.start
    }
}
