//! One nonblocking call: its buffer, its pieces, and the check that goes before them.

use std::rc::Rc;

use super::comm_state::CommState;
use crate::base::error::{Error, Result, error};
use crate::check::comparison::CallComparison;
use crate::check::message_header::Header;
use crate::check::signature::Site;
use crate::data::bytes::{self, Byte, Owned};
use crate::data::pieces::{nth, pieces};
use crate::op::kernel::Hints;
use crate::sys::{Action, Peer, Pending, ReduceKind, life};

/// The pieces of a collective that are in MPI's hands at once. Each may cost as much scratch there.
const WINDOW: usize = 2;

/// What a flight is to do.
pub(crate) struct Order {
    pub(crate) state: Rc<CommState>,
    pub(crate) site: Site,
    /// The collective's number on its communicator, or 0 for a message.
    pub(crate) number: u64,
    pub(crate) action: Action,
    /// The bytes in the buffer, and in each piece of it.
    pub(crate) len: usize,
    pub(crate) piece: usize,
    /// Of the op, if all ranks get its result.
    pub(crate) hints: Hints,
}

/// What the envelope holds.
#[derive(Default)]
enum Gate {
    #[default]
    Open,
    /// No data moves until this is counted.
    CallComparison,
    /// Something that only has to get through: a header on its way out, or a surplus.
    Sent,
    /// A header on its way in, which must fit this one.
    Expected(Header),
}

#[derive(Default)]
pub(crate) struct Operation {
    pub(crate) order: Option<Order>,
    pub(crate) body: Pending,
    envelope: Pending,
    gate: Gate,
    /// The pieces that have been posted, and the pieces in all.
    posted: usize,
    pieces: usize,
    /// The bytes in the pieces of a message for which its receive has no piece.
    surplus: usize,
    error: Option<Error>,
}

impl Operation {
    /// Readies the flight for `order`. The body holds the buffer, and the kernel if one is needed.
    #[inline]
    pub(crate) fn begin(&mut self, order: Order) {
        self.pieces = if order.len <= order.piece { 1 } else { order.len.div_ceil(order.piece) };
        self.posted = 0;
        self.order = Some(order);
    }

    /// Starts the census of a collective.
    pub(crate) fn check(&mut self, census: &CallComparison) -> Result<()> {
        self.envelope.set_kernel(CallComparison::kernel())?;
        self.seal(Gate::CallComparison, Action::Reduce(ReduceKind::All), bytes::of_one(census));
        Ok(())
    }

    /// Sends `header`, or makes sure that the message to be received has one like it.
    pub(crate) fn frame(&mut self, header: Header) {
        let Order { state, action, .. } = self.order.as_ref().expect("an order");
        let Action::Receive { source, tag, .. } = *action else {
            return self.seal(Gate::Sent, *action, bytes::of_one(&header));
        };
        match state.take_opened(source, tag) {
            None => self.seal(Gate::Expected(header), *action, bytes::of_one(&header)),
            Some(sent) => {
                self.error = sent.fits(&header, source).err();
                self.surplus = sent.bytes.saturating_sub(self.pieces.saturating_mul(state.frame()));
                self.pieces = self.pieces.min(sent.bytes.div_ceil(state.frame()).max(1));
            }
        }
    }

    fn seal(&mut self, gate: Gate, action: Action, content: &[Byte]) {
        if self.envelope.bytes().len() < content.len() {
            self.envelope.swap(Owned::new(vec![0_u8; content.len()]));
        }
        self.envelope.bytes()[..content.len()].copy_from_slice(content);
        let state = &self.order.as_ref().expect("an order").state;
        let comm =
            if let Gate::CallComparison = gate { state.checks.as_ref() } else { Some(&state.raw) };
        self.envelope.post(comm.expect("checked mode"), action, 0..content.len());
        self.gate = gate;
    }

    /// Posts the pieces whose turn has come, or all if `eager`. Returns whether none is left.
    #[inline]
    pub(crate) fn launch(&mut self, eager: bool) -> bool {
        if !eager && !self.open_gate() {
            return false;
        }
        let Order { state, action, len, piece, .. } = self.order.as_ref().expect("an order");
        while self.posted < self.pieces {
            if !eager
                && self.body.active() >= WINDOW
                && !self.body.test()
                && self.body.active() >= WINDOW
            {
                return false;
            }
            self.body.post(&state.raw, *action, nth(self.posted, *piece, *len));
            self.posted += 1;
        }
        true
    }

    /// Starts a receive if its message has arrived. Returns whether it has.
    pub(super) fn listen(&mut self) -> bool {
        let Order { state, action, len, .. } = self.order.as_mut().expect("an order");
        let Action::Receive { source, tag, seen } = action else {
            unreachable!("only a receive listens")
        };
        let found = state.raw.probe(Some(*source), *tag).unwrap_or_else(|error| life::fail(error));
        *seen = found == Some((*source, *len));
        if let Some((_, got)) = found.filter(|_| !*seen) {
            self.error = Some(error!(
                Data,
                "rank {source} sent {got} bytes, but the buffer holds {len} bytes"
            ));
        }
        found.is_some() && self.launch(true)
    }

    /// Returns whether the call is over.
    #[inline]
    pub(crate) fn poll(&mut self) -> bool {
        self.open_gate()
            && self.posted == self.pieces
            && self.body.test()
            && (self.surplus == 0 || self.discard())
    }

    /// Takes in the rest of a message that is too long, so that it is not read as the next one.
    #[cold]
    fn discard(&mut self) -> bool {
        let Order { state, action, piece, .. } = self.order.as_ref().expect("an order");
        let len = std::mem::take(&mut self.surplus);
        self.envelope.swap(Owned::new(vec![0_u8; len]));
        pieces(len, *piece).for_each(|range| self.envelope.post(&state.raw, *action, range));
        self.gate = Gate::Sent;
        self.open_gate()
    }

    #[inline]
    fn open_gate(&mut self) -> bool {
        matches!(self.gate, Gate::Open) || (self.envelope.test() && self.read_envelope())
    }

    fn read_envelope(&mut self) -> bool {
        let arrived = self.envelope.outcome();
        let content = self.envelope.bytes();
        let verdict =
            match (std::mem::take(&mut self.gate), self.order.as_ref().map(|order| order.action)) {
                (Gate::CallComparison, _) => {
                    let verdict =
                        bytes::read::<CallComparison>(&content[..size_of::<CallComparison>()]);
                    self.envelope.clear_kernel();
                    verdict.and_then(|census| census.verdict()).inspect_err(|error| {
                        match self.posted {
                            0 => self.pieces = 0,
                            // MPI cannot call a collective back.
                            _ => life::fail(error),
                        }
                    })
                }
                (Gate::Expected(wanted), Some(Action::Receive { source, .. })) => {
                    let sent = arrived.and(bytes::read::<Header>(&content[..size_of::<Header>()]));
                    // A shorter message has fewer pieces. The first one always comes.
                    sent.and_then(|sent| sent.genuine(source)).and_then(|sent| {
                        let frame = self.order.as_ref().expect("an order").piece;
                        let unused = self.pieces.saturating_sub(sent.bytes.div_ceil(frame).max(1));
                        self.body.cancel_receives(unused);
                        self.surplus = sent.bytes.saturating_sub(self.pieces.saturating_mul(frame));
                        sent.fits(&wanted, source)
                    })
                }
                _ => arrived,
            };
        self.error = self.error.take().or(verdict.err());
        true
    }

    /// Withdraws a receive that no message has matched.
    pub(crate) fn cancel(&mut self) {
        // A header that has arrived has matched the whole message.
        if self.order.as_ref().is_some_and(|order| order.state.framed) && self.open_gate() {
            return;
        }
        if let Some(Order { action: Action::Receive { .. }, .. }) = self.order {
            self.pieces = self.posted;
        }
        if let Gate::Expected(_) = self.gate {
            self.gate = Gate::Sent;
        }
        self.body.cancel_receives(usize::MAX);
        self.envelope.cancel_receives(usize::MAX);
    }

    /// Whom the call waits for.
    pub(crate) fn peer(&self) -> Peer {
        match self.order.as_ref().map(|order| order.action) {
            Some(Action::Send { dest, .. }) => Peer::Dest(dest),
            Some(Action::Receive { source, .. }) => Peer::Source(source),
            _ => Peer::All,
        }
    }

    /// How the call ended. It must be over.
    #[inline]
    pub(crate) fn outcome(&mut self) -> Result<()> {
        let moved = self.body.outcome();
        self.error.take().map_or(moved, Err)
    }
}
