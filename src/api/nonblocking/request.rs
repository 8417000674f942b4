//! A nonblocking call under way, and the ways to wait for it.

use std::fmt;
use std::time::Instant;

use crate::exchange::{Site, site};
use crate::profile::{Path, Sample};
use crate::runtime::{Awaited, Handle, Need, Wait};
use crate::sys::life;
use crate::types::{Datatype, Owned, Result, Spare, require};

/// Moves an operation on, and says whether it is over.
pub(super) fn test(handle: &Handle) -> Result<bool> {
    let _busy = handle.runtime.enter()?;
    Ok(life::shield(|| {
        if handle.test(1) {
            return true;
        }
        handle.runtime.serve();
        handle.test(0)
    }))
}

/// Waits for an operation, and hands back its buffer and its outcome. The runtime must have been entered.
#[inline]
pub(super) fn finish(handle: &mut Handle, site: Site) -> (Owned, Result<()>) {
    let start = handle.comm.settings.profile.then(Instant::now);
    life::shield(|| handle.wait(site));
    if let Some(start) = start {
        record(handle, site, start);
    }
    complete(handle)
}

#[inline]
fn complete(handle: &mut Handle) -> (Owned, Result<()>) {
    let (data, outcome) = handle.complete();
    (data, outcome.map_err(|error| error.at(handle.site)))
}

/// Records a wait for the operation of `handle` in the profile.
#[cold]
fn record(handle: &Handle, site: Site, start: Instant) {
    let Awaited { comm, peer, need } = handle.awaited();
    let collective = matches!(need, Need::Collective(_));
    let blamed = peer.filter(|_| !collective).map(|peer| comm.world_rank(peer));
    let sample = Sample {
        site,
        bytes: 0,
        path: Path::Mpi,
        start,
        waited: start.elapsed(),
        blamed,
        collective,
    };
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
    pub(super) fn of_nothing(handle: Handle) -> Self {
        Self { progress: Progress::UnderWay { handle, unpack: |_, _| Ok(()) } }
    }
}

impl<R> Request<R> {
    pub(super) fn of_a_finished_call(buffer: R) -> Self {
        Self { progress: Progress::Finished(buffer) }
    }

    fn handle(&self) -> Option<&Handle> {
        match &self.progress {
            Progress::UnderWay { handle, .. } => Some(handle),
            Progress::Finished(_) => None,
        }
    }

    #[cfg(feature = "serde")]
    pub(crate) fn without_its_buffer(self) -> Request<()> {
        match self.progress {
            Progress::UnderWay { handle, .. } => Request::of_nothing(handle),
            Progress::Finished(_) => Request::of_a_finished_call(()),
        }
    }

    /// Returns the buffer once `end` has handed it back.
    fn end_with(self, site: Site, end: fn(&mut Handle, Site) -> (Owned, Result<()>)) -> Result<R> {
        match self.progress {
            Progress::UnderWay { mut handle, unpack } => {
                let runtime = handle.runtime.clone();
                let _busy = runtime.enter()?;
                let (mut data, outcome) = end(&mut handle, site);
                outcome.and_then(|()| unpack(&mut data, site))
            }
            Progress::Finished(buffer) => Ok(buffer),
        }
    }

    /// Waits until the call is over, and returns its buffer. Not collective.
    ///
    /// In C: `MPI_Wait`.
    ///
    /// # Errors
    ///
    /// [`Mismatch`](crate::ErrorKind::Mismatch) if the ranks have started calls that differ, and
    /// [`Data`](crate::ErrorKind::Data) if a message does not fit its buffer. The others are
    /// [those of every call](crate::Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let request = world.start_all_reduce(vec![1_usize], Sum)?;
    /// // Do other work.
    /// assert_eq!(request.wait()?, [world.size()]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Wait")]
    #[track_caller]
    pub fn wait(self) -> Result<R> {
        self.end_with(site!("wait"), finish)
    }

    /// Moves the call on, and says whether [`wait`](Self::wait) would return at once. Not collective.
    ///
    /// In C: `MPI_Test`.
    ///
    /// # Errors
    ///
    /// [`State`](crate::ErrorKind::State) as in [every call](crate::Comm#errors). An error of the
    /// operation itself comes from `wait`.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let mut request = world.start_all_reduce(vec![1_usize], Sum)?;
    /// while !request.test()? {
    ///     // Do other work.
    /// }
    /// assert_eq!(request.wait()?, [world.size()]);
    /// # Ok(()) });
    /// ```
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

/// Waits for all requests, and returns their buffers in order. Not collective.
///
/// In C: `MPI_Waitall`.
///
/// # Errors
///
/// The first error that [`Request::wait`] gives for any of them, once all are over.
///
/// # Examples
///
/// ```
/// # use rankwise::op::{Max, Sum};
/// # rankwise::run(|world| {
/// let sum = world.start_all_reduce(vec![1_usize], Sum)?;
/// let last = world.start_all_reduce(vec![world.rank()], Max)?;
/// assert_eq!(rankwise::wait_all([sum, last])?, [[world.size()], [world.size() - 1]]);
/// # Ok(()) });
/// ```
#[doc(alias = "MPI_Waitall")]
#[track_caller]
pub fn wait_all<R>(requests: impl IntoIterator<Item = Request<R>>) -> Result<Vec<R>> {
    // A lazy iterator may still have calls to start, which the first ones can depend on.
    let (requests, site) = (Vec::from_iter(requests), site!("wait_all"));
    let outcomes: Vec<_> =
        requests.into_iter().map(|request| request.end_with(site, finish)).collect();
    outcomes.into_iter().collect()
}

/// Waits until one request is over, and removes it from the list, which keeps its order. Returns
/// the place that it had and its buffer. Not collective.
///
/// In C: `MPI_Waitany`.
///
/// # Errors
///
/// [`Argument`](crate::ErrorKind::Argument) if the list is empty. Otherwise the error that
/// [`Request::wait`] gives for the request, which is removed all the same.
///
/// # Examples
///
/// ```
/// # use rankwise::op::{Max, Sum};
/// # rankwise::run(|world| {
/// let sum = world.start_all_reduce(vec![1_usize], Sum)?;
/// let last = world.start_all_reduce(vec![world.rank()], Max)?;
/// let mut requests = vec![sum, last];
/// while !requests.is_empty() {
///     let (place, values) = rankwise::wait_any(&mut requests)?;
///     assert!(place <= requests.len() && values.len() == 1);
/// }
/// # Ok(()) });
/// ```
#[doc(alias = "MPI_Waitany")]
#[track_caller]
pub fn wait_any<R>(requests: &mut Vec<Request<R>>) -> Result<(usize, R)> {
    let site = site!("wait_any");
    require!(!requests.is_empty(), "{site}: there is no request to wait for")?;
    let at = match requests.iter().position(|request| request.handle().is_none()) {
        Some(finished) => finished,
        None => first_to_end(&Spare::from_iter(requests.iter().filter_map(Request::handle)), site)?,
    };
    Ok((at, requests.remove(at).end_with(site, |handle, _| complete(handle))?))
}

/// Waits until one of the `handles` is over, and returns its place.
fn first_to_end(handles: &[&Handle], site: Site) -> Result<usize> {
    // Of two runtimes on one thread, at most one takes calls.
    handles.iter().try_for_each(|handle| handle.runtime.enter().map(drop))?;
    let first = handles[0];
    let _busy = first.runtime.enter()?;
    // No search for deadlocks sees a wait whole that reaches beyond the ranks of one job.
    let covers = |wide: &Handle, other: &Handle| wide.comm.job.contains(&other.comm.job);
    let widest =
        handles.iter().fold(first, |wide, next| if covers(wide, next) { wide } else { next });
    let is_in_one_job = handles.iter().all(|handle| covers(widest, handle));
    let start = Instant::now();
    let mut wait = Wait::new(&first.runtime, site, widest.awaited());
    let at = life::shield(|| {
        loop {
            if let Some(at) = handles.iter().position(|handle| handle.test(1)) {
                return at;
            }
            wait.awaited = widest.awaited();
            if !is_in_one_job {
                wait.awaited.need = Need::Time;
            }
            // Testing many takes as long as the spinning before a pause.
            if handles.len() > 8 { wait.pause() } else { wait.idle() }
        }
    });
    if first.comm.settings.profile {
        record(first, site, start);
    }
    Ok(at)
}
