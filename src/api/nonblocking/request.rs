//! A nonblocking call under way, and the ways to wait for it.

use std::fmt;
use std::time::Instant;

use crate::base::{Result, name, require};
use crate::check::{Signature, Site};
use crate::data::{Datatype, Owned};
use crate::profile::{Path, Sample};
use crate::runtime::{Need, Runtime};
use crate::sys::life;

/// An operation in the runtime's table, which is let go of on drop.
pub(crate) struct Handle {
    pub(super) runtime: &'static Runtime,
    pub(super) index: usize,
}

impl Handle {
    pub(super) fn test(&self) -> Result<bool> {
        let _busy = self.runtime.enter()?;
        let poll = || self.runtime.requests.borrow_mut().poll(self.index);
        Ok(life::shield(|| poll() || (self.runtime.serve(), poll()).1))
    }

    /// Lends the buffer to `take`, if the operation is a short collective that ends at once. Otherwise
    /// it gives the handle back.
    #[inline(always)]
    pub(super) fn finish_short<R>(self, take: impl FnOnce(&mut Owned) -> R) -> Result<R, Self> {
        let Self { runtime, index } = self;
        let mut requests = runtime.requests.borrow_mut();
        let finish = || requests.finish_short(index, runtime.spins()).map(take);
        match life::shield(finish) {
            Some(taken) => Ok((std::mem::forget(self), taken).1),
            None => Err(self),
        }
    }

    /// Waits for the operation, and lends its buffer to `take`, with its outcome. The runtime must
    /// have been entered.
    #[inline(always)]
    pub(super) fn finish<R>(
        self,
        site: Site,
        mut take: impl FnMut(&mut Owned, Result<()>) -> R,
    ) -> R {
        let Self { runtime, index } = self;
        if let Some(data) = runtime.requests.borrow_mut().finish_plain(index, runtime.eager_polls())
        {
            std::mem::forget(self);
            return take(data, Ok(()));
        }
        self.finish_short(|data| take(data, Ok(()))).unwrap_or_else(|handle| {
            wait_for_one(site, 1, |_| &handle);
            let (mut data, outcome) = handle.complete();
            take(&mut data, outcome)
        })
    }

    /// Hands back the buffer of an operation that has its outcome, and that outcome.
    pub(super) fn complete(self) -> (Owned, Result<()>) {
        let Self { runtime, index } = *std::mem::ManuallyDrop::new(self);
        let mut requests = runtime.requests.borrow_mut();
        let site = requests.entry(index).site;
        let (data, outcome) = requests.complete(index);
        (data, outcome.map_err(|error| error.at(site)))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // After MPI has ended, or inside an op, the operation just stays in the table.
        if let Ok(_busy) = self.runtime.enter() {
            life::shield(|| self.runtime.requests.borrow_mut().release(self.index));
        }
    }
}

/// Waits until one of `count` operations has its outcome, and returns which.
pub(super) fn wait_for_one<'a>(
    site: Site,
    count: usize,
    handle: impl Fn(usize) -> &'a Handle,
) -> usize {
    let Handle { runtime, index } = *handle(0);
    let requests = runtime.requests.borrow();
    let profile = requests
        .entry(index)
        .comm
        .settings
        .profile
        .then(|| (requests.entry(index).comm.clone(), requests.awaited(index), Instant::now()));
    drop(requests);
    let done = life::shield(|| runtime.wait_for_one(site, count, |at| handle(at).index));
    if let Some((comm, awaited, start)) = profile {
        let collective = awaited.as_ref().is_some_and(|it| matches!(it.need, Need::Collective(_)));
        let blamed =
            awaited.filter(|_| !collective && done == 0).map(|it| comm.world_rank(it.peer));
        let waited = start.elapsed();
        let sample = Sample { site, bytes: 0, path: Path::Mpi, start, waited, blamed, collective };
        comm.job.recorder.record(sample, comm.settings.trace);
    }
    done
}

/// A nonblocking call under way. It owns its buffer, and [`wait`](Self::wait) hands that back.
///
/// Dropping a request waits for nobody: a receive that no message has matched is withdrawn, and any
/// other call goes on to its end. Forgetting one is safe too. The buffer is out of reach meanwhile:
///
/// ```compile_fail,E0382
/// rankwise::run(|world| {
///     let mut values = vec![1.0; 8];
///     let request = world.start_all_reduce(values, rankwise::op::Sum)?;
///     values[0] = 2.0;
///     Ok(request.wait()?)
/// });
/// ```
#[must_use = "a request hands back its buffer and its errors only through `wait`"]
pub struct Request<R> {
    handle: Handle,
    unpack: fn(&mut Owned, Site) -> Result<R>,
}

impl<T: Datatype> Request<Vec<T>> {
    pub(super) fn of_values(handle: Handle) -> Self {
        let unpack = |data: &mut Owned, site| {
            let (values, valid) = data.take_vec();
            valid.map(|()| values).map_err(|error| error.at(site))
        };
        Self { handle, unpack }
    }
}

impl Request<()> {
    pub(crate) fn of_nothing(handle: Handle) -> Self {
        Self { handle, unpack: |_, _| Ok(()) }
    }
}

impl<R> Request<R> {
    #[inline]
    fn wait_at(self, site: Site) -> Result<R> {
        let Self { handle, unpack } = self;
        let _busy = handle.runtime.enter()?;
        handle.finish(site, |data, outcome| outcome.and_then(|()| unpack(data, site)))
    }

    /// Waits until the call is over, and returns its buffer. Not collective.
    ///
    /// In C: `MPI_Wait`.
    #[doc(alias = "MPI_Wait")]
    #[inline]
    #[track_caller]
    pub fn wait(self) -> Result<R> {
        self.wait_at(Signature::new(name!("wait")).site)
    }

    /// Moves the call on, and says whether [`wait`](Self::wait) would return at once. Not collective.
    ///
    /// In C: `MPI_Test`.
    #[doc(alias = "MPI_Test")]
    pub fn test(&mut self) -> Result<bool> {
        self.handle.test()
    }
}

impl<R> fmt::Debug for Request<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}

/// Waits for all requests, and returns their buffers in order. If any fails, that is the first
/// error, once all are over. Not collective.
///
/// In C: `MPI_Waitall`.
#[doc(alias = "MPI_Waitall")]
#[track_caller]
pub fn wait_all<R>(requests: impl IntoIterator<Item = Request<R>>) -> Result<Vec<R>> {
    // A lazy iterator may still have calls to start, which the first ones can depend on.
    let (requests, site) = (Vec::from_iter(requests), Signature::new(name!("wait_all")).site);
    let outcomes: Vec<_> = requests.into_iter().map(|request| request.wait_at(site)).collect();
    outcomes.into_iter().collect()
}

/// Waits until one request is over, and removes it from the list, which keeps its order. Returns the
/// place that it had and its buffer. An empty list is an error. Not collective.
///
/// In C: `MPI_Waitany`.
#[doc(alias = "MPI_Waitany")]
#[track_caller]
pub fn wait_any<R>(requests: &mut Vec<Request<R>>) -> Result<(usize, R)> {
    let site = Signature::new(name!("wait_any")).site;
    require!(!requests.is_empty(), "{site}: there is no request to wait for")?;
    let runtime = requests[0].handle.runtime;
    // Of two runtimes on one thread, at most one takes calls.
    if let Some(other) = requests.iter().find(|it| !std::ptr::eq(it.handle.runtime, runtime)) {
        other.handle.runtime.enter()?;
    }
    let busy = runtime.enter()?;
    let at = wait_for_one(site, requests.len(), |at| &requests[at].handle);
    drop(busy);
    Ok((at, requests.remove(at).wait_at(site)?))
}
