//! The two ways in which a step of an exchange reaches its peer: mailboxes and packets.

use super::comm_state::CommState;
use super::context::{Address, LibraryTag};
use crate::exchange::{Header, Link, Role, Step};
use crate::shm::{Mailbox, Node, SharedSegment};
use crate::types::{Byte, bytes};

/// The mailboxes that an exchange may use.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mailboxes {
    /// Only a blocking call may use those that all communicators share.
    Any,
    OfTheCommunicator,
    None,
}

pub(super) struct Links<'a> {
    comm: &'a CommState,
    /// By number on the host: the communicator's own mailboxes, and those to take where it has none.
    own: &'a [Option<Mailbox>],
    shared: &'a [Mailbox],
    /// How often one poll looks for the peer's step.
    tries: u32,
}

impl CommState {
    #[inline]
    pub(super) fn links(&self, mailboxes: Mailboxes, tries: u32) -> Links<'_> {
        let own = self.mailboxes.get().filter(|_| mailboxes != Mailboxes::None);
        let node = self.job.node.as_ref().filter(|_| mailboxes == Mailboxes::Any);
        let shared = node.map_or(&[][..], |node| &node.mailboxes);
        Links { comm: self, own: own.map_or(&[][..], |own| own), shared, tries }
    }

    fn exchange_address(&self, peer: usize) -> Address {
        self.context.library(Some(peer), LibraryTag::Exchange as u32)
    }

    /// Whether `peer` has sent a step as a packet that this rank has read, and not taken.
    pub(super) fn has_a_packet_of_an_exchange(&self, peer: usize) -> bool {
        self.job.endpoint.borrow_mut().probe(&self.source(self.exchange_address(peer)), 0).is_some()
    }
}

impl<'a> Links<'a> {
    #[inline]
    fn mailbox(&self, step: &Step) -> Option<(&'a Node<SharedSegment>, &'a Mailbox)> {
        let peer = step.on_host?;
        let mailbox = self.own.get(peer).and_then(Option::as_ref).or(self.shared.get(peer))?;
        Some((self.comm.job.node.as_deref()?, mailbox))
    }

    fn send(&self, step: &Step, header: &Header, payload: &[Byte]) {
        let to = self.comm.destination(self.comm.exchange_address(step.peer));
        let mut endpoint = self.comm.job.endpoint.borrow_mut();
        match step.role {
            // A child that has made a blocking call waits at a mailbox, and this shows it the mismatch.
            Role::FromChild if step.on_host.is_some() => endpoint.send_packet(&to, [&[], &[]]),
            role if role.sends() => endpoint.send_packet(&to, [bytes::of_one(header), payload]),
            _ => {}
        }
    }

    fn receive(&self, step: &Step, take: &mut dyn FnMut(&Header, &[Byte])) -> bool {
        if step.role == Role::ToOtherPair {
            // The later step that receives from this peer sees the packet off.
            return true;
        }
        let from = self.comm.source(self.comm.exchange_address(step.peer));
        let mut endpoint = self.comm.job.endpoint.borrow_mut();
        // Otherwise this rank could leave the call while MPI still needs it to send.
        if !(0..self.tries.max(1)).any(|_| endpoint.has_sent_all_to(from.peer.expect("one peer"))) {
            // The search for deadlocks must not take this for a poll that has found nothing.
            self.comm.job.count_a_step();
            return false;
        }
        let mut is_over = step.role == Role::ToChild;
        while !is_over {
            let taken = endpoint.take(&from, self.tries, &mut |_, packet| {
                if let Some((header, payload)) = packet.split_at_checked(size_of::<Header>()) {
                    take(&bytes::read(header).expect("a header is plain numbers"), payload);
                    is_over = true;
                }
            });
            if taken.is_none() {
                break;
            }
        }
        is_over
    }
}

impl Link for Links<'_> {
    #[inline(always)]
    fn start(&mut self, step: &Step, header: &Header, payload: &[Byte]) {
        match self.mailbox(step) {
            Some(_) if step.role == Role::FromChild => {}
            Some((node, mailbox)) => node.post(mailbox, self.comm.context.id, header, payload),
            None => self.send(step, header, payload),
        }
        self.comm.job.count_a_step();
    }

    #[inline(always)]
    fn finish(&mut self, step: &Step, take: impl FnOnce(&Header, &[Byte])) -> bool {
        if let Some((node, mailbox)) = self.mailbox(step) {
            let id = self.comm.context.id;
            return step.role == Role::ToChild || node.take(mailbox, id, self.tries, take);
        }
        let mut take = Some(take);
        self.receive(step, &mut |header, payload| take.take().expect("one step")(header, payload))
    }
}
