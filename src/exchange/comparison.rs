//! Which ranks made which call. One all-reduce of this gives every rank the same report.

use std::fmt::Write;

use rankwise_derive::Datatype;

use super::{Header, Signature};
use crate::op::{self, Kernel, Typed};
use crate::types::{Error, Text, error, mix, text};

/// The ranks that made one call.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct CallGroup {
    fingerprint: u64,
    count: u32,
    first: [u32; 7],
    call: Text<272>,
}

/// The first three groups of ranks with the same call.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(crate) struct CallComparison {
    groups: [CallGroup; 3],
    /// The ranks in further groups.
    others: u64,
}

impl CallComparison {
    pub(crate) fn new(signature: &Signature<'_>, header: Header, rank: usize) -> Self {
        let nobody = CallGroup { fingerprint: 0, count: 0, first: [0; 7], call: Text::EMPTY };
        let own = CallGroup {
            fingerprint: header.words.into_iter().fold(signature.shape.fingerprint.into(), mix),
            count: 1,
            first: [rank as u32; 7],
            call: Text::new(signature),
        };
        Self { groups: [own, nobody, nobody], others: 0 }
    }

    pub(crate) fn kernel() -> impl Kernel + 'static {
        Typed::new(op::from_fn(Self::merge))
    }

    fn merge(mut self, later: Self) -> Self {
        self.others += later.others;
        for theirs in later.groups.iter().filter(|group| group.count > 0) {
            let same = |group: &CallGroup| group.fingerprint == theirs.fingerprint;
            match self.groups.iter_mut().find(|group| group.count == 0 || same(group)) {
                Some(group) if group.count == 0 => *group = *theirs,
                Some(group) => {
                    let free = group.first.iter_mut().skip(group.count as usize);
                    free.zip(theirs.first).for_each(|(place, rank)| *place = rank);
                    group.count += theirs.count;
                }
                None => self.others += u64::from(theirs.count),
            }
        }
        self
    }

    pub(crate) fn report(&self) -> Error {
        let mut report = String::new();
        for group in self.groups.iter().filter(|group| group.count > 0) {
            let ranks = text::ranks(group.first.map(|rank| rank as usize), group.count as usize);
            let _ = write!(report, "\n  {ranks}: {}", group.call);
        }
        if self.others > 0 {
            let _ = write!(report, "\n  and {} more with other calls", self.others);
        }
        error!(Mismatch, "the ranks' calls do not match:{report}")
    }
}
