//! One rank's way through the steps of an exchange, as a state machine that can be polled.

use std::mem;

use super::Step;
use super::schedule::Role;
use crate::exchange::Header;
use crate::op::{Kernel, Operands};
use crate::types::{Byte, copy};

/// How the steps of an exchange reach their peers.
pub(crate) trait Link {
    /// Begins `step`, and sends if its role says so.
    fn start(&mut self, step: &Step, header: &Header, payload: &[Byte]);
    /// Returns whether `step` is over. If so, and its role receives, `take` has got what came.
    fn finish(&mut self, step: &Step, take: impl FnOnce(&Header, &[Byte])) -> bool;
}

/// The data that travels with the headers. The output changes only if the final status is clear.
pub(crate) struct Payload<'a> {
    pub(crate) operands: Operands<'a>,
    /// Without one, the inputs of all ranks are joined in rank order, at the start of the output.
    pub(crate) kernel: Option<&'a dyn Kernel>,
}

impl<'a> Payload<'a> {
    pub(crate) const NONE: Self = Self { operands: Operands::SendOnly(&[]), kernel: None };

    pub(crate) fn join(operands: Operands<'a>) -> Self {
        Self { operands, kernel: None }
    }

    pub(crate) fn reduce(operands: Operands<'a>, kernel: &'a dyn Kernel) -> Self {
        Self { operands, kernel: Some(kernel) }
    }

    /// The root's `data` is the only input.
    pub(crate) fn broadcast(is_root: bool, data: &'a mut [Byte]) -> Self {
        Self::join(if is_root { Operands::SendOnly(data) } else { Operands::Into(&[], data) })
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Exchange {
    /// This rank's arguments, with the status of all ranks that it has heard from.
    pub(crate) header: Header,
    /// The index of the current step, and whether its post has been made.
    pub(crate) at: usize,
    pub(crate) sent: bool,
    /// Whether the inputs of the ranks heard from have been merged into `partial`.
    merged: bool,
}

impl Exchange {
    pub(crate) fn new(header: Header) -> Self {
        Self { header, at: 0, sent: false, merged: false }
    }

    /// One that has ended, and so waits for no peer.
    pub(crate) fn after(steps: &[Step]) -> Self {
        Self { at: steps.len(), ..Self::default() }
    }

    /// Goes as far as it can without waiting. At the end it gives the status, which all ranks share.
    /// `partial`, which is working memory, and `payload` must be the same in each poll.
    #[inline(always)]
    pub(crate) fn poll(
        &mut self,
        steps: &[Step],
        link: &mut impl Link,
        partial: &mut Vec<Byte>,
        payload: &mut Payload<'_>,
    ) -> Option<u32> {
        while let Some(step) = steps.get(self.at) {
            if !self.sent {
                self.sent = true;
                let own = if self.merged { &partial[..] } else { payload.operands.input() };
                link.start(step, &self.header, if self.header.status == 0 { own } else { &[] });
            }
            let last = self.at + 1 == steps.len();
            let done = link.finish(step, |header, theirs| {
                self.header.merge(header);
                if self.header.status == 0 {
                    self.absorb(step, last, theirs, partial, payload);
                }
            });
            if !done {
                return None;
            }
            self.at += 1;
            self.sent = false;
        }
        if steps.is_empty() {
            payload.operands.pass_through();
        } else if self.merged
            && self.header.status == 0
            && let Some(output) = payload.operands.output()
        {
            copy(&mut output[..partial.len()], partial);
        }
        Some(self.header.status)
    }

    #[inline(always)]
    fn absorb(
        &mut self,
        step: &Step,
        last: bool,
        theirs: &[Byte],
        partial: &mut Vec<Byte>,
        payload: &mut Payload<'_>,
    ) {
        // Two ranks need no memory of their own.
        match (payload.kernel, &mut payload.operands) {
            _ if self.merged || !last || step.role != Role::Swap => {}
            (Some(kernel), operands) => return operands.absorb(kernel, theirs, step.peer_first),
            (None, Operands::Into(own, output)) => {
                let [left, right] = if step.peer_first { [theirs, own] } else { [own, theirs] };
                let (start, end) = output.split_at_mut(left.len());
                copy(start, left);
                return copy(&mut end[..right.len()], right);
            }
            (None, _) => return,
        }

        let had_merged = mem::replace(&mut self.merged, true);
        if step.role == Role::ToParent {
            // What comes back is the result.
            return theirs.clone_into(partial);
        }
        if !had_merged {
            payload.operands.input().clone_into(partial);
        }
        if let Some(kernel) = payload.kernel {
            return Operands::InPlace(partial).absorb(kernel, theirs, step.peer_first);
        }
        partial.extend_from_slice(theirs);
        if step.peer_first {
            partial.rotate_right(theirs.len());
        }
    }
}
