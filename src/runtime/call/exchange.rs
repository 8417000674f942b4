//! The exchanges of a blocking collective. One goes before every transfer of data, or carries it.
#![allow(unsafe_code)]

use std::borrow::Cow;

use super::{Agreed, Call};
use crate::exchange::{Exchange, Header, Payload, Step};
use crate::profile::Path;
use crate::runtime::link::Mailboxes;
use crate::runtime::route::Route;
use crate::runtime::wait::Need;
use crate::shm::{SharedSegment, ShmCall};
use crate::types::Result;

impl<'a> Call<'a> {
    /// Whether the call goes to MPI without an exchange. Those of ragged lengths never do.
    #[inline]
    pub(crate) fn skips_comparison(&self) -> bool {
        self.comm.skips_comparison && self.signature.len.is_some()
    }

    /// Whether `len` bytes can travel in the exchange itself.
    #[inline]
    pub(crate) fn is_short(&self, len: usize) -> bool {
        len <= self.comm.short && !self.skips_comparison()
    }

    /// Waits for all ranks, and compares their calls and `extent`, which sizes the data to come.
    pub(crate) fn agree(&self, extent: usize) -> Result<Agreed<'_>> {
        if !self.skips_comparison() {
            self.synchronise(&self.comm.steps, extent)?;
        }
        self.took(self.route_path().min(Path::Mpi));
        Ok(Agreed(self))
    }

    /// As [`Self::agree`], with a short payload. It is never skipped.
    pub(crate) fn exchange(&self, extent: usize, mut payload: Payload<'_>) -> Result<Agreed<'_>> {
        self.took(self.route_path());
        let status =
            self.run_exchange(&self.comm.steps, self.signature.header(extent), &mut payload);
        self.verdict(extent, status).map(|()| Agreed(self))
    }

    pub(super) fn synchronise(&self, steps: &[Step], extent: usize) -> Result<()> {
        self.verdict(
            extent,
            self.run_exchange(steps, self.signature.header(extent), &mut { Payload::NONE }),
        )
    }

    /// As [`Self::exchange`], with other work. `work` runs once the exchange has begun, and
    /// gets a function that polls it. After that, `meanwhile` runs between the polls.
    pub(crate) fn exchange_during(
        &self,
        extent: usize,
        mut payload: Payload<'_>,
        work: impl FnOnce(&mut dyn FnMut()),
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let mut exchange = Exchange::new(self.signature.header(extent));
        let steps = &self.comm.steps;
        self.took(self.route_path());
        let mut status = self.poll(&mut exchange, steps, &mut payload, 1);
        work(&mut || status = status.or_else(|| self.poll(&mut exchange, steps, &mut payload, 1)));
        let wait = || self.wait_for_exchange(exchange, steps, &mut payload, Some(meanwhile));
        self.verdict(extent, status.unwrap_or_else(wait))
    }

    /// Runs `work` on the stages of this host, whose first barrier compares `extent`. Unless all
    /// ranks are on this host, they must have agreed on the call.
    pub(crate) fn on_stages(
        &self,
        extent: usize,
        work: impl FnOnce(&ShmCall<'_, SharedSegment>) -> Result<()>,
    ) -> Result<()> {
        let (host, steps) = match &self.comm.route {
            Route::Node(host) => (host, &self.comm.steps),
            Route::TwoLevel(levels) => (&levels.host, &levels.steps),
            Route::Alone | Route::Flat => unreachable!("this route has no stages"),
        };
        self.took(self.route_path());
        let barrier = || self.synchronise(steps, extent);
        // SAFETY: an exchange is a barrier, and compares the call, its lengths and its root. While
        // a call uses the stages, no other can start.
        work(&unsafe { ShmCall::new(self.comm.job.node(), host, &barrier) })
    }

    #[inline]
    pub(super) fn route_path(&self) -> Path {
        match self.comm.route {
            Route::Alone => Path::Local,
            Route::Node(_) => Path::Node,
            Route::TwoLevel(_) => Path::TwoLevel,
            Route::Flat => Path::Mpi,
        }
    }

    /// Runs an exchange to its end, and returns the status.
    #[inline(always)]
    pub(super) fn run_exchange(
        &self,
        steps: &[Step],
        header: Header,
        payload: &mut Payload<'_>,
    ) -> u32 {
        let mut exchange = Exchange::new(header);
        let status = self.poll(&mut exchange, steps, payload, self.runtime.spins());
        status.unwrap_or_else(move || self.wait_for_exchange(exchange, steps, payload, None))
    }

    #[inline(always)]
    fn poll(
        &self,
        exchange: &mut Exchange,
        steps: &[Step],
        payload: &mut Payload<'_>,
        tries: u32,
    ) -> Option<u32> {
        let links = &mut self.comm.links(Mailboxes::Any, tries);
        exchange.poll(steps, links, &mut self.comm.workspace.borrow_mut(), payload)
    }

    #[inline(never)]
    fn wait_for_exchange(
        &self,
        mut exchange: Exchange,
        steps: &[Step],
        payload: &mut Payload<'_>,
        mut meanwhile: Option<&mut dyn FnMut()>,
    ) -> u32 {
        let mut steps = Cow::Borrowed(steps);
        let mut wait = self.wait_for(None, Need::Collective(self.number));
        // The step at which the peer has been seen to send a packet in the place of a post.
        let mut packet_at = None;
        loop {
            let tries = if meanwhile.is_some() { 1 } else { self.runtime.spins_between_pauses() };
            if let Some(status) = self.poll(&mut exchange, &steps, payload, tries) {
                return status;
            }
            let step = steps[exchange.at];
            wait.awaited.peer = Some(step.peer);
            if packet_at.take() == Some(exchange.at) {
                self.answer_a_nonblocking_peer(step, &mut exchange, steps.to_mut());
                continue;
            }
            match &mut meanwhile {
                Some(work) => {
                    work();
                    wait.idle();
                }
                None if step.on_host.is_some() => wait.pause_at_a_mailbox(),
                None => wait.pause(),
            }
            if self.shares_a_mailbox(step) && self.comm.has_a_packet_of_an_exchange(step.peer) {
                packet_at = Some(exchange.at);
            }
        }
    }

    /// In a mailbox of the communicator's own, blocking and nonblocking calls meet.
    fn shares_a_mailbox(&self, step: Step) -> bool {
        step.on_host.is_some_and(|at| self.comm.mailboxes.get().is_none_or(|own| own[at].is_none()))
    }

    /// The peer has sent a packet, and its mailbox has been empty since. Had it made this call as a blocking
    /// one, it would have posted first. So the calls differ, and this rank goes on with packets too.
    #[cold]
    fn answer_a_nonblocking_peer(&self, step: Step, exchange: &mut Exchange, steps: &mut [Step]) {
        let node = self.comm.job.node();
        // SAFETY: the peer makes this call as a nonblocking one, and so takes no post for this communicator
        // before the packet that follows. This rank posts again only after the report, which needs the peer.
        unsafe { node.withdraw(&node.mailboxes[step.on_host.expect("it has a mailbox")]) };
        steps.iter_mut().filter(|it| it.peer == step.peer).for_each(|it| it.on_host = None);
        exchange.sent = false;
        exchange.header.status |= Header::MISMATCH;
    }
}
