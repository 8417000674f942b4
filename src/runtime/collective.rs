//! One nonblocking collective: the exchange that opens it, and then its data or its report.
#![allow(unsafe_code)]

use std::slice;

use super::comm_state::CommState;
use super::data_phase::{Action, BoxedKernel};
use super::link::Mailboxes;
use crate::exchange::{CallComparison, Exchange, Payload, Signature};
use crate::op::{Kernel, Operands};
use crate::sys::life;
use crate::types::{Error, Owned, Result, bytes};

pub(crate) struct Collective {
    pub(super) number: u64,
    pub(super) signature: Signature<'static>,
    action: Action,
    data: Owned,
    kernel: Option<BoxedKernel>,
    state: State,
    /// Why this rank turned its arguments down, or how the ranks' calls differ.
    error: Option<Error>,
    /// Whether nobody will ask for the outcome, so that it is freed once it is over.
    pub(super) is_released: bool,
}

enum State {
    /// Behind earlier collectives.
    Queued,
    Exchange,
    /// The calls differ, and a second exchange finds out how.
    Mismatch(Box<CallComparison>),
    /// The communicator's data phase has the buffer.
    Data,
    Over,
}

impl State {
    /// Begins the second exchange, after one that has compared `extent`. The report shows this rank's
    /// `refusal` beside its call.
    #[cold]
    fn mismatch(
        comm: &CommState,
        own: &Signature<'_>,
        refusal: Option<&Error>,
        extent: usize,
    ) -> Self {
        comm.exchange.take();
        let shown = refusal.map_or(*own, |why| own.refused(why));
        Self::Mismatch(Box::new(CallComparison::new(
            &shown,
            own.header(extent),
            life::world_rank(),
        )))
    }
}

impl Collective {
    #[inline]
    pub(crate) fn new(
        number: u64,
        signature: Signature<'static>,
        action: Action,
        data: Owned,
        kernel: Option<BoxedKernel>,
    ) -> Self {
        Self {
            number,
            signature,
            action,
            data,
            kernel,
            state: State::Queued,
            error: None,
            is_released: false,
        }
    }

    /// A call that this rank turns down. It still takes its turn, so that the others learn of it.
    pub(crate) fn refused(number: u64, signature: Signature<'static>, why: Error) -> Self {
        let mut signature = signature.with(u64::MAX);
        signature.bytes = 0;
        Self {
            error: Some(why),
            ..Self::new(number, signature, Action::Barrier, Owned::default(), None)
        }
    }

    /// The report on a blocking call whose exchange has found a mismatch.
    pub(crate) fn report(
        comm: &CommState,
        own: &Signature<'_>,
        refusal: Option<&Error>,
        extent: usize,
    ) -> Self {
        let signature = Signature::new(own.site);
        Self {
            state: State::mismatch(comm, own, refusal, extent),
            ..Self::new(comm.count.get(), signature, Action::Barrier, Owned::default(), None)
        }
    }

    #[inline]
    pub(super) fn is_over(&self) -> bool {
        matches!(self.state, State::Over)
    }

    /// The buffer and the outcome of a call that is over.
    #[inline]
    pub(super) fn into_outcome(self) -> (Owned, Result<()>) {
        (self.data, self.error.map_or(Ok(()), Err))
    }

    /// Goes on as far as it can, and returns whether it is over. All before it on `comm` must be. It
    /// looks up to `tries` times for each peer.
    #[inline]
    pub(super) fn advance(&mut self, comm: &CommState, tries: u32) -> bool {
        if matches!(self.state, State::Queued) {
            self.begin(comm);
        }
        if matches!(self.state, State::Exchange) {
            match self.exchange(comm, tries) {
                None => return false,
                Some(0) if self.signature.bytes <= comm.short_message => self.state = State::Over,
                Some(0) => self.begin_data(comm),
                Some(_) => {
                    let own = &self.signature;
                    self.state = State::mismatch(comm, own, self.error.as_ref(), own.bytes);
                }
            }
        }
        self.is_over() || self.advance_slowly(comm)
    }

    #[inline]
    fn begin(&mut self, comm: &CommState) {
        if comm.skips_comparison {
            return self.begin_data(comm);
        }
        *comm.exchange.borrow_mut() = Exchange::new(self.signature.header(self.signature.bytes));
        self.state = State::Exchange;
    }

    #[inline]
    fn exchange(&mut self, comm: &CommState, tries: u32) -> Option<u32> {
        let (rank, data, kernel) = (comm.raw.rank, self.data.bytes(), self.kernel.as_deref());
        let payload = match self.action {
            _ if self.signature.bytes > comm.short_message => Payload::NONE,
            Action::Barrier => Payload::NONE,
            Action::Broadcast { root } => Payload::broadcast(root == rank, data),
            Action::Reduce { root } => {
                let receives = root.is_none_or(|root| root == rank);
                Payload::reduce(
                    Operands::in_place_if(receives, data),
                    kernel.expect("it has an op"),
                )
            }
        };
        comm.poll_exchange(Mailboxes::OfTheCommunicator, tries, payload)
    }

    fn begin_data(&mut self, comm: &CommState) {
        let (data, kernel) = (std::mem::take(&mut self.data), self.kernel.take());
        // SAFETY: the exchange has found the calls equal, or the user vouches for that. The table keeps
        // the communicator, and so the data phase in its place, until this call is over.
        unsafe { comm.data_phase.begin(self.action, data, kernel) };
        self.state = State::Data;
    }

    fn advance_slowly(&mut self, comm: &CommState) -> bool {
        if let State::Mismatch(all) = &mut self.state {
            let kernel: &dyn Kernel = &CallComparison::kernel();
            let polled = bytes::overwrite(slice::from_mut(&mut **all), |data| {
                let payload = Payload::reduce(Operands::InPlace(data), kernel);
                // A report may be longer than a mailbox.
                Ok(comm.poll_exchange(Mailboxes::None, 1, payload))
            });
            if polled.expect("plain numbers").is_none() {
                return false;
            }
            self.error = Some(comm.agreed(all.report(), 0));
        } else {
            let Some(data) = comm.data_phase.advance(&comm.raw, comm.cap) else {
                return false;
            };
            self.data = data;
        }
        self.state = State::Over;
        true
    }
}

impl CommState {
    #[inline]
    fn poll_exchange(
        &self,
        mailboxes: Mailboxes,
        tries: u32,
        mut payload: Payload<'_>,
    ) -> Option<u32> {
        let links = &mut self.links(mailboxes, tries);
        let workspace = &mut self.workspace.borrow_mut();
        self.exchange.borrow_mut().poll(&self.steps, links, workspace, &mut payload)
    }
}
