//! Finds the next point-to-point message, and what it holds.
//!
//! A message is one MPI message of bytes, or else *framed*: a header and then pieces, all with the
//! user's tag. Messages are framed in checked mode, under a cap, and if their elements have no bytes.

use std::any::type_name;

use super::table::RequestTable;
use crate::base::{Result, error};
use crate::check::MessageHeader;
use crate::data::Datatype;
use crate::runtime::CommState;
use crate::sys::{Action, Probed};

/// A message that waits to be received.
pub(crate) struct Arrival {
    pub(crate) source: usize,
    pub(crate) tag: usize,
    pub(crate) bytes: usize,
    pub(crate) header: Option<MessageHeader>,
}

impl Arrival {
    /// The number of elements, if the message can be read as `T`.
    pub(crate) fn len<T: Datatype>(&self) -> Result<usize> {
        let Self { source, bytes, .. } = *self;
        let len = bytes.checked_div(size_of::<T>());
        match (&self.header, len.unwrap_or(0)) {
            (Some(sent), _) => {
                let len = len.unwrap_or(sent.len);
                sent.fits(&MessageHeader::new::<T>(len), source).map(|()| len)
            }
            (None, len) if len * size_of::<T>() == bytes => Ok(len),
            (None, _) => Err(error!(
                Data,
                "rank {source} sent {bytes} bytes, which is no whole number of {} of {} bytes",
                type_name::<T>(),
                size_of::<T>()
            )),
        }
    }
}

/// Stands for any of the user's tags.
pub(crate) const ANY_TAG: usize = usize::MAX;

impl CommState {
    /// Whether a message of `T` has a header.
    pub(crate) fn frames<T>(&self) -> bool {
        self.framed || size_of::<T>() == 0
    }

    /// The bytes in each piece of a message, and the number of pieces in one of `bytes`.
    pub(super) fn pieces(&self, bytes: usize, has_header: bool) -> (usize, usize) {
        match self.settings.max_message.filter(|_| has_header) {
            Some(cap) => (cap, bytes.div_ceil(cap).max(1)),
            None => (usize::MAX, 1),
        }
    }

    /// The next message from `source`, or from any rank, whether or not a receive waits for it.
    pub(super) fn arrival(
        &self,
        source: Option<usize>,
        tag: usize,
        framed: bool,
    ) -> Option<Arrival> {
        let mut probed = self.probed.borrow_mut();
        let wanted = |it: &&(usize, usize, _)| source.is_none_or(|s| s == it.0) && it.1 == tag;
        if let Some(&(source, _, header)) = probed.iter().find(wanted) {
            return Some(Arrival { source, tag, bytes: header.bytes, header: Some(header) });
        }
        let Probed { source, bytes, .. } = self.raw.probe(source, Some(tag))?;
        if !self.framed && (!framed || bytes != size_of::<MessageHeader>()) {
            return Some(Arrival { source, tag, bytes, header: None });
        }
        let header: MessageHeader = self.raw.receive_one(source, tag);
        probed.push((source, tag, header));
        Some(Arrival { source, tag, bytes: header.bytes, header: Some(header) })
    }
}

impl RequestTable {
    /// The next message from `source`, or from any rank, that no earlier receive waits for. The tag
    /// may be [`ANY_TAG`].
    pub(crate) fn probe(
        &mut self,
        comm: &CommState,
        source: Option<usize>,
        tag: usize,
        framed: bool,
    ) -> Option<Arrival> {
        if tag == ANY_TAG {
            // A header that has been taken in still has a piece here, in its place among the others.
            let Probed { source, tag, .. } = comm.raw.probe_up_to(source, comm.largest_tag())?;
            let key = (comm.id, Some(Action::Receive { source, tag }));
            if self.queues.contains_key(&key) {
                self.post_in_order(&key);
                return None;
            }
            return comm.arrival(Some(source), tag, framed);
        }
        if !self.holds_back() {
            return comm.arrival(source, tag, framed);
        }
        loop {
            let taken_in = comm.probed.borrow().iter().find(|it| it.1 == tag).map(|it| it.0);
            let sender =
                source.or(taken_in).or_else(|| Some(comm.raw.probe(None, Some(tag))?.source))?;
            if self
                .post_in_order(&(comm.id, Some(Action::Receive { source: sender, tag })))
                .is_some()
            {
                return None;
            }
            let arrival = comm.arrival(Some(sender), tag, framed);
            if arrival.is_some() || source.is_some() {
                return arrival;
            }
        }
    }
}
