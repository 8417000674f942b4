//! Which ranks made which call. One all-reduce of a census gives every rank the same report.

use std::fmt::Write;

use rankwise_derive::Datatype;

use crate::base::error::{Result, error};
use crate::check::signature::Signature;
use crate::data::text::{self, Text};
use crate::op::kernel::Kernel;
use crate::op::{self, Typed};

/// The ranks that made one call.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Camp {
    fingerprint: u64,
    /// Zero for a buffer of one axis, which goes with any shape.
    shape: u64,
    count: u32,
    first: [u32; 7],
    call: Text<288>,
}

/// Three camps are enough to tell: at most two different ones go together.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(crate) struct Census {
    camps: [Camp; 3],
    /// The ranks in further camps.
    others: u64,
}

impl Census {
    pub(crate) fn new(signature: &Signature<'_>, rank: usize) -> Self {
        let nobody = Camp { fingerprint: 0, shape: 0, count: 0, first: [0; 7], call: Text::EMPTY };
        let own = Camp {
            fingerprint: signature.fingerprint,
            shape: signature.shape.fingerprint,
            count: 1,
            first: [rank as u32; 7],
            call: Text::new(signature),
        };
        Self { camps: [own, nobody, nobody], others: 0 }
    }

    pub(crate) fn kernel() -> impl Kernel + 'static {
        Typed::new(op::from_fn(Self::merge))
    }

    fn merge(mut self, later: Self) -> Self {
        self.others += later.others;
        for theirs in later.camps.iter().filter(|camp| camp.count > 0) {
            let same =
                |camp: &Camp| (camp.fingerprint, camp.shape) == (theirs.fingerprint, theirs.shape);
            match self.camps.iter_mut().find(|camp| camp.count == 0 || same(camp)) {
                Some(camp) if camp.count == 0 => *camp = *theirs,
                Some(camp) => {
                    let free = camp.first.iter_mut().skip(camp.count as usize);
                    free.zip(theirs.first).for_each(|(place, rank)| *place = rank);
                    camp.count += theirs.count;
                }
                None => self.others += u64::from(theirs.count),
            }
        }
        self
    }

    /// The report, if the calls differ.
    pub(crate) fn verdict(&self) -> Result<()> {
        let [a, b, c] = &self.camps;
        let together = a.fingerprint == b.fingerprint && (a.shape == 0 || b.shape == 0);
        if b.count == 0 || (c.count == 0 && together) {
            return Ok(());
        }
        let mut report = String::new();
        for camp in self.camps.iter().filter(|camp| camp.count > 0) {
            let ranks = text::ranks(camp.first.map(|rank| rank as usize), camp.count as usize);
            let _ = write!(report, "\n  {ranks}: {}", camp.call);
        }
        if self.others > 0 {
            let _ = write!(report, "\n  and {} more with other calls", self.others);
        }
        Err(error!(Mismatch, "the ranks' calls do not match:{report}"))
    }
}
