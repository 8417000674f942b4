//! Short cuts through the request table: for a message that is one MPI message and follows none that
//! is held back, and for a short collective that is alone. They leave the entry as the general way
//! would, so either can end it.
#![allow(unsafe_code)]

use std::rc::Rc;

use super::message::MANY_REQUESTS;
use super::operation::Entry;
use super::table::Slot;
use super::{Message, Operation, RequestTable};
use crate::check::Site;
use crate::data::Owned;
use crate::runtime::CommState;
use crate::sys::{self, Action, library};

/// The bytes from which a receive gains by waiting for its message, where it needs a guard.
pub(super) const LONG_RECEIVE: usize = 16 << 10;

impl RequestTable {
    /// Whether [`Self::start_plain`] can take a message of `len` elements.
    #[inline]
    pub(crate) fn is_plain<T>(&self, comm: &CommState, action: Action, len: usize) -> bool {
        let goes_now = match action {
            Action::Send { dest, .. } => dest != comm.raw.rank,
            _ => !library::loaded().should_probe(len * size_of::<T>(), LONG_RECEIVE),
        };
        let is_clear = self.is_idle() && comm.probed.borrow().is_empty();
        goes_now
            && is_clear
            && !comm.frames::<T>()
            && !comm.settings.profile
            && sys::active_requests() < MANY_REQUESTS
    }

    #[inline(always)]
    pub(crate) fn start_plain(
        &mut self,
        comm: &Rc<CommState>,
        site: Site,
        action: Action,
        data: Owned,
    ) -> usize {
        let (index, len) = (self.vacant(), data.span().1);
        let Slot { entry, buffers, .. } = &mut self.slots[index];
        buffers.body.swap(data);
        match action {
            Action::Send { dest, tag } => {
                buffers.body.send(&comm.raw, dest, tag, len);
                // A short send is over by now, and seeing that while it travels costs nothing.
                buffers.body.test();
                comm.count_message(dest, tag, [1, 0]);
            }
            // SAFETY: it is guarded.
            Action::Receive { source, tag } => unsafe {
                buffers.body.post(&comm.raw, Action::ReceiveGuarded { source, tag }, 0..len);
            },
            _ => unreachable!("a message is sent or received"),
        }
        Entry::place(entry, comm, site, Operation::Message(Message::posted(action))).is_plain =
            true;
        index
    }

    /// Polls up to `polls` times. If it is a plain message and has ended well, this frees its entry
    /// and lends its buffer.
    #[inline(always)]
    pub(crate) fn finish_plain(&mut self, index: usize, polls: u32) -> Option<&mut Owned> {
        let polls = if self.is_idle() { polls } else { 1 };
        let Slot { entry, buffers, .. } = &mut self.slots[index];
        let Some(Entry {
            is_plain: true,
            outcome: None,
            operation: Operation::Message(message),
            comm,
            ..
        }) = entry
        else {
            return None;
        };
        let data = (0..polls).any(|_| buffers.body.test()).then(|| buffers.body.done())??;
        if let Action::Receive { source, tag } = message.action {
            comm.count_message(source, tag, [0, 1]);
        }
        *entry = None;
        self.free.push(index);
        Some(data)
    }

    /// As [`Self::finish_plain`] for a short collective, if no other operation needs to be polled.
    /// It looks up to `tries` times into each mailbox.
    #[inline(always)]
    pub(crate) fn finish_short(&mut self, index: usize, tries: u32) -> Option<&mut Owned> {
        let Slot { entry, buffers, listed } = &mut self.slots[index];
        let Some(Entry {
            operation: Operation::Collective(it), comm, outcome: None, queued, ..
        }) = entry
        else {
            return None;
        };
        let is_alone = self.background.len() == usize::from(*listed) && !comm.settings.profile;
        if !(is_alone && it.ends_short(comm, &mut buffers.body, tries)) {
            return None;
        }
        if *queued {
            self.queues.remove(&(comm.id, None));
        }
        self.background.clear();
        (*entry, *listed) = (None, false);
        buffers.body.swap_kernel(None);
        self.free.push(index);
        Some(buffers.body.idle())
    }
}
