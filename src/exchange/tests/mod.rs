//! The exchange and the stages without MPI: under loom, and on threads that count their work.
#![allow(unsafe_code)]

mod model;
mod schedules;
mod work;

use super::schedule::Role;
use super::{Exchange, Link, Payload, Radix, Step, Workspace, recursive_doubling};
use crate::exchange::Header;
use crate::op::{self, Kernel, Operands, Typed};
use crate::shm::{Groups, HostRanks, Memory, Node, Place, ShmCall};
use crate::types::{Byte, Result, bytes, error};

/// Joins hexadecimal digits, so that the result spells the order of the operands.
fn digits() -> impl Kernel {
    Typed::new(op::from_fn(|a: u64, b| a << (b.ilog2() / 4 * 4 + 4) | b))
}

/// One rank's communicator on one host.
struct TestComm<'a, M> {
    node: &'a Node<M>,
    id: u64,
    host: HostRanks,
    steps: Vec<Step>,
    idle: fn(),
}

impl<M: Memory> Link for &TestComm<'_, M> {
    fn start(&mut self, step: &Step, header: &Header, payload: &[Byte]) {
        if step.role != Role::FromChild {
            self.node.post(&self.node.mailboxes[step.on_host.unwrap()], self.id, header, payload);
        }
    }

    fn finish(&mut self, step: &Step, take: impl FnOnce(&Header, &[Byte])) -> bool {
        let mailbox = &self.node.mailboxes[step.on_host.unwrap()];
        step.role == Role::ToChild || self.node.take(mailbox, self.id, 1, take)
    }
}

impl<'a, M: Memory> TestComm<'a, M> {
    fn new(node: &'a Node<M>, members: Vec<usize>, index: usize, idle: fn()) -> Self {
        let mut steps =
            recursive_doubling(index, members.len(), &Vec::from_iter(0..members.len()), Radix::Two);
        steps.iter_mut().for_each(|step| step.on_host = Some(members[step.peer]));
        let id = members.iter().fold(0, |id: u64, &member| id.rotate_left(7) ^ (member as u64 + 1));
        Self { node, id, host: HostRanks { members, index, groups: None }, steps, idle }
    }

    /// The same with each member at its place.
    fn placed(mut self, places: &[Place]) -> Self {
        self.host.groups = Some(Groups::new(places, self.host.index).expect("several groups"));
        self
    }

    fn exchange(&self, extent: usize, mut payload: Payload<'_>) -> Result<()> {
        let header = Header { status: 0, shape: 0, words: [0, 0, 0, extent as u64] };
        let mut exchange = Exchange::new(header);
        let mut workspace = Workspace::default();
        loop {
            match exchange.poll(&self.steps, &mut &*self, &mut workspace, &mut payload) {
                None => (self.idle)(),
                Some(0) => return Ok(()),
                Some(_) => return Err(error!(Mismatch, "the calls differ")),
            }
        }
    }

    fn on_stages(
        &self,
        values: &mut [u64],
        work: impl FnOnce(ShmCall<'_, M>, &mut [Byte]) -> Result<()>,
    ) -> Result<()> {
        let extent = size_of_val(values);
        let barrier = || self.exchange(extent, Payload::NONE);
        // SAFETY: the exchange is a barrier, and compares the lengths.
        let stages = unsafe { ShmCall::new(self.node, &self.host, &barrier) };
        bytes::overwrite(values, |data| work(stages, data))
    }

    fn reduce(&self, values: &mut [u64], kernel: &dyn Kernel, root: Option<usize>) -> Result<()> {
        self.on_stages(values, |stages, data| {
            let (len, receives) = (data.len(), root.is_none_or(|root| root == self.host.index));
            let operands = Operands::in_place_if(receives, data);
            if len <= self.node.geometry.payload.min(4096) {
                self.exchange(len, Payload::reduce(operands, kernel))
            } else {
                stages.reduce(operands, kernel, root)
            }
        })
    }
}
