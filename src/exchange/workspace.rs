//! What a rank keeps between the steps of an exchange.

use super::schedule::Role;
use super::{Header, Step};
use crate::op::{Kernel, Operands};
use crate::types::{Byte, Inputs};

/// One serves all exchanges of a communicator, which run one after the other.
#[derive(Default)]
pub(crate) struct Workspace {
    /// The inputs of this rank and of those that it has heard from, merged.
    pub(super) partial: Vec<Byte>,
    pub(super) other_pair: OtherPair,
    pub(super) scan: Scan,
}

/// Adds `theirs` to `own`, by the `kernel` or else by joining them.
pub(super) fn merge(
    own: &mut Vec<Byte>,
    theirs: &[Byte],
    step: &Step,
    kernel: Option<&dyn Kernel>,
) {
    if let Some(kernel) = kernel {
        return Operands::InPlace(own).absorb(kernel, theirs, step.peer_first);
    }
    own.extend_from_slice(theirs);
    if step.peer_first {
        own.rotate_right(theirs.len());
    }
}

/// In a round of radix 4, what the other two ranks would have sent after a round between themselves.
/// All four thus make the same merges, and end with the same status and the same bits.
#[derive(Default)]
pub(super) struct OtherPair {
    header: Header,
    data: Vec<Byte>,
}

impl OtherPair {
    pub(super) fn begin(&mut self, header: &Header, data: &[Byte]) {
        self.header = *header;
        data.clone_into(&mut self.data);
    }

    /// The data is of use only if the pair's header fits this rank's `own`.
    pub(super) fn complete(
        &mut self,
        mut own: Header,
        step: &Step,
        header: &Header,
        data: &[Byte],
        kernel: Option<&dyn Kernel>,
    ) -> (&Header, &[Byte]) {
        self.header.merge(header);
        own.merge(&self.header);
        if own.status == 0 {
            merge(&mut self.data, data, step, kernel);
        }
        (&self.header, &self.data)
    }
}

/// Collects the result of the earlier ranks from the partial results that pass in a reduction.
#[derive(Default)]
pub(super) struct Scan {
    /// Empty until an earlier rank has been heard from.
    pub(super) earlier: Vec<Byte>,
    /// For each child that waits, the result of the ranks from this one up to it.
    before_children: Vec<Byte>,
}

impl Scan {
    pub(super) fn clear(&mut self) {
        self.earlier.clear();
        self.before_children.clear();
    }

    /// Notes that `theirs` is about to be merged with this rank's `partial` result.
    pub(super) fn hear(
        &mut self,
        step: &Step,
        partial: &[Byte],
        theirs: &[Byte],
        kernel: &dyn Kernel,
    ) {
        if step.role == Role::FromChild {
            self.before_children.extend_from_slice(partial);
        } else if step.peer_first && self.earlier.is_empty() {
            self.earlier.extend_from_slice(theirs);
        } else if step.peer_first {
            kernel.combine(&mut self.earlier, Inputs::Left(theirs));
        }
    }

    /// Sets `result` to that of all ranks before the last child that still waits.
    pub(super) fn answer_a_child(&mut self, result: &mut [Byte], kernel: &dyn Kernel) {
        let start = self.before_children.len() - result.len();
        result.copy_from_slice(&self.before_children[start..]);
        self.before_children.truncate(start);
        if !self.earlier.is_empty() {
            kernel.combine(result, Inputs::Left(&self.earlier));
        }
    }
}
