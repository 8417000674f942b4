//! The two ways in which a step of an exchange reaches its peer: mailboxes and MPI messages.
#![allow(unsafe_code)]

use super::Step;
use super::schedule::Role;
use crate::check::Header;
use crate::data::{Byte, bytes};
use crate::shm::{Mailbox, Node};
use crate::sys::{self, Action, Completion, Pending, SharedSegment};

/// The bytes of every receive in an exchange, header included. No sender exceeds them, so no
/// mismatch can overrun one. They are under the eager limit of Open MPI's TCP transport.
pub(crate) const SLOT: usize = (64 << 10) - 128;
const HEADER: usize = size_of::<Header>();

/// What the tags at the top of MPI's range are kept for.
#[derive(Clone, Copy)]
pub(crate) enum Tag {
    Exchange,
    /// Data between pairs, once the ranks have agreed on a call.
    Data,
    /// The lengths in a sparse exchange.
    Announcement,
}

impl Tag {
    pub(crate) const COUNT: usize = 3;

    pub(crate) fn on(self, comm: &sys::Comm) -> usize {
        comm.largest_tag - self as usize
    }
}

pub(crate) trait Link {
    /// Begins `step`, and sends if its role says so.
    fn start(&mut self, step: &Step, header: &Header, payload: &[Byte]);
    /// Returns whether `step` is over. If so, and its role receives, `take` has got what came.
    fn finish(&mut self, step: &Step, take: impl FnOnce(&Header, &[Byte])) -> bool;
}

/// The buffers for a communicator's steps over MPI, which are made when they are first needed.
#[derive(Default)]
pub(crate) struct MessageLink {
    outgoing: Pending,
    incoming: Pending,
}

/// All links of one communicator.
pub(crate) struct Links<'a> {
    pub(crate) comm: &'a sys::Comm,
    pub(crate) messages: &'a mut MessageLink,
    /// The segment with the communicator's id, unless all steps are to be messages.
    pub(crate) node: Option<(&'a Node<SharedSegment>, u64)>,
    /// By number on the host: the communicator's own mailboxes, and those to take where it has none.
    pub(crate) own: &'a [Option<Mailbox>],
    pub(crate) shared: &'a [Mailbox],
    /// How often one poll looks into a mailbox.
    pub(crate) tries: u32,
}

impl<'a> Links<'a> {
    pub(crate) fn messages_only(comm: &'a sys::Comm, messages: &'a mut MessageLink) -> Self {
        Self { comm, messages, node: None, own: &[], shared: &[], tries: 0 }
    }

    #[inline(always)]
    fn mailbox(&self, step: &Step) -> Option<&'a Mailbox> {
        let peer = step.on_host?;
        self.own.get(peer).and_then(Option::as_ref).or(self.shared.get(peer))
    }
}

impl MessageLink {
    /// What has been received, once the step is over.
    fn finish(&mut self) -> Option<&[Byte]> {
        let Self { outgoing, incoming } = self;
        (outgoing.test() && incoming.test()).then(|| {
            let len = if let Completion::Shorter(len) = incoming.completion() { len } else { SLOT };
            &incoming.lend().0[..len]
        })
    }

    fn start(&mut self, comm: &sys::Comm, step: &Step, header: Header, payload: &[Byte]) {
        let Self { outgoing, incoming } = self;
        if outgoing.len() == 0 {
            (*outgoing, *incoming) = (Pending::zeroed(SLOT), Pending::zeroed(SLOT));
        }
        let (tag, len) = (Tag::Exchange.on(comm), HEADER + payload.len());
        if step.role != Role::FromChild {
            let (start, rest) = outgoing.lend().0[..len].split_at_mut(HEADER);
            start.copy_from_slice(bytes::of_one(&header));
            rest.copy_from_slice(payload);
            outgoing.send(comm, step.peer, tag, len);
        }
        if step.role != Role::ToChild {
            incoming.lend();
            // SAFETY: only the lines above send with this tag, and never more than a slot.
            unsafe { incoming.post(comm, Action::Receive { source: step.peer, tag }, 0..SLOT) };
        }
    }
}

impl Link for Links<'_> {
    #[inline(always)]
    fn start(&mut self, step: &Step, header: &Header, payload: &[Byte]) {
        match (self.node, self.mailbox(step)) {
            (Some(_), Some(_)) if step.role == Role::FromChild => {}
            (Some((node, id)), Some(mailbox)) => node.post(mailbox, id, header, payload),
            _ => self.messages.start(self.comm, step, *header, payload),
        }
    }

    #[inline(always)]
    fn finish(&mut self, step: &Step, take: impl FnOnce(&Header, &[Byte])) -> bool {
        if let (Some((node, id)), Some(mailbox)) = (self.node, self.mailbox(step)) {
            return step.role == Role::ToChild || node.take(mailbox, id, self.tries, take);
        }
        let Some(message) = self.messages.finish() else { return false };
        if step.role != Role::ToChild {
            let (header, payload) = message.split_at(HEADER);
            take(&bytes::read(header).expect("a header is plain numbers"), payload);
        }
        true
    }
}
