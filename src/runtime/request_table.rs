//! The table of all nonblocking calls of this thread.
//!
//! The table owns their buffers, and a request is only an index into it. So forgetting or dropping
//! a request frees nothing that MPI still uses, and waits for nobody.

use super::comm_state::CommState;
use super::operation::{Operation, Order};
use crate::data::bytes::Owned;
use crate::sys::{Action, Peer, library};

/// The bytes from which a receive gains by listening first.
const LONG_RECEIVE: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct RequestTable {
    slots: Vec<Operation>,
    free: Vec<usize>,
    /// Collectives that have pieces left to post, oldest first. Each communicator keeps that order.
    queue: Vec<usize>,
    /// Long receives that wait for their message to show its length, at most one for each source and
    /// tag. Where short buffers are overrun, a receive that is posted blind is safe but half as fast.
    listeners: Vec<usize>,
    /// Calls whose requests were dropped before they were over.
    orphans: Vec<usize>,
    sweep: u64,
    /// Whether other code may block in MPI, where nobody would post what has been held back.
    eager: bool,
}

impl RequestTable {
    #[inline]
    pub(crate) fn get(&mut self, index: usize) -> &mut Operation {
        &mut self.slots[index]
    }

    /// The index of an idle flight.
    #[inline]
    pub(crate) fn reserve(&mut self) -> usize {
        if self.free.is_empty() && !self.orphans.is_empty() {
            self.bury();
        }
        self.free.pop().unwrap_or_else(|| {
            self.slots.push(Operation::default());
            self.slots.len() - 1
        })
    }

    /// Starts a collective, behind those that are held back on its communicator.
    #[inline]
    pub(crate) fn enqueue(&mut self, index: usize) {
        if !self.queue.is_empty() {
            self.queue.push(index);
            self.sweep(self.eager);
        } else if !self.slots[index].launch(self.eager) {
            self.queue.push(index);
        }
    }

    /// Starts a message.
    #[inline]
    pub(crate) fn dispatch(&mut self, index: usize) {
        let Order { state, action, len, .. } = self.slots[index].order.as_ref().expect("an order");
        let listens =
            library::built().should_probe(*len, LONG_RECEIVE) && !state.framed && !self.eager;
        match action {
            Action::Receive { .. } if listens => self.listeners.push(index),
            _ => _ = self.slots[index].launch(true),
        }
    }

    /// Posts the listeners that come before a new receive or probe.
    #[inline(always)]
    pub(crate) fn make_way_for_receive(
        &mut self,
        state: &CommState,
        source: Option<usize>,
        tag: usize,
    ) {
        let Self { listeners, slots, .. } = self;
        listeners.retain(|&index| {
            let order = slots[index].order.as_ref().expect("an order");
            let Action::Receive { source: from, tag: with, .. } = order.action else { return true };
            let competes = order.state.id == state.id
                && with == tag
                && source.is_none_or(|source| source == from);
            !(competes && (slots[index].listen() || slots[index].launch(true)))
        });
    }

    /// Starts the receives whose messages have arrived.
    #[inline(always)]
    pub(crate) fn listen(&mut self) {
        if !self.listeners.is_empty() {
            self.listeners.retain(|&index| !self.slots[index].listen());
        }
    }

    /// Gives a flight back. It lives on for as long as MPI needs it.
    #[inline]
    pub(crate) fn release(&mut self, index: usize) {
        let over = self.slots[index].order.is_none() || self.is_over(index);
        let operation = &mut self.slots[index];
        if over {
            let _ = operation.outcome();
            operation.body.clear_kernel();
            operation.body.swap(Owned::default());
            operation.order = None;
            self.free.push(index);
        } else {
            operation.cancel();
            self.listeners.retain(|&listener| listener != index);
            self.orphans.push(index);
        }
    }

    /// Moves on whatever was held back or left behind.
    #[inline]
    pub(crate) fn advance(&mut self) {
        self.listen();
        if !self.queue.is_empty() {
            self.sweep(false);
        }
        if !self.orphans.is_empty() {
            self.bury();
        }
    }

    /// Posts all that was held back, before a wait in which `advance` cannot be called.
    pub(crate) fn flush(&mut self) {
        self.listeners.drain(..).for_each(|index| _ = self.slots[index].launch(true));
        self.sweep(true);
    }

    /// Holds nothing back from now on.
    pub(crate) fn turn_eager(&mut self) {
        self.eager = true;
        self.flush();
    }

    #[inline(always)]
    pub(crate) fn holds_back_any(&self) -> bool {
        !self.queue.is_empty() || !self.listeners.is_empty()
    }

    pub(crate) fn holds_back(&self, state: &CommState) -> bool {
        let mut orders = self.queue.iter().filter_map(|&index| self.slots[index].order.as_ref());
        orders.any(|order| order.state.id == state.id)
    }

    /// Whether a send and whether a receive is under way.
    pub(super) fn messages(&mut self) -> (bool, bool) {
        self.under_way().fold((false, false), |(sending, receiving), operation| {
            match operation.peer() {
                Peer::Dest(_) => (true, receiving),
                Peer::Source(_) => (sending, true),
                Peer::All => (sending, receiving),
            }
        })
    }

    /// Withdraws the receives that nobody can wait for any more.
    pub(crate) fn cancel_all(&mut self) {
        self.listeners.clear();
        self.under_way().for_each(Operation::cancel);
    }

    /// Frees what MPI holds for calls that are over, and for plans. MPI is about to end.
    pub(crate) fn close(&mut self) {
        for operation in &mut self.slots {
            if operation.order.is_none() || operation.poll() {
                operation.body.clear_kernel();
            }
        }
    }

    pub(crate) fn under_way(&mut self) -> impl Iterator<Item = &mut Operation> {
        let started = self.slots.iter_mut().filter(|operation| operation.order.is_some());
        started.filter_map(|operation| (!operation.poll()).then_some(operation))
    }

    fn sweep(&mut self, eager: bool) {
        self.sweep += 1;
        let Self { queue, slots, sweep, .. } = self;
        queue.retain(|&index| {
            let operation = &mut slots[index];
            let blocked_in =
                |operation: &Operation| operation.order.as_ref().map(|o| o.state.blocked_in.get());
            let waits = blocked_in(operation) == Some(*sweep) || !operation.launch(eager);
            if let Some(order) = operation.order.as_ref().filter(|_| waits) {
                order.state.blocked_in.set(*sweep);
            }
            waits
        });
    }

    fn bury(&mut self) {
        for at in (0..self.orphans.len()).rev() {
            if self.is_over(self.orphans[at]) {
                let index = self.orphans.swap_remove(at);
                self.release(index);
            }
        }
    }

    /// Polls one flight.
    #[inline]
    pub(crate) fn is_over(&mut self, index: usize) -> bool {
        // A collective that failed its check is over with nothing posted, and may still be queued.
        self.slots[index].poll() && {
            self.queue.retain(|&queued| queued != index);
            true
        }
    }
}
