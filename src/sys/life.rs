//! The start and the end of MPI in this process.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::fmt;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use super::ffi::mpi;
use super::{ffi, os};
use crate::base::{Result, error};

static RUNNING: AtomicBool = AtomicBool::new(false);
static WORLD_RANK: AtomicUsize = AtomicUsize::new(0);

type Hooks = Vec<Box<dyn FnOnce()>>;

thread_local! {
    /// Whether MPI is running a user's op on this thread, and so must not be called.
    pub(crate) static IN_OP: Cell<bool> = const { Cell::new(false) };
    /// Never dropped, as a host program may finalize from `atexit`, after the thread's destructors.
    static HOOKS: ManuallyDrop<RefCell<[Hooks; 2]>> =
        const { ManuallyDrop::new(RefCell::new([Vec::new(), Vec::new()])) };
}

/// Whether rankwise has attached to MPI, and MPI has not been finalized since.
#[inline(always)]
pub(crate) fn running() -> bool {
    RUNNING.load(Relaxed)
}

/// This process's rank in `MPI_COMM_WORLD`, by which all messages name it.
pub(crate) fn world_rank() -> usize {
    WORLD_RANK.load(Relaxed)
}

fn ask(question: unsafe extern "C" fn(*mut c_int) -> c_int) -> bool {
    let mut answer = 0;
    // SAFETY: this gets only MPI's queries of one flag, each at a time when MPI allows it.
    unsafe { question(&mut answer) };
    answer != 0
}

/// Starts MPI. Other threads may run, but only this one may call it. `prepare` runs just before.
pub(crate) fn initialize(prepare: impl FnOnce() -> Result<()>) -> Result<()> {
    static TRIED: AtomicBool = AtomicBool::new(false);
    if TRIED.swap(true, Relaxed) || ask(ffi::MPI_Initialized) {
        return Err(error!(
            State,
            "MPI can start only once in a process: call `run` once, use `#[rankwise::test]` in \
             tests, and `Comm::from_rsmpi` or `Comm::from_raw` where other code starts MPI"
        ));
    }
    prepare()?;
    // SAFETY: MPI has not been started, and `TRIED` lets only one thread get here.
    unsafe { mpi!(MPI_Init_thread(null_mut(), null_mut(), ffi::RSMPI_THREAD_FUNNELED, &mut 0))? };
    attach()
}

/// Checks that this thread may call MPI, and arranges to learn of finalize, whoever calls it.
pub(super) fn attach() -> Result<()> {
    if !ask(ffi::MPI_Initialized) || ask(ffi::MPI_Finalized) {
        return Err(error!(State, "MPI is not running: it has not been started, or is finalized"));
    }
    if !ask(ffi::MPI_Is_thread_main) {
        return Err(error!(State, "rankwise works only on the thread that started MPI"));
    }
    if running() {
        return Ok(());
    }
    extern "C" fn copy(
        _: ffi::MPI_Comm,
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
    extern "C" fn delete(_: ffi::MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
        if running() && !ask(ffi::MPI_Is_thread_main) {
            fail("MPI is being finalized on another thread than the one that started it");
        }
        shield(wind_down);
        0
    }
    let (mut key, mut rank) = (0, 0);
    // SAFETY: MPI is running, this is its thread, and the callbacks have MPI's signatures.
    unsafe {
        mpi!(MPI_Comm_rank(ffi::RSMPI_COMM_WORLD, &mut rank))?;
        mpi!(MPI_Comm_create_keyval(Some(copy), Some(delete), &mut key, null_mut()))?;
        mpi!(MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, null_mut()))?;
        mpi!(MPI_Comm_free_keyval(&mut key))?;
        mpi!(rankwise_let_tests_fail())?;
    }
    WORLD_RANK.store(rank as usize, Relaxed);
    RUNNING.store(true, Relaxed);
    Ok(())
}

/// Runs `hook` just before MPI ends. Hooks run in the order of their making, and may communicate.
pub(crate) fn at_finalize(hook: impl FnOnce() + 'static) {
    HOOKS.with(|hooks| hooks.borrow_mut()[0].push(Box::new(hook)));
}

/// Runs `free` after all hooks.
pub(super) fn free_at_finalize(free: impl FnOnce() + 'static) {
    HOOKS.with(|hooks| hooks.borrow_mut()[1].push(Box::new(free)));
}

fn wind_down() {
    for stage in 0..2 {
        for hook in HOOKS.with(|hooks| std::mem::take(&mut hooks.borrow_mut()[stage])) {
            hook();
        }
    }
    RUNNING.store(false, Relaxed);
}

/// Ends MPI, after making no call of it for the length of `pause`. Collective over the world.
pub(crate) fn finalize(pause: Duration) -> Result<()> {
    if !running() {
        return Ok(());
    }
    wind_down();
    std::thread::sleep(pause);
    // SAFETY: MPI is running, and no handle is used once `running` is false.
    unsafe { mpi!(MPI_Finalize()) }
}

/// Runs `work`, and ends the job if it panics. For places that must not be left half done.
#[inline(always)]
pub(crate) fn shield<R>(work: impl FnOnce() -> R) -> R {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| panicked(&*payload))
}

#[cold]
pub(crate) fn panicked(payload: &(dyn Any + Send)) -> ! {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied());
    abort(format_args!("panicked: {}", text.unwrap_or("(no message)")))
}

/// Prints this rank and the cause, and ends the whole job.
#[cold]
pub(crate) fn fail(cause: impl fmt::Display) -> ! {
    abort(format_args!("failed: {cause}"))
}

fn abort(message: fmt::Arguments<'_>) -> ! {
    let who = if running() { format!("rank {} ", world_rank()) } else { String::new() };
    // One write, so that the lines of several ranks do not mix. Nothing is left to do if it fails.
    let _ = std::io::stderr().write_all(format!("rankwise: {who}{message}\n").as_bytes());
    // `MPI_Abort` itself can wait for ever when the network is gone.
    let _ = std::thread::Builder::new().spawn(|| {
        std::thread::sleep(Duration::from_millis(1000));
        os::exit_now();
    });
    let _ = std::io::stdout().flush();
    os::let_output_drain();
    if running() && ask(ffi::MPI_Is_thread_main) {
        // SAFETY: MPI is running, and this is its thread.
        unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
    }
    os::exit_now()
}
