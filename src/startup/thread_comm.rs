//! Communicators for further threads.
#![allow(unsafe_code)]

use std::error::Error;
use std::fmt;
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, Instant};

use super::{exit, finish, run};
use crate::api::Comm;
use crate::base::{Result, error, name};
use crate::check::{Signature, Site};
use crate::runtime::{CommState, Job, Runtime};
use crate::settings::CommSettings;
use crate::sys::{self, Detached, life};
use crate::transport::barrier;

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
    raw: Detached,
    site: Site,
    /// The world rank of the rank before this one.
    previous: usize,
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
                raw: Detached::new(state.raw.duplicate()?),
                site: signature.site,
                previous: state.world_rank((self.rank() + self.size() - 1) % self.size()),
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
        let Self { raw, site, previous, settings, link_rate, is_beside_other_code } = self;
        // SAFETY: all handles belong to the inner runtime, which refuses calls once it has ended.
        let Some((raw, _held)) = (unsafe { raw.attach() }) else {
            life::fail(format_args!("the ThreadComm of {site} is run after MPI has ended"))
        };
        let open = |runtime: &'static Runtime| {
            let _busy = runtime.enter()?;
            meet(runtime, &raw, site, previous, settings.timeout);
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
                    open(runtime).unwrap_or_else(|error: crate::base::Error| life::fail(error));
                let (value, may_have_failed) = run::run_program(&comm, program);
                let ends = finish::wait_for_all(comm.state.job, may_have_failed);
                let ends = ends.unwrap_or_else(|error| life::fail(error));
                exit::JOB_HAS_FAILED.fetch_or(!ends, Release);
                (value, ends)
            })
        });
        outcome.unwrap_or_else(|error| life::fail(error))
    }
}

/// Waits for the other ranks' threads, before the calls that can only block.
fn meet(runtime: &Runtime, raw: &sys::Comm, site: Site, previous: usize, limit: Option<Duration>) {
    let start = Instant::now();
    barrier(raw, || {
        runtime.serve();
        if raw.is_unused_by_previous() {
            life::fail(format_args!("rank {previous} has dropped the ThreadComm of {site} unused"));
        }
        match (start.elapsed(), limit) {
            (waited, Some(limit)) if waited > limit => life::fail(format_args!(
                "the ThreadComm of {site} timed out after {} s (RANKWISE_TIMEOUT): some ranks \
                 have not run theirs",
                limit.as_secs_f64()
            )),
            (waited, _) if waited.as_millis() < 20 => std::thread::yield_now(),
            _ => std::thread::sleep(Duration::from_micros(200)),
        }
    });
}

impl fmt::Debug for ThreadComm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadComm").finish_non_exhaustive()
    }
}
