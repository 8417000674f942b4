//! Communicators for further threads.
#![allow(unsafe_code)]

use std::error::Error;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::unrun::{self, Unrun};
use super::{finish, run};
use crate::api::Comm;
use crate::exchange::{Site, signature};
use crate::runtime::{Awaited, CommState, Need, Runtime, Wait, barrier};
use crate::settings::CommSettings;
use crate::sys::{self, Detached, life, lock, os};
use crate::types::{Result, name, require};

/// After so long a `run` that still waits for the other ranks' says so.
const PATIENCE: Duration = Duration::from_secs(10);

/// A communicator that can be sent to another thread, which then calls [`run`](Self::run). Make one
/// for each thread with [`Comm::for_thread`].
///
/// ```
/// rankwise::Settings::new().threads(true).run(|world| {
///     let output = world.for_thread()?;
///     let writer = std::thread::spawn(|| output.run(|comm| Ok(comm.gather(0, &comm.rank())?)));
///     world.barrier()?;
///     let ranks = writer.join().unwrap();
///     assert_eq!(ranks.is_some(), world.rank() == 0);
///     Ok(())
/// });
/// ```
#[must_use = "the other ranks' threads wait for this one to call `run`"]
pub struct ThreadComm {
    raw: Arc<Unrun>,
    site: Site,
    /// The ids of the runtime and of the job that have made it.
    runtime: u64,
    job: u64,
    /// The world rank of the rank before this one.
    previous: usize,
    settings: CommSettings,
    is_beside_other_code: bool,
}

/// # Threads
///
/// A `Comm` stays on its thread, so another thread needs one of its own.
impl Comm {
    /// A [`duplicate`](Self::duplicate) for another thread. Collective.
    ///
    /// In C: `MPI_Comm_dup`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) unless MPI was started with
    /// [`Settings::threads`](crate::Settings::threads), or by other code with `MPI_THREAD_MULTIPLE`, and
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// rankwise::Settings::new().threads(true).run(|world| {
    ///     let comm = world.for_thread()?;
    ///     let thread = std::thread::spawn(|| comm.run(|comm| Ok(comm.size())));
    ///     assert_eq!(thread.join().unwrap(), world.size());
    ///     Ok(())
    /// });
    /// ```
    #[doc(alias = "MPI_Comm_dup")]
    #[track_caller]
    pub fn for_thread(&self) -> Result<ThreadComm> {
        let signature = signature!("for_thread");
        let state = &self.state;
        self.collective(signature, |call| {
            require!(
                life::allows_threads(),
                "MPI is running without MPI_THREAD_MULTIPLE: start it with `Settings::new().threads(true)`"
            )?;
            call.barrier()?;
            Ok(ThreadComm {
                raw: unrun::remember(Detached::new(state.raw.duplicate()?)),
                site: signature.site,
                runtime: self.runtime.id(),
                job: state.job.id,
                previous: state.world_rank((self.rank() + self.size() - 1) % self.size()),
                settings: state.settings,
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
    ///
    /// ```
    /// # rankwise::Settings::new().threads(true).run(|world| {
    /// let comm = world.for_thread()?;
    /// let count = || comm.run(|comm| Ok(comm.all_reduce_value(1, rankwise::op::Sum)?));
    /// assert_eq!(std::thread::spawn(count).join().unwrap(), world.size());
    /// # Ok(()) });
    /// ```
    pub fn run<T>(self, program: impl FnOnce(&Comm) -> Result<T, Box<dyn Error>> + Send) -> T {
        let detached = lock(&self.raw).take();
        // SAFETY: all handles belong to the inner runtime, which refuses calls once it has ended.
        let Some((raw, _held)) = detached.and_then(|raw| unsafe { raw.attach() }) else {
            let site = self.site;
            life::fail(format_args!("the ThreadComm of {site} is run after MPI has ended"))
        };
        let outcome = Runtime::inner(|runtime| {
            let comm = self.open(runtime, raw).unwrap_or_else(|error| life::fail(error));
            let value = run::run_program(&comm, program);
            let all_are_done = finish::wait_for_all(runtime, run::outcome_of::<T>());
            drop(comm);
            if all_are_done {
                finish::finish_jobs(runtime);
            }
            value
        });
        outcome.unwrap_or_else(|error| life::fail(error))
    }

    /// Makes a job of the threads that run `raw`.
    fn open(&self, runtime: &Rc<Runtime>, raw: sys::Comm) -> Result<Comm> {
        let &Self { site, settings, .. } = self;
        let _busy = runtime.enter()?;
        self.meet(runtime, &raw);
        let job = runtime.open_job(&raw, settings.node)?;
        let members = (0..raw.size).collect();
        let context = runtime.open_context(&job, runtime.next_id());
        let state = runtime.register(CommState::new(context, raw, Some(site), members, settings)?);
        if self.is_beside_other_code {
            runtime.expect_other_code();
        }
        Ok(Comm { runtime: runtime.clone(), state })
    }

    /// Waits for the other ranks' threads, before the calls that can only block.
    fn meet(&self, runtime: &Runtime, raw: &sys::Comm) {
        let &Self { site, previous, .. } = self;
        // On the thread that has made it, this is a wait of the parent's job, and may be part of a deadlock.
        let outer = runtime.outer.as_ref().filter(|outer| outer.id() == self.runtime);
        let mut wait = outer.and_then(|outer| {
            let need = Need::Threads { ranks: raw.size };
            let awaited = Awaited { comm: outer.oldest_comm_of(self.job)?, peer: None, need };
            Some(Wait::new(
                outer,
                Site { name: name!("the ThreadComm of for_thread"), ..site },
                awaited,
            ))
        });
        let (mut last_poll, mut waited) = (Instant::now(), Duration::ZERO);
        let mut has_warned = false;
        barrier(raw, || {
            if raw.is_unused_by_previous() {
                life::fail(format_args!(
                    "rank {previous} has dropped the ThreadComm of {site} unused"
                ));
            }
            let now = Instant::now();
            waited += (now - last_poll).min(os::LONGEST_GAP);
            last_poll = now;
            if let Some(limit) = self.settings.timeout.filter(|&limit| waited > limit) {
                life::fail(format_args!(
                    "the ThreadComm of {site} timed out after {} s (RANKWISE_TIMEOUT): some ranks \
                     have not run theirs",
                    limit.as_secs_f64()
                ));
            }
            if waited > PATIENCE && !has_warned {
                has_warned = true;
                life::warn(format_args!(
                    "the ThreadComm of {site} waits for ranks that have not run theirs"
                ));
            }
            match &mut wait {
                Some(wait) => wait.pause(),
                None => runtime.serve(),
            }
            os::rest(waited);
        });
    }
}

impl fmt::Debug for ThreadComm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadComm").finish_non_exhaustive()
    }
}
