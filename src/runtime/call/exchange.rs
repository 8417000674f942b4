//! The exchanges of a blocking collective. One goes before every transfer of data, or carries it.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::cell::Cell;

use super::{Agreed, Call};
use crate::base::Result;
use crate::check::Header;
use crate::op::Kernel;
use crate::profile::Path;
use crate::runtime::{Awaited, Need, Route, Wait};
use crate::shm::ShmCall;
use crate::sys::SharedSegment;
use crate::transport::{Exchange, Links, Payload, Step};

/// Looks into a mailbox before anything else is done, where each rank has a core. Some tens of µs.
const SPINS: u32 = 1024;

impl<'a> Call<'a> {
    /// Whether the call goes to MPI without an exchange. Those of ragged lengths never do.
    pub(crate) fn skips_comparison(&self) -> bool {
        self.comm.skips_comparison && self.signature.len.is_some()
    }

    /// Whether `len` bytes can travel in the exchange itself.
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

    /// As [`Self::agree`], with a short payload.
    #[inline(always)]
    pub(crate) fn exchange_short<K: Kernel + ?Sized>(
        &self,
        extent: usize,
        mut payload: Payload<'_, K>,
    ) -> Result<()> {
        self.took(self.route_path());
        self.verdict(
            extent,
            self.exchange(&self.comm.steps, self.signature.header(extent), &mut payload),
        )
    }

    fn synchronise(&self, steps: &[Step], extent: usize) -> Result<()> {
        self.verdict(
            extent,
            self.exchange(steps, self.signature.header(extent), &mut { Payload::NONE }),
        )
    }

    /// As [`Self::exchange_short`], with other work. `work` runs once the exchange has begun, and
    /// gets a function that polls it. After that, `meanwhile` runs between the polls.
    pub(crate) fn exchange_during<K: Kernel + ?Sized>(
        &self,
        extent: usize,
        mut payload: Payload<'_, K>,
        work: impl FnOnce(&mut dyn FnMut()),
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let (mut exchange, steps) =
            (Exchange::new(self.signature.header(extent)), &self.comm.steps);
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
        let (node, barrier) = (self.comm.job.node.as_ref(), || self.synchronise(steps, extent));
        // SAFETY: an exchange is a barrier, and compares the call, its lengths and its root. While
        // a call uses the stages, no other can start.
        work(&unsafe { ShmCall::new(node.expect("the host has several ranks"), host, &barrier) })
    }

    fn route_path(&self) -> Path {
        match self.comm.route {
            Route::Alone => Path::Local,
            Route::Node(_) => Path::Node,
            Route::TwoLevel(_) => Path::TwoLevel,
            Route::Flat => Path::Mpi,
        }
    }

    /// Runs an exchange to its end, and returns the status.
    #[inline(always)]
    pub(super) fn exchange<K: Kernel + ?Sized>(
        &self,
        steps: &[Step],
        header: Header,
        payload: &mut Payload<'_, K>,
    ) -> u64 {
        let (mut exchange, tries) =
            (Exchange::new(header), if self.runtime.crowded.get() { 1 } else { SPINS });
        let status = self.poll(&mut exchange, steps, payload, tries);
        status.unwrap_or_else(move || self.wait_for_exchange(exchange, steps, payload, None))
    }

    #[inline(always)]
    fn poll<K: Kernel + ?Sized>(
        &self,
        exchange: &mut Exchange,
        steps: &[Step],
        payload: &mut Payload<'_, K>,
        tries: u32,
    ) -> Option<u64> {
        let (comm, (messages, partial)) = (self.comm, &mut *self.comm.buffers.borrow_mut());
        let node = comm.job.node.as_ref().map(|node| (node, comm.id));
        let links = &mut Links { comm: &comm.raw, messages, node, tries };
        exchange.poll(steps, links, partial, payload)
    }

    #[inline(never)]
    fn wait_for_exchange<K: Kernel + ?Sized>(
        &self,
        mut exchange: Exchange,
        steps: &[Step],
        payload: &mut Payload<'_, K>,
        mut meanwhile: Option<&mut dyn FnMut()>,
    ) -> u64 {
        let (mut steps, peer) = (Cow::Borrowed(steps), Cell::new(0));
        let need = Need::Collective(self.number);
        let awaited = |_| Some(Awaited { comm: self.comm.clone(), peer: peer.get(), need });
        let mut wait = Wait::new(self.runtime, self.signature.site, 1, awaited);
        loop {
            let tries = if self.runtime.crowded.get() { 1 } else { SPINS / 16 };
            if let Some(status) = self.poll(&mut exchange, &steps, payload, tries) {
                return status;
            }
            let step = steps[exchange.at];
            peer.set(step.peer);
            meanwhile.iter_mut().for_each(|work| work());
            match step.pair {
                None => wait.idle(),
                Some(pair) if wait.pause(meanwhile.is_none()) => {
                    let node = self.comm.job.node.as_ref().expect("a pair has a node");
                    // SAFETY: the peer has said that it makes this call as a nonblocking one. It
                    // needs the message that follows, and answers that, before its next call here.
                    unsafe { node.withdraw(&pair) };
                    let with_peer = steps.to_mut().iter_mut().filter(|it| it.peer == step.peer);
                    with_peer.for_each(|it| it.pair = None);
                    exchange.sent = false;
                    exchange = exchange.with(Header::MISMATCH);
                }
                Some(_) => {}
            }
        }
    }
}
