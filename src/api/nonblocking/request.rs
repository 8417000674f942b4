//! A nonblocking call under way, and the ways to wait for it.

use std::fmt;
use std::time::Instant;

use crate::exchange::{Signature, Site};
use crate::profile::{Path, Sample};
use crate::runtime::{Awaited, Handle, Need, Wait};
use crate::sys::life;
use crate::types::{Datatype, Owned, Result, name, require};

/// Moves an operation on, and says whether it is over.
pub(super) fn test(handle: &Handle) -> Result<bool> {
    let _busy = handle.runtime().enter()?;
    Ok(life::shield(|| {
        if handle.test(1) {
            return true;
        }
        handle.runtime().serve();
        handle.test(0)
    }))
}

/// Waits for an operation, and hands back its buffer and its outcome. The runtime must have been entered.
#[inline(always)]
pub(super) fn finish(handle: &mut Handle, site: Site) -> (Owned, Result<()>) {
    profiled(handle, site, || handle.wait(site));
    let (data, outcome) = handle.complete();
    (data, outcome.map_err(|error| error.at(handle.site)))
}

/// Runs `wait`, and records it as a wait for the operation of `handle`.
#[inline(always)]
fn profiled<R>(handle: &Handle, site: Site, wait: impl FnOnce() -> R) -> R {
    let start = handle.comm.settings.profile.then(Instant::now);
    let result = life::shield(wait);
    if let Some(start) = start {
        record(handle.awaited(), site, start);
    }
    result
}

#[cold]
fn record(Awaited { comm, peer, need }: Awaited, site: Site, start: Instant) {
    let collective = matches!(need, Need::Collective(_));
    let blamed = peer.filter(|_| !collective).map(|peer| comm.world_rank(peer));
    let waited = start.elapsed();
    let sample = Sample { site, bytes: 0, path: Path::Mpi, start, waited, blamed, collective };
    comm.job.recorder.record(sample, comm.settings.trace);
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
    progress: Progress<R>,
}

enum Progress<R> {
    UnderWay {
        handle: Handle,
        unpack: fn(&mut Owned, Site) -> Result<R>,
    },
    /// It was over when it had been started.
    Finished(R),
}

impl<T: Datatype> Request<Vec<T>> {
    pub(super) fn of_values(handle: Handle) -> Self {
        let unpack = |data: &mut Owned, site| {
            let (values, valid) = data.take_vec();
            valid.map(|()| values).map_err(|error| error.at(site))
        };
        Self { progress: Progress::UnderWay { handle, unpack } }
    }
}

impl Request<()> {
    pub(crate) fn of_nothing(handle: Handle) -> Self {
        Self { progress: Progress::UnderWay { handle, unpack: |_, _| Ok(()) } }
    }
}

impl<R> Request<R> {
    #[inline]
    pub(super) fn of_a_finished_call(buffer: R) -> Self {
        Self { progress: Progress::Finished(buffer) }
    }

    fn handle(&self) -> Option<&Handle> {
        match &self.progress {
            Progress::UnderWay { handle, .. } => Some(handle),
            Progress::Finished(_) => None,
        }
    }

    #[inline(always)]
    fn wait_at(self, site: Site) -> Result<R> {
        match self.progress {
            Progress::UnderWay { mut handle, unpack } => {
                let _busy = handle.runtime().enter()?;
                let (mut data, outcome) = finish(&mut handle, site);
                outcome.and_then(|()| unpack(&mut data, site))
            }
            Progress::Finished(buffer) => Ok(buffer),
        }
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
        self.handle().map_or(Ok(true), test)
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
    let at = match requests.iter().position(|request| request.handle().is_none()) {
        Some(finished) => finished,
        None => first_to_end(requests.iter().filter_map(Request::handle), site)?,
    };
    let buffer = match requests.remove(at).progress {
        Progress::UnderWay { mut handle, unpack } => {
            let (mut data, outcome) = handle.complete();
            outcome.map_err(|error| error.at(handle.site))?;
            unpack(&mut data, site)?
        }
        Progress::Finished(buffer) => buffer,
    };
    Ok((at, buffer))
}

/// Waits until one of the `handles` is over, and returns its place.
fn first_to_end<'a>(
    handles: impl Iterator<Item = &'a Handle> + Clone,
    site: Site,
) -> Result<usize> {
    let first = handles.clone().next().expect("there is a request");
    let runtime = first.runtime();
    // Of two runtimes on one thread, at most one takes calls.
    if let Some(other) = handles.clone().find(|it| !std::ptr::eq(it.runtime(), runtime)) {
        other.runtime().enter()?;
    }
    let _busy = runtime.enter()?;
    // No search for deadlocks sees a wait whole that reaches beyond the ranks of one job.
    let covers = |wide: &Handle, other: &Handle| wide.comm.job.contains(other.comm.job);
    let widest =
        handles.clone().fold(first, |wide, next| if covers(wide, next) { wide } else { next });
    let is_in_one_job = handles.clone().all(|handle| covers(widest, handle));
    let awaited = || match is_in_one_job {
        true => widest.awaited(),
        false => Awaited { need: Need::Time, ..widest.awaited() },
    };
    let are_many = handles.clone().nth(8).is_some();
    Ok(profiled(first, site, || {
        let mut wait = Wait::new(runtime, site, awaited);
        loop {
            match handles.clone().position(|handle| handle.test(1)) {
                Some(at) => break at,
                // Testing many takes as long as the spinning before a pause.
                None if are_many => wait.pause(),
                None => wait.idle(),
            }
        }
    }))
}
