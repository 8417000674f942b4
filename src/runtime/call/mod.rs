//! One call in progress: its checks before, its waits during, and its record after.

mod compare;

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::base::error::{Error, ErrorKind, Result};
use crate::check::signature::Signature;
use crate::profile::{Path, Sample};
use crate::runtime::{Awaited, CommState, Route, Runtime, Wait};
use crate::shm::{HostRanks, Idle, Mismatch, ShmCall};
use crate::sys::{self, MpiCall, Peer, SharedSegment, life};
use crate::transport::doubling::{self, Doubling};

/// Polls of a flag before anything else is done, where each rank has a core. Some tens of µs.
const SPINS: u32 = 1024;

/// How a call involves other ranks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Collective,
    /// Starts a collective, and must not wait for anybody.
    Start,
    Message,
}

pub(crate) struct Call<'a> {
    pub(crate) runtime: &'a Runtime,
    pub(crate) comm: &'a CommState,
    pub(crate) signature: Signature<'a>,
    /// The collective's number on its communicator, or 0 for a message.
    pub(crate) number: u64,
    /// Whether all ranks are known to have arrived with the same arguments.
    agreed: Cell<bool>,
    pub(crate) path: Cell<Path>,
    /// For the profile: the time spent waiting for others, and the rank to blame if it is known.
    pub(crate) waited: Cell<(Duration, Option<usize>)>,
}

impl<'a> Call<'a> {
    /// Runs `body` as one call. `valid` says whether this rank's own arguments are in order.
    ///
    /// A panic ends the job, since it would leave the other ranks half way through a protocol.
    #[inline(always)]
    pub(crate) fn run<R>(
        runtime: &'a Runtime,
        comm: &'a CommState,
        kind: Kind,
        signature: Signature<'a>,
        valid: Result<()>,
        body: impl FnOnce(&Self) -> Result<R>,
    ) -> Result<R> {
        let number = if kind == Kind::Message { 0 } else { comm.count.get() + 1 };
        let (agreed, path, waited) = (Cell::new(false), Cell::new(Path::Local), Cell::default());
        let call = Self { runtime, comm, signature, number, agreed, path, waited };
        if let Err(why) = valid {
            return Err(call.refuse(kind, why));
        }
        if number > 0 {
            comm.count.set(number);
        }
        let watched = comm.settings.check | comm.settings.profile | signature.is_heavy;
        let start = if watched { call.prelude(kind)? } else { None };
        let outcome = life::shield(
            #[inline(always)]
            || body(&call),
        );
        if let Some(start) = start {
            call.record(start);
        }
        outcome.map_err(|error| call.locate(error))
    }

    /// Compares the calls first, which is also the profile's barrier. Returns the start, for a profile.
    #[cold]
    fn prelude(&self, kind: Kind) -> Result<Option<Instant>> {
        let start = self.comm.settings.profile.then(Instant::now);
        if kind == Kind::Collective {
            self.compare()?;
            self.waited.set((start.map_or(Duration::ZERO, |start| start.elapsed()), None));
        }
        Ok(start)
    }

    /// Adds the user's file and line, unless the error names those of all ranks already.
    #[cold]
    fn locate(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::Mismatch | ErrorKind::Failed => error,
            kind => Error::new(kind, format_args!("{}: {error}", self.signature.site)),
        }
    }

    #[cold]
    fn record(&self, start: Instant) {
        let (Signature { site, bytes, .. }, (waited, blamed)) = (self.signature, self.waited.get());
        let CommState { job, members, settings, .. } = self.comm;
        let blamed = blamed.map(|rank| job.world_rank(members[rank]));
        let (path, collective) = (self.path.get(), self.number > 0);
        let sample = Sample { site, bytes, path, start, waited, blamed, collective };
        job.recorder.record(sample, settings.trace);
    }

    #[inline(always)]
    pub(crate) fn wait(&self) -> Wait<'a> {
        Wait::new(self.runtime, self.comm, self.signature.site, self.number)
    }

    /// Runs `work` among the ranks of `group`, and explains a discord.
    #[inline(always)]
    pub(crate) fn on_node(
        &self,
        group: &HostRanks,
        work: impl FnOnce(&ShmCall<'_, SharedSegment, Self>) -> Result<(), Mismatch>,
    ) -> Result<()> {
        self.path.set(Path::Node);
        work(&self.party(group, self.signature.fingerprint))
            .map_err(|discord| self.explain(group, discord))?;
        self.agreed.set(self.agreed.get() | matches!(self.comm.route, Route::Node(_)));
        Ok(())
    }

    #[inline(always)]
    fn party<'p>(
        &'p self,
        group: &'p HostRanks,
        fingerprint: u64,
    ) -> ShmCall<'p, SharedSegment, Self> {
        let node = self.comm.job.node.as_ref().expect("a group has a window");
        node.party(group, self.comm.id, fingerprint, self)
    }

    /// On one host, compares the calls in the window, unless that has been done.
    #[inline(always)]
    pub(crate) fn agree(&self) -> Result<()> {
        match &self.comm.route {
            Route::Node(group) if !self.agreed.get() => self.meet(group),
            _ => Ok(()),
        }
    }

    fn meet(&self, group: &HostRanks) -> Result<()> {
        self.on_node(group, |party| party.barrier())
    }

    /// Prepares for a call of MPI's that can only block. Where we do the waiting, that is done first.
    pub(crate) fn arrive(&self) -> Result<()> {
        self.agree()?;
        if self.comm.polled && !self.agreed.get() {
            self.mpi(&self.comm.raw, MpiCall::Barrier)?;
        }
        self.post_deferred(true);
        Ok(())
    }

    pub(crate) fn all_reduce_together(&self, all: [Option<Doubling<'_>>; 2]) -> Result<()> {
        let mut wait = self.wait();
        doubling::run_together(all, self.comm.reserved_tag(0), || {
            wait.idle(Awaited::Step(Peer::All))
        })
    }

    /// Runs a collective step on MPI.
    #[inline(always)]
    pub(crate) fn mpi(&self, comm: &sys::Comm, step: MpiCall<'_>) -> Result<()> {
        self.path.set(self.path.get().max(Path::Mpi));
        self.post_deferred(!self.comm.polled);
        if self.comm.polled { self.poll(comm, step) } else { comm.run(step) }
    }

    fn poll(&self, comm: &sys::Comm, step: MpiCall<'_>) -> Result<()> {
        let mut wait = self.wait();
        sys::run_one(comm, step, |peer| wait.idle(Awaited::Step(peer)))
    }

    /// Gets nonblocking collectives that were held back out of the way of one of MPI's collectives.
    #[inline(always)]
    pub(crate) fn post_deferred(&self, blocking: bool) {
        if self.runtime.requests.borrow().holds_back_any() {
            self.post_held_back(blocking);
        }
    }

    #[cold]
    fn post_held_back(&self, blocking: bool) {
        // Those on this communicator come first on every rank.
        let mut wait = self.wait();
        while self.runtime.requests.borrow().holds_back(self.comm) {
            wait.pause(Awaited::Step(Peer::All));
        }
        // A rank that has not arrived may be waiting for one on another communicator.
        if blocking && !self.agreed.get() {
            self.runtime.requests.borrow_mut().flush();
        }
    }
}

impl Idle for Call<'_> {
    #[inline(always)]
    fn until(&self, peer: usize, mut ready: impl FnMut() -> Option<u64>) -> u64 {
        let job = self.comm.job;
        let (mut spins, mut wait) = (if self.runtime.crowded.get() { 1 } else { SPINS }, None);
        loop {
            for _ in 0..spins {
                if let Some(value) = ready() {
                    return value;
                }
                std::hint::spin_loop();
            }
            wait.get_or_insert_with(|| self.wait()).pause(Awaited::Neighbour(job.neighbours[peer]));
            spins = if self.runtime.crowded.get() { 1 } else { SPINS / 16 };
        }
    }
}
