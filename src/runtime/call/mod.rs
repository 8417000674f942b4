//! One call in progress: what comes before it, its exchanges and waits, and its record after.

mod agreed;
mod exchange;
mod failure;
mod message;

use std::cell::{Cell, RefMut};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::message::Endpoint;
use super::{Awaited, CommState, Need, Runtime, Wait};
use crate::exchange::Signature;
use crate::profile::{Path, Sample};
use crate::shm::{Node, SharedSegment};
use crate::sys::life;
use crate::types::Result;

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
    pub(crate) runtime: &'a Runtime,
    pub(crate) comm: &'a Rc<CommState>,
    pub(crate) signature: Signature<'a>,
    /// The collective's number on its communicator, or 0 for a message.
    pub(crate) number: u64,
    path: Cell<Path>,
    /// For the profile: the time spent waiting for others, and the rank to blame if it is known.
    waited: Cell<(Duration, Option<usize>)>,
}

impl<'a> Call<'a> {
    /// Runs `body` as one call. `valid` says whether this rank's own arguments are in order.
    ///
    /// A panic ends the job, since it would leave the other ranks half way through a protocol.
    #[inline(always)]
    pub(crate) fn run<R>(
        runtime: &'a Runtime,
        comm: &'a Rc<CommState>,
        kind: Kind,
        signature: Signature<'a>,
        valid: Result<()>,
        body: impl FnOnce(&Self) -> Result<R>,
    ) -> Result<R> {
        let number = if kind == Kind::Message { 0 } else { comm.count.get() + 1 };
        let (path, waited) = (Cell::new(Path::Local), Cell::default());
        let call = Self { runtime, comm, signature, number, path, waited };
        life::shield(
            #[inline(always)]
            || {
                let is_plain = !comm.settings.profile && valid.is_ok();
                let is_clear = || comm.started.borrow().is_empty() && comm.broken.get().is_none();
                let start = match is_plain && (kind == Kind::Message || is_clear()) {
                    true => None,
                    false => call.prepare(kind, valid)?,
                };
                if number > 0 {
                    comm.count.set(number);
                }
                let outcome = body(&call).map_err(|error| call.conclude(kind, error));
                if let Some(start) = start {
                    call.record(start);
                }
                outcome
            },
        )
    }

    /// All that can come before the body of a call. Returns its start, for a profile.
    fn prepare(&self, kind: Kind, valid: Result<()>) -> Result<Option<Instant>> {
        let (comm, site) = (self.comm, self.signature.site);
        let start = comm.settings.profile.then(Instant::now);
        if let Some(cause) = comm.broken.get().filter(|_| kind != Kind::Message) {
            return Err(cause.clone().at(site));
        }
        if kind != Kind::Collective {
            return valid.map(|()| start).map_err(|why| why.at(site));
        }
        comm.count.set(self.number);
        // Collectives keep their order, and all ranks have started these before they come here.
        let mut wait = Wait::new(self.runtime, site, || comm.awaited(self.number));
        while !comm.started.borrow().is_empty() {
            self.runtime.collectives.borrow_mut().advance_on(comm, 1);
            wait.idle();
        }
        valid.map_err(|why| self.refuse(why))?;
        if let Some(start) = start {
            // A barrier first tells the wait for other ranks from the transfer.
            self.synchronise(&comm.steps, 0)?;
            self.waited.set((start.elapsed(), None));
        }
        Ok(start)
    }

    #[cold]
    fn record(&self, start: Instant) {
        let (Signature { site, bytes, .. }, (waited, blamed)) = (self.signature, self.waited.get());
        let blamed = blamed.map(|rank| self.comm.world_rank(rank));
        let (path, collective) = (self.path.get(), self.number > 0);
        let sample = Sample { site, bytes, path, start, waited, blamed, collective };
        self.comm.job.recorder.record(sample, self.comm.settings.trace);
    }

    /// Notes for the profile that the call's bytes take `path`.
    #[inline]
    pub(crate) fn took(&self, path: Path) {
        if self.comm.settings.profile {
            self.path.set(self.path.get().max(path));
        }
    }

    /// Notes for the profile a wait for `peer` that began at `start`. The longest wait gets the blame.
    pub(crate) fn has_waited(&self, start: Option<Instant>, peer: impl Into<Option<usize>>) {
        if let (Some(waited), (before, blamed)) = (start.map(|it| it.elapsed()), self.waited.get())
        {
            self.waited.set((before + waited, blamed.filter(|_| before > waited).or(peer.into())));
        }
    }

    #[inline(always)]
    pub(super) fn endpoint(&self) -> RefMut<'static, Endpoint> {
        self.comm.job.endpoint.borrow_mut()
    }

    /// The segment, on a route that has one.
    #[inline(always)]
    pub(super) fn node(&self) -> &'static Node<SharedSegment> {
        self.comm.job.node.expect("the host has several ranks")
    }

    /// A wait of this call, for one `peer` or for any.
    pub(crate) fn wait_for(
        &self,
        peer: Option<usize>,
        need: Need,
    ) -> Wait<'a, impl Fn() -> Awaited> {
        Wait::new(self.runtime, self.signature.site, move || Awaited {
            comm: self.comm.clone(),
            peer,
            need,
        })
    }
}
