//! One point-to-point message under way: its header, its pieces, and what is done if it does not fit.
#![allow(unsafe_code)]

use super::arrival::Arrival;
use super::operation::Buffers;
use super::plain::LONG_RECEIVE;
use crate::base::{Error, Result, error};
use crate::check::MessageHeader;
use crate::data::{Datatype, Owned, bytes, nth};
use crate::runtime::{CommState, Need};
use crate::sys::{self, Action, Completion, Pending, library, life};

/// The pieces of one message that are in MPI's hands at once.
const AT_ONCE: usize = 64;
/// With so many requests in MPI's hands, a receive is posted only once its message has come.
pub(super) const MANY_REQUESTS: usize = 100_000;
const HEADER: usize = size_of::<MessageHeader>();

type MakeHeader = fn(usize) -> MessageHeader;

pub(crate) struct Message {
    /// `Send` or `Receive`.
    pub(super) action: Action,
    /// If the message is framed: how to make its header, and of how many elements.
    header: Option<(MakeHeader, usize)>,
    state: State,
    error: Option<Error>,
    /// Whether both ranks have compared its length beforehand.
    pub(super) planned: bool,
    /// Whether it is a send that ends only once it is being received.
    synchronous: bool,
}

#[derive(Clone, Copy)]
enum State {
    /// Nothing is posted. For a receive, no message has come.
    Unposted,
    /// So many pieces are posted. Unless the message was `seen`, the receives are guarded.
    Posting { posted: usize, seen: bool },
    /// So many pieces of a message that does not fit are still to be taken in and thrown away.
    /// Each gets `room` bytes in the place of the header.
    Discarding { left: usize, room: usize },
    /// A receive that was withdrawn before anything was posted, or a send that was copied.
    Withdrawn,
}

impl Message {
    /// A message of `len` elements of `T`.
    pub(crate) fn new<T: Datatype>(comm: &CommState, action: Action, len: usize) -> Self {
        let header = comm.frames::<T>().then_some((MessageHeader::new::<T> as _, len));
        Self {
            action,
            header,
            state: State::Unposted,
            error: None,
            planned: false,
            synchronous: false,
        }
    }

    /// A message that is not framed, and has been posted whole.
    pub(super) fn posted(action: Action) -> Self {
        let state = State::Posting { posted: 1, seen: matches!(action, Action::Send { .. }) };
        Self { action, header: None, state, error: None, planned: false, synchronous: false }
    }

    /// Has a receive posted at once, with no guard.
    ///
    /// # Safety
    ///
    /// Every message with this source and tag must fit the buffer.
    pub(crate) unsafe fn planned(self) -> Self {
        Self { planned: true, ..self }
    }

    pub(crate) fn synchronous(self) -> Self {
        Self { synchronous: true, ..self }
    }

    /// Has the message thrown away when it comes, with `error` as the outcome.
    pub(crate) fn refused(self, error: Error) -> Self {
        Self { error: Some(error), ..self }
    }

    /// Stands for a send whose values have been copied for another operation to send.
    pub(crate) fn copied(self) -> Self {
        Self { state: State::Withdrawn, ..self }
    }

    /// Counts a send at once, so that the count of a rank that has returned is final. Returns whether
    /// the message is over already.
    pub(super) fn start(&self, comm: &CommState) -> bool {
        if let (Action::Send { dest, tag }, State::Unposted) = (self.action, self.state) {
            comm.count_message(dest, tag, [1, 0]);
        }
        self.is_withdrawn()
    }

    /// The header to send, or the one that is expected.
    fn header(&self) -> Option<MessageHeader> {
        self.header.map(|(make, len)| make(len))
    }

    pub(super) fn is_withdrawn(&self) -> bool {
        matches!(self.state, State::Withdrawn)
    }

    pub(super) fn receives(&self) -> bool {
        matches!(self.action, Action::Receive { .. })
    }

    /// Whether it is a receive of `len` bytes that waits for its message before it is posted.
    pub(super) fn is_long_receive(&self, len: usize) -> bool {
        let probes = len >= LONG_RECEIVE && library::loaded().should_probe(len, LONG_RECEIVE);
        self.receives() && !self.planned && probes
    }

    pub(crate) fn awaited(&self) -> (usize, Need) {
        match self.action {
            Action::Send { dest, tag } => (dest, Need::Receiver(tag)),
            Action::Receive { source, tag } => (source, Need::Sender(tag)),
            _ => unreachable!("a message is sent or received"),
        }
    }

    fn address(&self) -> (usize, usize) {
        let (peer, Need::Receiver(tag) | Need::Sender(tag)) = self.awaited() else {
            unreachable!()
        };
        (peer, tag)
    }

    /// Posts what it can. Returns whether nothing is left to post.
    pub(super) fn post(&mut self, comm: &CommState, buffers: &mut Buffers, eager: bool) -> bool {
        if matches!(self.state, State::Unposted) && !self.begin(comm, buffers, eager) {
            return false;
        }
        let ((source, tag), Buffers { body, header, .. }) = (self.address(), buffers);
        let guarded = Action::ReceiveGuarded { source, tag };
        match &mut self.state {
            State::Posting { posted, seen } => {
                let (piece, pieces) = comm.pieces(body.len(), self.header.is_some());
                while *posted < pieces {
                    let action = match *seen {
                        true if self.synchronous && *posted + 1 == pieces => {
                            Action::SendSynchronous { dest: source, tag }
                        }
                        true => self.action,
                        false => guarded,
                    };
                    let is_full = |body: &Pending| {
                        body.active() >= AT_ONCE
                            && (!eager || sys::active_requests() > MANY_REQUESTS)
                    };
                    if is_full(body) && !body.test() && is_full(body) {
                        return false;
                    }
                    // SAFETY: a receive is guarded, unless a plan, a probe or the header that was
                    // sent before the pieces has given their lengths.
                    unsafe { body.post(&comm.raw, action, nth(*posted, piece, body.len())) };
                    *posted += 1;
                }
                true
            }
            State::Discarding { left, room } => {
                while *left > 0 && header.test() {
                    header.lend();
                    for _ in 0..if *room == 0 { AT_ONCE.min(*left) } else { 1 } {
                        // SAFETY: it is guarded.
                        unsafe { header.post(&comm.raw, guarded, 0..*room) };
                        *left -= 1;
                    }
                }
                *left == 0
            }
            State::Unposted | State::Withdrawn => true,
        }
    }

    /// Leaves `Unposted`, unless this is a receive that has to wait for its message.
    fn begin(&mut self, comm: &CommState, buffers: &mut Buffers, eager: bool) -> bool {
        let ((peer, tag), len, framed) =
            (self.address(), buffers.body.len(), self.header.is_some());
        if framed && buffers.header.len() == 0 {
            buffers.header = Pending::zeroed(HEADER);
        }
        if !self.receives() {
            if let Some(header) = &self.header() {
                buffers.header.lend().0.copy_from_slice(bytes::of_one(header));
                buffers.header.send(&comm.raw, peer, tag, HEADER);
            }

            self.state = State::Posting { posted: 0, seen: true };
            return true;
        }
        let is_plain = !framed && self.error.is_none() && comm.probed.borrow().is_empty();
        let has_room = sys::active_requests() < MANY_REQUESTS;
        if is_plain && has_room && self.planned {
            self.state = State::Posting { posted: 0, seen: true };
            return true;
        }
        if !is_plain || !has_room || library::loaded().should_probe(len, LONG_RECEIVE) {
            if let Some(arrival) = comm.arrival(Some(peer), tag, framed) {
                self.accept(comm, &arrival, buffers, eager);
                return true;
            }
            if !eager || !has_room {
                return false;
            }
        }
        if framed {
            buffers.header.lend();
            let action = Action::ReceiveGuarded { source: peer, tag };
            // SAFETY: it is guarded.
            unsafe { buffers.header.post(&comm.raw, action, 0..HEADER) };
        }
        self.state = State::Posting { posted: 0, seen: false };
        true
    }

    fn accept(&mut self, comm: &CommState, arrival: &Arrival, buffers: &mut Buffers, eager: bool) {
        let ((source, tag), len) = (self.address(), buffers.body.len());
        comm.probed.borrow_mut().retain(|it| (it.0, it.1) != (source, tag));
        let fits = match (&arrival.header, &self.header()) {
            (Some(sent), Some(wanted)) => sent.fits(wanted, source),
            (None, None) if arrival.bytes == len => Ok(()),
            _ => Err(misfit(source, Completion::Shorter(arrival.bytes), len)),
        };
        self.error = self.error.take().or(fits.err());
        let (piece, pieces) = comm.pieces(arrival.bytes, arrival.header.is_some());
        self.state = match arrival.header {
            Some(header) if !header.is_genuine() => State::Discarding { left: 0, room: 0 },
            _ if self.error.is_some() => {
                let whole = library::loaded().cannot_truncate().then(|| piece.min(arrival.bytes));
                let memory =
                    whole.and_then(|len| bytes::zeroed::<u8>(len).ok()).unwrap_or_default();
                let room = memory.len();
                if room > 0 {
                    buffers.header.swap(Owned::new(memory));
                }
                State::Discarding { left: pieces, room }
            }
            // Beside receives that were posted blind, a piece might be taken for a header.
            header => State::Posting { posted: 0, seen: header.is_none() || !eager },
        };
    }

    /// The outcome, once the message is over. All of it must have been posted.
    pub(super) fn test(&mut self, comm: &CommState, buffers: &mut Buffers) -> Option<Result<()>> {
        if buffers.header.active() > 0
            && !(buffers.header.test() && self.check_header(comm, buffers))
        {
            return None;
        }
        if !buffers.body.test() {
            return None;
        }
        if let State::Discarding { room: 1.., .. } = self.state {
            buffers.header = Pending::default();
        }
        let ((peer, tag), completion) = (self.address(), buffers.body.completion());
        if self.receives() && completion != Completion::Cancelled && !self.is_withdrawn() {
            comm.count_message(peer, tag, [0, 1]);
            if completion != Completion::Done {
                self.error.get_or_insert_with(|| misfit(peer, completion, buffers.body.len()));
            }
        }
        Some(self.error.take().map_or(Ok(()), Err))
    }

    /// Reads a header whose receive was posted blind, together with those of the pieces.
    #[cold]
    fn check_header(&mut self, comm: &CommState, buffers: &mut Buffers) -> bool {
        let (completion, source) = (buffers.header.completion(), self.address().0);
        let (Some(wanted), State::Posting { seen: false, .. }) = (&self.header(), self.state)
        else {
            return true;
        };
        if completion == Completion::Cancelled {
            self.state = State::Withdrawn;
            return true;
        }
        let sent: MessageHeader = match completion {
            Completion::Done => bytes::read(buffers.header.lend().0).expect("plain numbers"),
            _ => bytes::blank(),
        };
        self.error = sent.fits(wanted, source).err();
        let differs = comm.pieces(sent.bytes, true) != comm.pieces(wanted.bytes, true);
        if let Some(error) = self.error.as_ref().filter(|_| differs) {
            life::fail(format_args!("{error}, and its pieces cannot be told from later messages"));
        }
        true
    }

    /// Withdraws a receive that no message has matched.
    pub(super) fn cancel(&mut self, buffers: &mut Buffers) {
        match self.state {
            _ if !self.receives() => {}
            State::Unposted => self.state = State::Withdrawn,
            // A header that has come has matched the whole message.
            State::Posting { .. } if self.planned && self.header.is_none() => buffers.body.cancel(),
            State::Posting { seen: false, .. }
                if self.header.is_none() || buffers.header.active() > 0 =>
            {
                buffers.body.cancel();
                buffers.header.cancel();
            }
            _ => {}
        }
    }
}

impl CommState {
    /// Counts a message that was started or received, for the hang detector.
    #[inline]
    pub(crate) fn count_message(&self, peer: usize, tag: usize, more: [u32; 2]) {
        self.job.hang_detector.count(self.members.at(peer), self.id, tag, more);
    }
}

#[cold]
pub(crate) fn misfit(source: usize, completion: Completion, room: usize) -> Error {
    let sent = match completion {
        Completion::Shorter(bytes) => bytes.to_string(),
        _ => format!("more than {room}"),
    };
    error!(Data, "rank {source} sent {sent} bytes, but the buffer holds {room} bytes")
}
