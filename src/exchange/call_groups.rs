//! Ranks grouped by their calls, for reports. Lists merge, and their size does not grow with the ranks.

use rankwise_derive::Datatype;

use crate::types::{Datatype, bytes};

/// The first items of a list, and its whole length.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(crate) struct Sample<T, const N: usize> {
    first: [T; N],
    len: u32,
}

impl<T: Copy, const N: usize> Sample<T, N> {
    pub(crate) fn len(&self) -> usize {
        self.len as usize
    }

    pub(crate) fn shown(&self) -> &[T] {
        &self.first[..self.len().min(N)]
    }

    pub(crate) fn push(&mut self, item: T) {
        if let Some(place) = self.first.get_mut(self.len as usize) {
            *place = item;
        }
        self.len += 1;
    }

    pub(crate) fn append(&mut self, later: &Self) {
        let len = self.len + later.len;
        for &item in later.shown() {
            self.push(item);
        }
        self.len = len;
    }
}

/// The ranks that are in one call.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(crate) struct CallGroup<C, M, const MEMBERS: usize> {
    pub(crate) call: C,
    pub(crate) members: Sample<M, MEMBERS>,
}

/// The first `GROUPS` calls that differ, each with its first `MEMBERS` ranks. `C` describes a call,
/// and `M` a rank.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(crate) struct CallGroups<C, M, const GROUPS: usize, const MEMBERS: usize> {
    /// Those without members come last.
    groups: [CallGroup<C, M, MEMBERS>; GROUPS],
    /// The number of ranks in further groups.
    pub(crate) others: usize,
}

impl<C: Datatype, M: Datatype, const GROUPS: usize, const MEMBERS: usize>
    CallGroups<C, M, GROUPS, MEMBERS>
{
    pub(crate) fn of_one(call: C, member: M) -> Self {
        let mut this: Self = bytes::blank();
        this.groups[0].call = call;
        this.groups[0].members.push(member);
        this
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &CallGroup<C, M, MEMBERS>> {
        self.groups.iter().filter(|group| group.members.len > 0)
    }

    /// Adds the groups of later ranks.
    pub(crate) fn append(&mut self, later: &Self, is_same: impl Fn(&C, &C) -> bool) {
        self.others += later.others;
        for theirs in later.iter() {
            let mut groups = self.groups.iter_mut();
            match groups.find(|it| it.members.len == 0 || is_same(&it.call, &theirs.call)) {
                Some(group) if group.members.len == 0 => *group = *theirs,
                Some(group) => group.members.append(&theirs.members),
                None => self.others += theirs.members.len(),
            }
        }
    }
}
