//! A nonblocking call under way, and the ways to wait for it.

use std::fmt;
use std::time::Instant;

use crate::base::error::{Error, ErrorKind, Result, require};
use crate::base::hash::name;
use crate::check::signature::{Signature, Site};
use crate::data::bytes::Owned;
use crate::data::datatype::Datatype;
use crate::profile::{Path, Sample};
use crate::runtime::{Awaited, Order, RequestTable, Runtime, Wait};
use crate::sys::Peer;

/// A flight in the runtime's table, which is given back on drop.
pub(super) struct Handle {
    pub(super) runtime: &'static Runtime,
    pub(super) index: usize,
}

impl Handle {
    #[inline]
    pub(super) fn test(&self) -> Result<bool> {
        let _busy = self.runtime.enter()?;
        let mut requests = self.runtime.requests.borrow_mut();
        requests.advance();
        Ok(requests.is_over(self.index))
    }

    /// Waits for the call, and hands back its buffer and how it ended.
    #[inline]
    pub(super) fn complete<T: Datatype>(&self, site: Site) -> Result<(Vec<T>, Result<()>)> {
        wait_for_one(site, 1, |_| self)?;
        let mut requests = self.runtime.requests.borrow_mut();
        let operation = requests.get(self.index);
        let (outcome, order) =
            (operation.outcome(), operation.order.take().expect("a flight under way"));
        if outcome.is_ok() {
            order.hints.unify_nans(operation.body.bytes());
        }
        let (values, valid) = operation.body.swap(Owned::default()).into_vec();
        Ok((values, outcome.and(valid).map_err(|error| locate(order.site, error))))
    }
}

#[cold]
fn locate(site: Site, error: Error) -> Error {
    match error.kind() {
        ErrorKind::Mismatch => error,
        kind => Error::new(kind, format_args!("{site}: {error}")),
    }
}

impl Drop for Handle {
    #[inline]
    fn drop(&mut self) {
        // After MPI has ended, or inside an op, the flight just stays in the table.
        if let Ok(_busy) = self.runtime.enter() {
            self.runtime.requests.borrow_mut().release(self.index);
        }
    }
}

/// Waits until one of `count` flights is over, and returns which.
#[inline(always)]
fn wait_for_one<'a>(
    site: Site,
    count: usize,
    handle: impl Fn(usize) -> &'a Handle,
) -> Result<usize> {
    let runtime = handle(0).runtime;
    let _busy = runtime.enter()?;
    let poll = || {
        let mut requests = runtime.requests.borrow_mut();
        requests.advance();
        (0..count).find(|&at| requests.is_over(handle(at).index))
    };
    let first = |requests: &mut RequestTable| requests.get(handle(0).index).peer();
    let (state, number) = {
        let mut requests = runtime.requests.borrow_mut();
        let Order { state, number, .. } =
            requests.get(handle(0).index).order.as_ref().expect("an order");
        (state.clone(), *number)
    };
    let start = state.settings.profile.then(Instant::now);
    let (mut wait, mut peer) = (Wait::new(runtime, &state, site, number), Peer::All);
    let done = loop {
        if let Some(done) = poll() {
            break done;
        }
        peer = first(&mut runtime.requests.borrow_mut());
        wait.idle(if count == 1 { Awaited::Step(peer) } else { Awaited::OneOfSeveral });
    };
    if let Some(start) = start {
        let blamed = match peer {
            Peer::Source(rank) | Peer::Dest(rank) if done == 0 => {
                Some(state.job.world_rank(state.members[rank]))
            }
            _ => None,
        };
        let (waited, collective) = (start.elapsed(), number > 0);
        let sample = Sample { site, bytes: 0, path: Path::Mpi, start, waited, blamed, collective };
        state.job.recorder.record(sample, state.settings.trace);
    }
    Ok(done)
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
    complete: fn(&Handle, Site) -> Result<R>,
}

impl<T: Datatype> Request<Vec<T>> {
    #[inline]
    pub(super) fn of_values(handle: Handle) -> Self {
        Self {
            handle,
            complete: |handle, site| {
                handle.complete(site).and_then(|(values, outcome)| outcome.map(|()| values))
            },
        }
    }
}

impl Request<()> {
    pub(super) fn of_nothing(handle: Handle) -> Self {
        Self { handle, complete: |handle, site| handle.complete::<u8>(site)?.1 }
    }
}

impl<R> Request<R> {
    /// Waits until the call is over, and returns its buffer. Not collective.
    #[inline]
    #[track_caller]
    pub fn wait(self) -> Result<R> {
        (self.complete)(&self.handle, Signature::new(name!("wait")).site)
    }

    /// Moves the call on, and says whether [`wait`](Self::wait) would return at once. Not collective.
    #[inline]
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
#[track_caller]
pub fn wait_all<R>(requests: impl IntoIterator<Item = Request<R>>) -> Result<Vec<R>> {
    // A lazy iterator may still have calls to start, which the first ones can depend on.
    let (requests, site) = (Vec::from_iter(requests), Signature::new(name!("wait_all")).site);
    let outcomes: Vec<_> =
        requests.into_iter().map(|request| (request.complete)(&request.handle, site)).collect();
    outcomes.into_iter().collect()
}

/// Waits until one request is over, and removes it from the list, which keeps its order. Returns the
/// place that it had and its buffer. An empty list is an error. Not collective.
#[track_caller]
pub fn wait_any<R>(requests: &mut Vec<Request<R>>) -> Result<(usize, R)> {
    let site = Signature::new(name!("wait_any")).site;
    require!(!requests.is_empty(), "{site}: there is no request to wait for")?;
    let at = wait_for_one(site, requests.len(), |at| &requests[at].handle)?;
    let request = requests.remove(at);
    Ok((at, (request.complete)(&request.handle, site)?))
}
