//! One rank's way through the steps of an exchange, as a state machine that can be polled.

use std::mem;

use super::Step;
use super::schedule::Role;
use super::workspace::{Workspace, merge};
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
    operands: Operands<'a>,
    merging: Merging<'a>,
}

#[derive(Clone, Copy)]
enum Merging<'a> {
    /// The inputs of all ranks follow each other in rank order, at the start of the output.
    Join,
    Reduce(&'a dyn Kernel),
    /// The output gets the result of the earlier ranks, and stays as it is on the first.
    ExclusiveScan(&'a dyn Kernel),
    Scan(&'a dyn Kernel),
}

impl<'a> Payload<'a> {
    pub(crate) const NONE: Self = Self::join(Operands::SendOnly(&[]));

    pub(crate) const fn join(operands: Operands<'a>) -> Self {
        Self { operands, merging: Merging::Join }
    }

    pub(crate) fn reduce(operands: Operands<'a>, kernel: &'a dyn Kernel) -> Self {
        Self { operands, merging: Merging::Reduce(kernel) }
    }

    pub(crate) fn scan(data: &'a mut [Byte], kernel: &'a dyn Kernel) -> Self {
        Self { operands: Operands::InPlace(data), merging: Merging::Scan(kernel) }
    }

    pub(crate) fn exclusive_scan(data: &'a mut [Byte], kernel: &'a dyn Kernel) -> Self {
        Self { operands: Operands::InPlace(data), merging: Merging::ExclusiveScan(kernel) }
    }

    /// The root's `data` is the only input.
    pub(crate) fn broadcast(is_root: bool, data: &'a mut [Byte]) -> Self {
        Self::join(if is_root { Operands::SendOnly(data) } else { Operands::Into(&[], data) })
    }

    fn kernel(&self) -> Option<&'a dyn Kernel> {
        if let Merging::Reduce(kernel) = self.merging { Some(kernel) } else { self.scan_kernel() }
    }

    fn scan_kernel(&self) -> Option<&'a dyn Kernel> {
        match self.merging {
            Merging::Scan(kernel) | Merging::ExclusiveScan(kernel) => Some(kernel),
            Merging::Join | Merging::Reduce(_) => None,
        }
    }

    /// Sets the output from this rank's input and `theirs`, which is all else that it needs.
    #[inline(always)]
    fn finish_with(&mut self, theirs: &[Byte], peer_first: bool) {
        match (self.merging, &mut self.operands) {
            (Merging::Reduce(kernel), operands) => operands.absorb(kernel, theirs, peer_first),
            (Merging::Scan(kernel), operands) if peer_first => {
                operands.absorb(kernel, theirs, true)
            }
            (Merging::ExclusiveScan(_), Operands::InPlace(data)) if peer_first => {
                copy(data, theirs)
            }
            (Merging::Join, Operands::Into(own, output)) => {
                let [left, right] = if peer_first { [theirs, own] } else { [own, theirs] };
                let (start, end) = output.split_at_mut(left.len());
                copy(start, left);
                copy(&mut end[..right.len()], right);
            }
            _ => {}
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Exchange {
    /// This rank's arguments, with the status of all ranks that it has heard from.
    pub(crate) header: Header,
    /// The index of the current step, and whether its post has been made.
    pub(crate) at: usize,
    pub(crate) sent: bool,
    /// Whether the inputs of the ranks heard from have been merged in the workspace.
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
    /// `workspace` and `payload` must be the same in each poll.
    #[inline(always)]
    pub(crate) fn poll(
        &mut self,
        steps: &[Step],
        link: &mut impl Link,
        workspace: &mut Workspace,
        payload: &mut Payload<'_>,
    ) -> Option<u32> {
        while let Some(step) = steps.get(self.at) {
            if !self.sent {
                self.sent = true;
                let own = match (self.header.status, self.merged) {
                    (0, false) => payload.operands.input(),
                    (0, true) => Self::outgoing(step, workspace, payload),
                    _ => &[],
                };
                link.start(step, &self.header, own);
            }
            // Two ranks need no workspace.
            let is_a_pair = steps.len() == 1 && step.role == Role::Swap;
            let done = link.finish(step, |header, theirs| {
                if !is_a_pair {
                    return self.absorb(step, header, theirs, workspace, payload);
                }
                self.header.merge(header);
                if self.header.status == 0 {
                    payload.finish_with(theirs, step.peer_first);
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
        } else if self.merged && self.header.status == 0 {
            Self::deliver(workspace, payload);
        }
        Some(self.header.status)
    }

    fn deliver(Workspace { partial, scan, .. }: &Workspace, payload: &mut Payload<'_>) {
        if payload.scan_kernel().is_some() {
            payload.finish_with(&scan.earlier, !scan.earlier.is_empty());
        } else if let Some(output) = payload.operands.output() {
            copy(&mut output[..partial.len()], partial);
        }
    }

    fn outgoing<'w>(
        step: &Step,
        workspace: &'w mut Workspace,
        payload: &Payload<'_>,
    ) -> &'w [Byte] {
        if let (Some(kernel), Role::ToChild) = (payload.scan_kernel(), step.role) {
            workspace.scan.answer_a_child(&mut workspace.partial, kernel);
        }
        &workspace.partial
    }

    fn absorb(
        &mut self,
        step: &Step,
        header: &Header,
        theirs: &[Byte],
        workspace: &mut Workspace,
        payload: &Payload<'_>,
    ) {
        let Workspace { partial, other_pair, scan } = workspace;
        let kernel = payload.kernel();
        let (header, theirs) = match step.role {
            Role::FromNearer => return other_pair.begin(header, theirs),
            Role::FromFarther => other_pair.complete(self.header, step, header, theirs, kernel),
            _ => (header, theirs),
        };
        self.header.merge(header);
        if self.header.status != 0 {
            return;
        }
        if !mem::replace(&mut self.merged, true) {
            payload.operands.input().clone_into(partial);
            scan.clear();
        }
        if let Some(kernel) = payload.scan_kernel() {
            scan.hear(step, partial, theirs, kernel);
        }
        match step.role {
            // What comes back is the result.
            Role::ToParent => theirs.clone_into(partial),
            _ => merge(partial, theirs, step, kernel),
        }
    }
}
