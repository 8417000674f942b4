//! Keeps the messages of communicators, plans and services apart.

use std::rc::Rc;

use super::job::Job;
use super::message::{Found, library_context, user_context};

/// The tags in the library's context of a communicator.
#[derive(Clone, Copy)]
pub(super) enum LibraryTag {
    Exchange,
    Mailbox,
}

/// An id that messages can be sent to. No rank uses one twice, and those that come after the drop are
/// thrown away. So a message can never reach a later communicator or plan.
pub(crate) struct Context {
    pub(super) job: Rc<Job>,
    pub(crate) id: u64,
}

/// The other end of a message.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub(super) context: u64,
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
