//! Communicators for further threads.
#![allow(unsafe_code)]

use std::error::Error;
use std::fmt;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use super::{exit, finish, run};
use crate::api::Comm;
use crate::exchange::{Signature, Site};
use crate::runtime::{Awaited, CommState, Job, Need, Runtime, Wait, barrier};
use crate::settings::CommSettings;
use crate::sys::{self, Detached, life};
use crate::types::{Result, error, name};

/// After so long a `run` that still waits for the other ranks' says so.
const PATIENCE: Duration = Duration::from_secs(10);

/// The communicator of a `ThreadComm`, until that is run.
type Unrun = Mutex<Option<Detached>>;

static UNRUN: Mutex<Vec<Weak<Unrun>>> = Mutex::new(Vec::new());

fn take(unrun: &Unrun) -> Option<Detached> {
    unrun.lock().unwrap_or_else(PoisonError::into_inner).take()
}

/// For a rank whose program is over. Unless it has threads that could still run its `ThreadComm`s, this
/// drops them, which tells the ranks that wait for them.
pub(super) fn drop_all_that_are_left() {
    if life::has_one_thread() {
        let all = std::mem::take(&mut *UNRUN.lock().unwrap_or_else(PoisonError::into_inner));
        all.iter().filter_map(Weak::upgrade).for_each(|unrun| drop(take(&unrun)));
    }
}

fn remember(raw: Detached) -> Arc<Unrun> {
    let unrun = Arc::new(Mutex::new(Some(raw)));
    let mut all = UNRUN.lock().unwrap_or_else(PoisonError::into_inner);
    all.retain(|earlier| earlier.strong_count() > 0);
    all.push(Arc::downgrade(&unrun));
    unrun
}

/// Where a `ThreadComm` comes from.
#[derive(Clone, Copy)]
struct Origin {
    site: Site,
    /// The ids of the runtime and of the job that have made it.
    runtime: u64,
    job: u64,
    /// The world rank of the rank before this one.
    previous: usize,
}

/// A communicator that can be sent to another thread, which then calls [`run`](Self::run). Make one
/// for each thread with [`Comm::for_thread`].
///
/// ```no_run
/// rankwise::Settings::new().threads(true).run(|world| {
///     let output = world.for_thread()?;
///     let writer = std::thread::spawn(|| output.run(|comm| Ok(comm.gather(0, &comm.rank())?)));
///     world.barrier()?;
///     println!("{:?}", writer.join().unwrap());
///     Ok(())
/// });
/// ```
#[must_use = "the other ranks' threads wait for this one to call `run`"]
pub struct ThreadComm {
    raw: Arc<Unrun>,
    origin: Origin,
    settings: CommSettings,
    link_rate: Option<f64>,
    is_beside_other_code: bool,
}

impl Comm {
    /// A [`duplicate`](Self::duplicate) for another thread. It is an error unless MPI was started with
    /// [`Settings::threads`](crate::Settings::threads), or by other code with `MPI_THREAD_MULTIPLE`.
    /// Collective.
    ///
    /// In C: `MPI_Comm_dup`.
    #[doc(alias = "MPI_Comm_dup")]
    #[track_caller]
    pub fn for_thread(&self) -> Result<ThreadComm> {
        let (signature, state) = (Signature::new(name!("for_thread")), &self.state);
        self.collective(signature, Ok(()), |call| {
            if !life::allows_threads() {
                let why = error!(
                    Argument,
                    "MPI is running without MPI_THREAD_MULTIPLE: start it with \
                     `Settings::new().threads(true)`"
                );
                return Err(why.unshared());
            }
            call.barrier()?;
            Ok(ThreadComm {
                raw: remember(Detached::new(state.raw.duplicate()?)),
                origin: Origin {
                    site: signature.site,
                    runtime: self.runtime.id(),
                    job: state.job.id,
                    previous: state.world_rank((self.rank() + self.size() - 1) % self.size()),
                },
                settings: state.settings,
                link_rate: state.job.link_rate.get(),
                is_beside_other_code: self.runtime.is_beside_other_code(),
            })
        })
    }
}

impl ThreadComm {
    /// As [`rankwise::run`](crate::run), on this thread and with this communicator. An `Err` or a panic
    /// ends the job. Collective: it waits for the other ranks' threads at its start and at its end.
    ///
    /// It opens shared memory of its own, so call it once for a thread's whole work. It must return
    /// before MPI ends.
    pub fn run<T>(self, program: impl FnOnce(&Comm) -> Result<T, Box<dyn Error>> + Send) -> T {
        let Self {
            raw,
            origin: origin @ Origin { site, .. },
            settings,
            link_rate,
            is_beside_other_code,
        } = self;
        // SAFETY: all handles belong to the inner runtime, which refuses calls once it has ended.
        let Some((raw, _held)) = take(&raw).and_then(|raw| unsafe { raw.attach() }) else {
            life::fail(format_args!("the ThreadComm of {site} is run after MPI has ended"))
        };
        let open = |runtime: &'static Runtime| {
            let _busy = runtime.enter()?;
            meet(runtime, &raw, origin, settings.timeout);
            let job = Job::new(runtime, &raw, settings.node)?;
            job.link_rate.set(link_rate);
            life::at_end(|| finish::finish(job).unwrap_or_else(|error| life::fail(error)));
            let members = (0..raw.size).collect();
            let state =
                CommState::new(job, raw, (runtime.next_id(), Some(site)), members, settings)?;
            if is_beside_other_code {
                runtime.expect_other_code();
            }
            Ok(Comm { runtime, state })
        };
        let outcome = Runtime::inner(|runtime| {
            life::with_own_hooks(|| {
                let comm =
                    open(runtime).unwrap_or_else(|error: crate::types::Error| life::fail(error));
                let (value, may_have_failed) = run::run_program(&comm, program);
                let ends = finish::wait_for_all(runtime, may_have_failed);
                let ends = ends.unwrap_or_else(|error| life::fail(error));
                exit::JOB_HAS_FAILED.fetch_or(!ends, Release);
                (value, ends)
            })
        });
        outcome.unwrap_or_else(|error| life::fail(error))
    }
}

/// Waits for the other ranks' threads, before the calls that can only block.
fn meet(runtime: &Runtime, raw: &sys::Comm, origin: Origin, limit: Option<Duration>) {
    let Origin { site, previous, .. } = origin;
    // On the thread that has made it, this is a wait of the parent's job, and may be part of a deadlock.
    let outer = runtime.outer.filter(|outer| outer.id() == origin.runtime);
    let parent = outer.and_then(|outer| outer.oldest_comm_of(origin.job));
    let need = Need::Threads { ranks: raw.size };
    let mut wait = parent.as_ref().map(|comm| {
        let awaited = move || Awaited { comm: comm.clone(), peer: None, need };
        Wait::new(
            comm.job.runtime,
            Site { name: name!("the ThreadComm of for_thread"), ..site },
            awaited,
        )
    });
    let (start, mut has_warned) = (Instant::now(), false);
    barrier(raw, || {
        if raw.is_unused_by_previous() {
            life::fail(format_args!("rank {previous} has dropped the ThreadComm of {site} unused"));
        }
        let waited = start.elapsed();
        if let Some(limit) = limit.filter(|&limit| waited > limit) {
            life::fail(format_args!(
                "the ThreadComm of {site} timed out after {} s (RANKWISE_TIMEOUT): some ranks \
                 have not run theirs",
                limit.as_secs_f64()
            ));
        }
        if waited > PATIENCE && !std::mem::replace(&mut has_warned, true) {
            life::warn(format_args!(
                "the ThreadComm of {site} waits for ranks that have not run theirs"
            ));
        }
        match &mut wait {
            Some(wait) => wait.pause(),
            None => runtime.serve(),
        }
        match waited.as_millis() {
            0..20 => std::thread::yield_now(),
            _ => std::thread::sleep(Duration::from_micros(200)),
        }
    });
}

impl fmt::Debug for ThreadComm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadComm").finish_non_exhaustive()
    }
}
