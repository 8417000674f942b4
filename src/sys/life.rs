//! The start and the end of MPI in this process.

use std::any::Any;
use std::cell::Cell;
use std::ffi::{OsString, c_int, c_void};
use std::fmt;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::sync::{OnceLock, RwLock, RwLockReadGuard};
use std::time::Duration;

use super::abi::{Abi, Handle};
use super::ffi::{self, constants, mpi};
use super::{comm, hydra, os, process, reducer};
use crate::types::{Error, Result, error};

static RUNNING: AtomicBool = AtomicBool::new(false);
static WORLD_RANK: AtomicUsize = AtomicUsize::new(0);
static WORLD_SIZE: AtomicUsize = AtomicUsize::new(0);
/// The status with which the job is being aborted, or 0.
static ABORTING: AtomicU8 = AtomicU8::new(0);
static ABORTS_BY_EXITING: AtomicBool = AtomicBool::new(false);
static LAST_CALLS: OnceLock<fn()> = OnceLock::new();
static LAST_PAUSE: OnceLock<Duration> = OnceLock::new();
/// The thread that started MPI and those that MPI made, if the program had no other then.
static FIRST_THREADS: OnceLock<Vec<OsString>> = OnceLock::new();
/// Further threads hold this for reading while they may call MPI.
static IN_USE: RwLock<()> = RwLock::new(());

/// How long further threads get to end, once the main threads of all ranks have.
const THREADS_END: Duration = Duration::from_secs(2);

/// How long `MPI_Abort` gets to end the job.
const ABORT_TAKES: Duration = Duration::from_secs(1);

thread_local! {
    /// Whether MPI is running a user's op on this thread, and so must not be called.
    pub(crate) static IN_OP: Cell<bool> = const { Cell::new(false) };
}

/// Whether rankwise has attached to MPI, and MPI has not been finalized since.
#[inline]
pub(crate) fn running() -> bool {
    RUNNING.load(Relaxed)
}

/// This process's rank in `MPI_COMM_WORLD`, by which all messages name it.
pub(crate) fn world_rank() -> usize {
    WORLD_RANK.load(Relaxed)
}

pub(crate) fn world_size() -> usize {
    WORLD_SIZE.load(Relaxed)
}

/// Whether the world has no other rank.
pub(crate) fn is_alone() -> bool {
    world_size() == 1
}

/// Lets [`abort`] do without `MPI_Abort`, since the job has no other process.
pub(crate) fn abort_by_exiting() {
    ABORTS_BY_EXITING.store(true, Relaxed);
}

fn ask(question: unsafe fn(*mut c_int) -> c_int) -> c_int {
    let mut answer = 0;
    // SAFETY: this gets only MPI's queries of one number, each at a time and on a thread that MPI allows.
    unsafe { question(&mut answer) };
    answer
}

/// Whether MPI has been started, by whichever code. It may have ended since.
pub(crate) fn has_started() -> bool {
    ffi::bind().is_ok_and(|present| present) && ask(ffi::MPI_Initialized) != 0
}

/// Whether MPI is running, and this is the thread that started it.
pub(crate) fn is_mpi_thread() -> bool {
    running() && ask(ffi::MPI_Is_thread_main) != 0
}

/// Whether several threads may call MPI at once.
pub(crate) fn allows_threads() -> bool {
    running() && ask(ffi::MPI_Query_thread) == constants().MPI_THREAD_MULTIPLE
}

/// Whether the program is known to have no thread but the one that started MPI.
pub(crate) fn has_one_thread() -> bool {
    FIRST_THREADS.get().is_some_and(|first| *first == process::threads())
}

/// Starts MPI, for all threads to call if `threads` is set and else for this one. `prepare` runs just
/// before.
pub(crate) fn initialize(threads: bool, prepare: impl FnOnce() -> Result<()>) -> Result<()> {
    static TRIED: AtomicBool = AtomicBool::new(false);
    static REFUSAL: OnceLock<Error> = OnceLock::new();
    if let Some(refusal) = REFUSAL.get() {
        return Err(refusal.clone());
    }
    if TRIED.swap(true, Relaxed) || has_started() {
        return Err(error!(
            State,
            "MPI can start only once in a process: call `run` once, use `#[rankwise::test]` in \
             tests, and `rankwise::init` where MPI may be running already"
        ));
    }
    if let Err(refusal) = prepare() {
        return Err(REFUSAL.get_or_init(|| refusal).clone());
    }
    let had_one_thread = process::threads().len() == 1;
    // SAFETY: MPI has not been started, and `TRIED` lets only one thread get here.
    unsafe {
        let level =
            if threads { constants().MPI_THREAD_MULTIPLE } else { constants().MPI_THREAD_FUNNELED };
        mpi!(MPI_Init_thread(null_mut(), null_mut(), level, &mut 0))?;
    }
    if had_one_thread {
        FIRST_THREADS.get_or_init(process::threads);
    }
    attach()
}

/// Checks that this thread may call MPI, and arranges to learn of finalize, whoever calls it.
pub(crate) fn attach() -> Result<()> {
    if !ffi::bind()? || !has_started() || ask(ffi::MPI_Finalized) != 0 {
        return Err(error!(State, "MPI is not running: it has not been started, or is finalized"));
    }
    if ask(ffi::MPI_Is_thread_main) == 0 {
        return Err(error!(
            State,
            "rankwise works only on the thread that started MPI: give other threads a \
             communicator with `Comm::for_thread`, and use `#[rankwise::test]` in tests"
        ));
    }
    if running() {
        return Ok(());
    }
    let (copy, delete) = match ffi::abi() {
        Abi::Mpich => (no_copy::<c_int> as _, on_finalize::<c_int> as _),
        Abi::OpenMpi | Abi::Standard => (no_copy::<Handle> as _, on_finalize::<Handle> as _),
    };
    let (mut key, mut rank, mut size) = (0, 0, 0);
    // SAFETY: MPI is running, this is its thread, and the callbacks have MPI's signatures.
    unsafe {
        mpi!(MPI_Comm_rank(constants().MPI_COMM_WORLD, &mut rank))?;
        mpi!(MPI_Comm_size(constants().MPI_COMM_WORLD, &mut size))?;
        mpi!(MPI_Comm_create_keyval(copy, delete, &mut key, null_mut()))?;
        mpi!(MPI_Comm_set_attr(constants().MPI_COMM_SELF, key, null_mut()))?;
        mpi!(MPI_Comm_free_keyval(&mut key))?;
    }
    WORLD_RANK.store(rank as usize, Relaxed);
    WORLD_SIZE.store(size as usize, Relaxed);
    RUNNING.store(true, Relaxed);
    Ok(())
}

/// Keeps our attribute off the duplicates of `MPI_COMM_SELF`. `H` is the ABI's handle.
extern "C" fn no_copy<H>(
    _: H,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    keep: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes a flag to set.
    unsafe { *keep = 0 };
    0
}

/// `MPI_Finalize` begins by deleting the attributes of `MPI_COMM_SELF`, and so calls this.
extern "C" fn on_finalize<H>(_: H, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
    if is_mpi_thread() {
        shield(wind_down);
    } else if running() {
        fail("MPI is being finalized on another thread than the one that started it");
    }
    0
}

/// Runs `last_calls` on MPI's thread just before MPI ends, whoever ends it. Only the first counts.
pub(crate) fn before_finalize(last_calls: fn()) {
    LAST_CALLS.get_or_init(|| last_calls);
}

/// Makes no call of MPI for the length of `pause` just before it ends, whoever ends it.
pub(crate) fn pause_at_finalize(pause: Duration) {
    LAST_PAUSE.get_or_init(|| pause);
}

/// Keeps MPI from ending until the result is dropped. `None` if it has ended, or is about to.
pub(super) fn hold() -> Option<RwLockReadGuard<'static, ()>> {
    IN_USE.try_read().ok().filter(|_| running())
}

/// MPI must be running.
fn wind_down() {
    if let Some(last_calls) = LAST_CALLS.get() {
        last_calls();
    }
    let Some(_alone) = os::poll_for(THREADS_END, || IN_USE.try_write().ok()) else {
        fail("MPI ends while a thread is still in ThreadComm::run: join it first")
    };
    #[cfg(feature = "link")]
    super::raw::free_all();
    reducer::free_all();
    comm::free_all();
    RUNNING.store(false, Relaxed);
    std::thread::sleep(LAST_PAUSE.get().copied().unwrap_or_default());
}

/// Ends MPI. Collective over the world.
pub(crate) fn finalize() -> Result<()> {
    if !running() {
        return Ok(());
    }
    wind_down();
    // SAFETY: MPI is running, and no handle is used once `running` is false.
    unsafe { mpi!(MPI_Finalize()) }
}

/// Runs `work`, and ends the job if it panics. For places that must not be left half done.
#[inline]
pub(crate) fn shield<R>(work: impl FnOnce() -> R) -> R {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| panicked(&*payload))
}

#[cold]
pub(crate) fn panicked(payload: &(dyn Any + Send)) -> ! {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied());
    say(format_args!("panicked: {}", text.unwrap_or("(no message)")));
    abort(1)
}

/// Prints this rank and the cause, and ends the whole job.
#[cold]
pub(crate) fn fail(cause: impl fmt::Display) -> ! {
    let cause = cause.to_string();
    // An error that all ranks share starts with the rank that had it first.
    let own = cause.strip_prefix(&format!("rank {}: ", world_rank()));
    say(format_args!("failed: {}", own.unwrap_or(&cause)));
    abort(1)
}

/// Prints what this rank has done.
pub(crate) fn say(message: fmt::Arguments<'_>) {
    let who = if running() { format!("rank {} ", world_rank()) } else { String::new() };
    print(format_args!("{who}{message}"));
}

pub(crate) fn warn(message: fmt::Arguments<'_>) {
    print(format_args!("warning on rank {}: {message}", world_rank()));
}

pub(crate) fn print(message: fmt::Arguments<'_>) {
    // One write, so that the lines of several ranks do not mix. Nothing is left to do if it fails.
    let _ = std::io::stderr().write_all(format!("rankwise: {message}\n").as_bytes());
}

/// Whether [`abort`] has been called. `MPI_Abort` may run the exit handlers.
pub(crate) fn is_aborting() -> bool {
    ABORTING.load(Relaxed) != 0
}

/// Does not return if another thread is aborting the job, whose status must not be lost.
pub(crate) fn join_any_abort() {
    if is_aborting() {
        std::thread::sleep(ABORT_TAKES);
        os::exit_now(ABORTING.load(Relaxed));
    }
}

/// Ends the whole job with `status`.
pub(crate) fn abort(status: u8) -> ! {
    ABORTING.store(status, Relaxed);
    // `MPI_Abort` itself can wait for ever when the network is gone.
    let _ = std::thread::Builder::new().spawn(move || {
        std::thread::sleep(ABORT_TAKES);
        hydra::abort(status);
        os::exit_now(status);
    });
    os::let_output_drain();
    let held = hold().filter(|_| allows_threads());
    if !ABORTS_BY_EXITING.load(Relaxed) && (held.is_some() || is_mpi_thread()) {
        // SAFETY: MPI is running, and this thread may call it.
        unsafe { ffi::MPI_Abort(constants().MPI_COMM_WORLD, status.into()) };
    }
    hydra::abort(status);
    os::exit_now(status)
}
