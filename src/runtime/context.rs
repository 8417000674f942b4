//! Keeps the messages of communicators, plans and services apart.

use super::message::{ANY, Destination, Found, Key, Source, library_context, user_context};
use super::{Call, CommState, Job};
use crate::op::Max;
use crate::types::Result;

/// The tags in the library's context of a communicator.
#[derive(Clone, Copy)]
pub(super) enum LibraryTag {
    Exchange,
    Mailbox,
}

/// An id that messages can be sent to. No rank uses one twice, and those that come after the drop are
/// thrown away. So a message can never reach a later communicator or plan.
pub(crate) struct Context {
    job: &'static Job,
    pub(crate) id: u64,
}

/// The other end of a message.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    context: u64,
    /// In the communicator. A receive may take any.
    pub(crate) rank: Option<usize>,
    pub(crate) tag: u32,
}

impl Address {
    /// The one source and tag of a message that has been found with this.
    pub(super) fn of(self, found: &Found) -> Self {
        Self { rank: Some(found.source()), tag: found.header.key.tag, ..self }
    }
}

impl Context {
    /// `id` must be the largest `Runtime::next_id` of the ranks that share it.
    pub(super) fn open(job: &'static Job, id: u64) -> Self {
        job.runtime.last_id.set(id);
        job.endpoint.borrow_mut().open(id);
        Self { job, id }
    }

    #[inline]
    pub(crate) fn user(&self, rank: Option<usize>, tag: u32) -> Address {
        Address { context: user_context(self.id), rank, tag }
    }

    #[inline]
    pub(crate) fn library(&self, rank: Option<usize>, tag: u32) -> Address {
        Address { context: library_context(self.id), rank, tag }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.job.with_endpoint_if_free(|endpoint| endpoint.close_id(self.id));
    }
}

impl Call<'_> {
    /// A new context for the ranks of this collective.
    pub(crate) fn open_context(&self) -> Result<Context> {
        Ok(Context::open(self.comm.job, self.all_reduce_few(self.runtime.next_id(), Max)?))
    }
}

impl CommState {
    #[inline]
    pub(crate) fn destination(&self, Address { context, rank, tag }: Address) -> Destination {
        Destination {
            peer: self.members.at(rank.expect("a message has one destination")),
            key: Key { context, source: self.raw.rank as u32, tag },
            cap: self.cap,
            may_use_a_ring: self.settings.node,
        }
    }

    #[inline]
    pub(crate) fn source(&self, Address { context, rank, tag }: Address) -> Source {
        Source {
            peer: rank.map(|rank| self.members.at(rank)),
            key: Key { context, source: rank.map_or(ANY, |rank| rank as u32), tag },
        }
    }
}
