//! Short plain messages on borrowed bytes. An entry in the table would cost as much as their whole
//! way, so they get one only if they take long.
#![allow(unsafe_code)]

use std::rc::Rc;

use super::operation::Entry;
use super::plain::LONG_RECEIVE;
use super::table::Slot;
use super::{Message, Operation, RequestTable, misfit};
use crate::base::Result;
use crate::check::Site;
use crate::data::{Byte, Owned};
use crate::runtime::CommState;
use crate::sys::{Action, Completion, MpiCall, Request};

pub(crate) struct ShortMessage {
    request: Request,
    action: Action,
    site: Site,
    data: *const [Byte],
}

impl RequestTable {
    /// Whether a message of `len` elements can be a [`ShortMessage`]. The hang detector needs to know
    /// of those that may take long, and of those that this rank sends to itself.
    #[inline(always)]
    pub(crate) fn is_short<T>(&self, comm: &CommState, action: Action, len: usize) -> bool {
        len * size_of::<T>() < LONG_RECEIVE
            && !matches!(action, Action::Receive { source, .. } if source == comm.raw.rank)
            && self.is_plain::<T>(comm, action, len)
    }

    /// Makes an entry for `message`, and returns its index.
    #[cold]
    pub(crate) fn adopt(&mut self, comm: &Rc<CommState>, message: ShortMessage) -> usize {
        let (ShortMessage { request, action, site, data }, index) = (message, self.vacant());
        let Slot { entry, buffers, .. } = &mut self.slots[index];
        // SAFETY: whoever started the message keeps its bytes until it is over.
        buffers.body.adopt(unsafe { Owned::borrowed(data) }, request);
        Entry::place(entry, comm, site, Operation::Message(Message::posted(action)));
        index
    }
}

impl ShortMessage {
    /// Starts a message, and adds it to `open` unless it is over at once.
    ///
    /// # Safety
    ///
    /// `data` must stay valid and otherwise unused until the message is over, here or in the table.
    /// For a receive it must be writable.
    #[inline(always)]
    pub(crate) unsafe fn start(
        comm: &CommState,
        site: Site,
        action: Action,
        data: *const [Byte],
        open: &mut Vec<Self>,
    ) {
        // SAFETY: the caller vouches for the bytes. A send asks nothing of other ranks, and the
        // receive is guarded.
        let mut request = unsafe {
            let call = match action {
                Action::Send { dest, tag } => {
                    MpiCall::Send { dest, tag, data: &*data, synchronous: false }
                }
                Action::Receive { source, tag } => {
                    MpiCall::ReceiveGuarded { source, tag, data: &mut *data.cast_mut() }
                }
                _ => unreachable!("a message is sent or received"),
            };
            Request::start(&comm.raw, call)
        };
        if let Action::Send { dest, tag } = action {
            comm.count_message(dest, tag, [1, 0]);
            if request.test().is_some() {
                return;
            }
        }
        open.push(Self { request, action, site, data });
    }

    /// Polls up to `polls` times. Once this gives the outcome, the message must not be used again.
    #[inline(always)]
    pub(crate) fn poll(&mut self, comm: &CommState, polls: u32) -> Option<Result<()>> {
        let completion = (0..polls).find_map(|_| self.request.test())?;
        let Action::Receive { source, tag } = self.action else { return Some(Ok(())) };
        comm.count_message(source, tag, [0, 1]);
        Some(match completion {
            Completion::Done => Ok(()),
            _ => Err(misfit(source, completion, self.data.len()).at(self.site)),
        })
    }
}
