//! Groups the ranks of a host by the caches, NUMA nodes and sockets that they share.
//!
//! Long reductions and broadcasts go from group to group, so that their bytes cross each boundary once
//! in each direction. A group holds a piece in a cell of one member, and its members share the work on it.

use super::stages::StageCell;
use super::{LINE, Memory, ShmCall};
use crate::types::{copy, nth};

/// The socket, the NUMA node and the last cache on which a rank runs.
pub(crate) type Place = [u32; 3];

/// This rank's group at one level. All numbers are places among the host's members.
pub(super) struct Group {
    pub(super) members: Vec<usize>,
    /// The first member of each group of the level below.
    pub(super) firsts: Vec<usize>,
}

/// This rank's groups, from the narrowest to the whole host. All ranks have equally many.
pub(crate) struct Groups {
    pub(super) levels: Vec<Group>,
    /// Whether the members of every group follow each other, so that the groups keep rank order.
    pub(super) consecutive: bool,
    /// The number of groups at the lowest level.
    pub(crate) count: usize,
}

impl Groups {
    /// `None` if all members share everything, or none shares anything.
    pub(crate) fn new(places: &[Place], index: usize) -> Option<Self> {
        // For each level, the first member of each member's group. It starts with each on its own.
        let mut partitions = vec![Vec::from_iter(0..places.len())];
        for depth in (0..=places[index].len()).rev() {
            let first = |own: &Place| places.iter().position(|it| it[..depth] == own[..depth]);
            partitions.push(places.iter().filter_map(first).collect());
        }
        partitions.dedup();
        let group = |(below, level): (&Vec<usize>, &Vec<usize>)| {
            let members = Vec::from_iter((0..places.len()).filter(|&at| level[at] == level[index]));
            let firsts = members.iter().copied().filter(|&at| below[at] == at).collect();
            Group { members, firsts }
        };
        (partitions.len() > 2).then(|| Self {
            levels: partitions.iter().zip(&partitions[1..]).map(group).collect(),
            consecutive: partitions.iter().all(|firsts| firsts.is_sorted()),
            count: (0..places.len()).filter(|&at| partitions[1][at] == at).count(),
        })
    }
}

impl Group {
    /// The member that holds the group's copy of what `root` sends.
    pub(super) fn holder(&self, root: usize) -> usize {
        if self.members.binary_search(&root).is_ok() { root } else { self.members[0] }
    }

    /// The part of `cell` on which `member` works, in whole elements of `size` bytes.
    pub(super) fn share(&self, member: usize, cell: StageCell, size: usize) -> StageCell {
        let place = self.members.partition_point(|&it| it < member);
        let each = cell.len.div_ceil(self.members.len()).next_multiple_of(LINE);
        let part = nth(place, each.next_multiple_of(size), cell.len);
        StageCell { start: cell.start + part.start, len: part.len() }
    }
}

impl<M: Memory> ShmCall<'_, M> {
    /// The first of `levels` fetches its copy of what `root` sends from the second.
    ///
    /// # Safety
    ///
    /// All members must do this, and nothing else, with this cell in a round after the first.
    pub(super) unsafe fn hand_down(&self, levels: &[Group], root: usize, cell: StageCell) {
        let (to, from) = (levels[0].holder(root), levels[1].holder(root));
        let share = levels[0].share(self.index, cell, 1);
        if to != from {
            // SAFETY: shares do not overlap. `from` also holds for its own narrower group, so nobody
            // writes its cell.
            unsafe {
                self.read(from, share, |sent| self.write(to, share, |room| copy(room, sent)))
            };
        }
    }
}
