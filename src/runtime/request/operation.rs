//! One entry of the request table.

use std::rc::Rc;

use super::collective::Collective;
use super::message::Message;
use crate::base::Result;
use crate::check::Site;
use crate::data::Scratch;
use crate::runtime::CommState;
use crate::sys::{Action, Pending};

pub(crate) enum Operation {
    Message(Message),
    Collective(Collective),
}

/// The operations of one key must be posted in order: the collectives of a communicator, or its
/// sends or receives with one peer and tag.
pub(super) type Key = (u64, Option<Action>);

pub(crate) struct Entry {
    pub(crate) comm: Rc<CommState>,
    pub(crate) site: Site,
    pub(crate) operation: Operation,
    /// Set once the buffer is the user's again. MPI may still have other work for the operation.
    pub(super) outcome: Option<Result<()>>,
    /// Whether it is in the queue of its key, and which entry follows it there.
    pub(super) queued: bool,
    pub(super) next: Option<usize>,
    /// Whether a request still stands for it.
    pub(super) owned: bool,
    /// Whether it took the short cut in `plain.rs`.
    pub(super) is_plain: bool,
}

/// What outlives an entry, so that the next one in its place allocates nothing.
#[derive(Default)]
pub(super) struct Buffers {
    /// The user's values and op.
    pub(super) body: Pending,
    /// The header of a message.
    pub(super) header: Pending,
    /// The memory of a send to this rank itself.
    pub(super) copy: Option<Scratch>,
}

impl Entry {
    #[inline(always)]
    pub(super) fn place<'a>(
        at: &'a mut Option<Self>,
        comm: &Rc<CommState>,
        site: Site,
        operation: Operation,
    ) -> &'a mut Self {
        // With nothing to drop, the entry is built where it stays.
        assert!(at.is_none());
        let (comm, outcome, next, [queued, is_plain]) = (comm.clone(), None, None, [false; 2]);
        at.insert(Self { comm, site, operation, outcome, queued, next, owned: true, is_plain })
    }

    pub(super) fn is_planned(&self) -> bool {
        matches!(&self.operation, Operation::Message(it) if it.planned)
    }

    pub(super) fn key(&self) -> Key {
        match &self.operation {
            Operation::Message(message) => (self.comm.id, Some(message.action)),
            Operation::Collective(_) => (self.comm.id, None),
        }
    }

    /// Does what the first of a queue may do. Returns whether the next may have its turn.
    pub(super) fn post(&mut self, buffers: &mut Buffers, eager: bool) -> bool {
        match &mut self.operation {
            Operation::Message(message) => message.post(&self.comm, buffers, eager),
            Operation::Collective(collective) => collective.post(&self.comm, &mut buffers.body),
        }
    }

    /// Polls what has been posted. Returns whether nothing at all is left to do.
    pub(super) fn test(&mut self, buffers: &mut Buffers) -> bool {
        let outcome = &mut self.outcome;
        let idle = match &mut self.operation {
            Operation::Message(_) if outcome.is_some() => true,
            Operation::Message(message) => {
                let has_more = self.queued && !message.is_withdrawn();
                *outcome = if has_more { None } else { message.test(&self.comm, buffers) };
                true
            }
            Operation::Collective(it) => it.test(&self.comm, &mut buffers.body, outcome),
        };
        idle && !self.queued && outcome.is_some()
    }
}
