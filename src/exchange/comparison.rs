//! Which ranks made which call. One all-reduce of this gives every rank the same report.

use rankwise_derive::Datatype;

use super::{CallGroup, CallGroups, Header, Signature};
use crate::op::{self, Kernel, Typed};
use crate::types::{Error, Text, error, mix, text};

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Call {
    fingerprint: u64,
    text: Text<272>,
}

/// The first three groups of ranks with the same call. With its headers it fits a packet of 1 KiB.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(crate) struct CallComparison(CallGroups<Call, u32, 3, 7>);

impl CallComparison {
    pub(crate) fn new(signature: &Signature<'_>, header: Header, rank: usize) -> Self {
        let fingerprint = header.words.into_iter().fold(signature.shape.fingerprint.into(), mix);
        Self(CallGroups::of_one(Call { fingerprint, text: Text::new(signature) }, rank as u32))
    }

    pub(crate) fn kernel() -> impl Kernel + 'static {
        Typed::new(op::from_fn(|mut all: Self, later| {
            all.0.append(&later.0, |a, b| a.fingerprint == b.fingerprint);
            all
        }))
    }

    pub(crate) fn report(&self) -> Error {
        let mut report = String::new();
        for CallGroup { call, members } in self.0.iter() {
            let ranks = text::ranks(members.shown().iter().map(|&it| it as usize), members.len());
            report += &format!("\n  {ranks}: {}", call.text);
        }
        if self.0.others > 0 {
            report += &format!("\n  and {} more with other calls", self.0.others);
        }
        error!(Mismatch, "the ranks' calls do not match:{report}")
    }
}
