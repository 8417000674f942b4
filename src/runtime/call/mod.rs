//! One call in progress: what comes before it, its exchanges and waits, and its record after.

mod agreed;
mod exchange;
mod failure;
mod message;

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::handle::Operation;
use crate::exchange::Signature;
use crate::op::Max;
use crate::profile::{Path, Sample};
use crate::runtime::collective::Collective;
use crate::runtime::comm_state::CommState;
use crate::runtime::context::Context;
use crate::runtime::handle::Handle;
use crate::runtime::thread::Runtime;
use crate::runtime::wait::{Awaited, Need, Wait};
use crate::sys::life;
use crate::types::{Error, Result, error, require};

pub(crate) use agreed::Agreed;

/// How a call involves other ranks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Collective,
    /// Starts a collective, and must not wait for anybody.
    Start,
    Message,
}

pub(crate) struct Call<'a> {
    pub(crate) runtime: &'a Rc<Runtime>,
    pub(crate) comm: &'a Rc<CommState>,
    pub(crate) signature: &'a Signature<'a>,
    /// The collective's number on its communicator, or 0 for a message.
    pub(crate) number: u64,
    /// For the profile: the way of its bytes, the time spent waiting, and the rank to blame if it is known.
    path: Cell<Path>,
    waited: Cell<Duration>,
    blamed: Cell<Option<usize>>,
}

impl<'a> Call<'a> {
    /// Runs `body` as one call. The runtime must have been entered. In a blocking collective, all ranks
    /// get an error that `body` returns before its last exchange.
    ///
    /// A panic ends the job, since it would leave the other ranks half way through a protocol.
    #[inline]
    pub(crate) fn run<R>(
        runtime: &Rc<Runtime>,
        comm: &Rc<CommState>,
        kind: Kind,
        signature: &Signature<'_>,
        body: impl FnOnce(&Call<'_>) -> Result<R>,
    ) -> Result<R> {
        let call = Call {
            runtime,
            comm,
            signature,
            number: if kind == Kind::Message { 0 } else { comm.next_collective(signature.site)? },
            path: Cell::new(Path::Local),
            waited: Cell::default(),
            blamed: Cell::default(),
        };
        life::shield(|| {
            let start = call.clock();
            let ready = if kind == Kind::Collective { call.prepare(start) } else { Ok(()) };
            let outcome = match ready {
                Ok(()) => body(&call),
                Err(error) => Err(error),
            };
            let outcome = outcome.map_err(|error| call.conclude(kind, error));
            if let Some(start) = start {
                call.record(start);
            }
            outcome
        })
    }

    /// What comes before the body of a blocking collective.
    #[inline]
    fn prepare(&self, start: Option<Instant>) -> Result<()> {
        // Collectives keep their order, and all ranks have started these before they come here.
        if !self.comm.started.borrow().is_empty() {
            self.runtime.complete_collectives(self.comm, self.signature.site, self.number);
        }
        if let Some(root) = self.signature.root {
            self.check_rank("root", root)?;
        }
        if start.is_some() {
            self.time_the_wait(start)?;
        }
        Ok(())
    }

    /// A barrier before the body tells the wait for other ranks from the transfer.
    #[cold]
    fn time_the_wait(&self, start: Option<Instant>) -> Result<()> {
        self.synchronise(&self.comm.steps, 0)?;
        self.has_waited(start, None);
        Ok(())
    }

    #[inline]
    pub(crate) fn rank(&self) -> usize {
        self.comm.raw.rank
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.comm.raw.size
    }

    /// Whether this rank is the root, or the call has none.
    #[inline]
    pub(crate) fn gets_the_result(&self) -> bool {
        self.signature.root.is_none_or(|root| root == self.rank())
    }

    /// The root's `whole`, which it must have passed, and elsewhere `None`.
    pub(crate) fn on_the_root<W>(&self, whole: Option<W>) -> Result<Option<W>> {
        let is_root = self.gets_the_result();
        require!(
            whole.is_some() || !is_root,
            "the root, rank {}, passed None for the whole buffer",
            self.rank()
        )?;
        Ok(whole.filter(|_| is_root))
    }

    /// Whether there is such a rank. `role` is what the user calls it.
    #[inline]
    pub(crate) fn check_rank(&self, role: &str, rank: usize) -> Result<()> {
        if rank < self.size() { Ok(()) } else { Err(self.no_such_rank(role, rank)) }
    }

    #[cold]
    fn no_such_rank(&self, role: &str, rank: usize) -> Error {
        let size = self.size();
        error!(Argument, "{role} {rank} is out of range for a communicator of size {size}")
    }

    /// A new context for the ranks of this collective.
    pub(crate) fn open_context(&self) -> Result<Context> {
        let id = self.all_reduce_few(self.runtime.next_id(), Max)?;
        Ok(self.runtime.open_context(&self.comm.job, id))
    }

    pub(crate) fn start_collective(&self, collective: Collective) -> Handle {
        self.took(self.route_path());
        let index = self.runtime.collectives.borrow_mut().start(self.comm, collective);
        self.handle(Operation::Collective { index, number: self.number })
    }

    #[inline]
    fn handle(&self, operation: Operation) -> Handle {
        Handle {
            runtime: self.runtime.clone(),
            comm: self.comm.clone(),
            site: self.signature.site,
            operation: Some(operation),
        }
    }

    /// A wait of this call, for one `peer` or for any.
    pub(crate) fn wait_for(&self, peer: Option<usize>, need: Need) -> Wait<'a> {
        Wait::new(
            self.runtime,
            self.signature.site,
            Awaited { comm: self.comm.clone(), peer, need },
        )
    }

    /// Waits until `look`, which gets a number of tries, has found something.
    #[inline]
    pub(super) fn wait_until<R>(
        &self,
        peer: Option<usize>,
        need: Need,
        mut look: impl FnMut(u32) -> Option<R>,
    ) -> R {
        let start = self.clock();
        let mut found = look(self.runtime.spins());
        let mut wait = None;
        loop {
            if let Some(found) = found {
                self.has_waited(start, peer);
                return found;
            }
            let wait = wait.get_or_insert_with(|| self.wait_for(peer, need));
            match need {
                Need::Plan(_) => wait.pause_at_a_mailbox(),
                _ => wait.pause(),
            }
            found = look(self.runtime.spins_between_pauses());
        }
    }

    /// The time, if the profile needs it.
    #[inline]
    pub(crate) fn clock(&self) -> Option<Instant> {
        self.comm.settings.profile.then(Instant::now)
    }

    /// Notes for the profile that the call's bytes take `path`.
    #[inline]
    pub(crate) fn took(&self, path: Path) {
        self.path.update(|before| before.max(path));
    }

    /// Notes for the profile a wait for `peer` that began at `start`. The longest wait gets the blame.
    #[inline]
    pub(crate) fn has_waited(&self, start: Option<Instant>, peer: Option<usize>) {
        let Some(waited) = start.map(|start| start.elapsed()) else { return };
        if waited >= self.waited.get() || self.blamed.get().is_none() {
            self.blamed.set(peer);
        }
        self.waited.update(|before| before + waited);
    }

    #[cold]
    fn record(&self, start: Instant) {
        let sample = Sample {
            site: self.signature.site,
            bytes: self.signature.bytes,
            path: self.path.get(),
            start,
            waited: self.waited.get(),
            blamed: self.blamed.get().map(|rank| self.comm.world_rank(rank)),
            collective: self.number > 0,
        };
        self.comm.job.recorder.record(sample, self.comm.settings.trace);
    }
}
