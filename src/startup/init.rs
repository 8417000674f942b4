//! Starts MPI or joins it.

use super::prepare::{child, container, environment, launch, shared_memory};
use super::{exit, world};
use crate::api::Comm;
use crate::runtime::Runtime;
use crate::settings::Settings;
use crate::sys::{hydra, life, os};
use crate::types::{Result, error};

/// Starts MPI, or joins it if it is running, and returns the world. For programs whose `main` belongs
/// to a framework, and for structs that own their communicator.
///
/// The first call is collective over the whole job; for one of several programs, see
/// [`Settings::split_world`]. Later ones, also inside [`run`](crate::run), give
/// the same world. On any other thread it is an error.
///
/// MPI ends when the process exits. A rank that exits with another status than 0, as after an `Err` from
/// `main` or a panic, ends the whole job at once with that status. If other code has started MPI, that
/// code must end it. On musl and macOS the status cannot be read in time, so there a failed rank ends
/// the job only once the others wait for it or are done; [`run`](crate::run) has no such limit.
///
/// Call it before other threads start if you can: Open MPI changes the environment as it starts, and a
/// thread that reads a variable just then can crash.
///
/// If the caller is not the main thread, MPI ends with that thread, which cannot tell whether it has
/// failed. So it waits until the other ranks are done too, or until one of them waits for it in vain.
///
/// In C: `MPI_Init`, `MPI_Init_thread`.
///
/// # Errors
///
/// - [`State`](crate::ErrorKind::State) on another thread than the one that started MPI, after MPI has
///   ended, if no MPI can be loaded, if the launcher belongs to another MPI, or if `/dev/shm` is too
///   full for this one.
/// - [`Setting`](crate::ErrorKind::Setting) if a setting cannot be read, or differs between ranks.
///
/// # Examples
///
/// ```
/// fn main() -> rankwise::Result<()> {
///     let world = rankwise::init()?;
///     assert_eq!(world.all_reduce_value(1, rankwise::op::Sum)?, world.size());
///     Ok(())
/// }
/// ```
#[doc(alias("MPI_Init", "MPI_Init_thread"))]
pub fn init() -> Result<Comm> {
    Settings::new().init()
}

impl Settings {
    /// As [`init`], with these settings.
    ///
    /// In C: `MPI_Init`, `MPI_Init_thread`.
    ///
    /// # Errors
    ///
    /// Those of [`init`], and [`Setting`](crate::ErrorKind::Setting) if the world has been made without
    /// these settings, or MPI has been started without the [`threads`](Self::threads) that they ask for.
    ///
    /// # Examples
    ///
    /// ```
    /// use rankwise::Settings;
    ///
    /// let world = Settings::new().check(true).init()?;
    /// world.barrier()?;
    /// assert!(Settings::new().check(false).init().is_err());
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    #[doc(alias("MPI_Init", "MPI_Init_thread"))]
    pub fn init(self) -> Result<Comm> {
        if !life::has_started() {
            let world = start(self)?;
            exit::end_with_this_thread();
            return Ok(world);
        }
        life::attach()?;
        if self.threads && !life::allows_threads() {
            return Err(error!(Setting, "MPI is running already, without MPI_THREAD_MULTIPLE"));
        }
        match world::get() {
            Some(world) if self.is_part_of(&world.settings) => Ok(world.comm),
            Some(_) => Err(error!(
                Setting,
                "the world has been made with other settings: give them to the first `init`, or \
                 use `Comm::with_settings`"
            )),
            None => {
                let runtime = Runtime::get();
                let busy = runtime.enter()?;
                runtime.expect_other_code();
                drop(busy);
                world::make(self)
            }
        }
    }
}

fn prepare(settings: &Settings) -> Result<()> {
    launch::load_library()?;
    launch::check_launcher_early(settings.is_singleton()?)?;
    container::prepare();
    shared_memory::prepare()
}

pub(super) fn start(settings: Settings) -> Result<Comm> {
    let mut has_a_launcher = true;
    life::initialize(settings.threads, || {
        child::leave_the_parents_job()?;
        has_a_launcher = environment::rank().is_some();
        let prepared = prepare(&settings);
        if prepared.is_err()
            && let Some(socket) = launch::socket_to_hydra()
        {
            hydra::abort_at_exit(socket);
            catch_aborts();
        }
        prepared
    })?;
    if life::is_alone() && !has_a_launcher {
        // MPI's own report of an abort would only repeat ours.
        life::abort_by_exiting();
    }
    os::at_exit(exit::at_exit);
    catch_aborts();
    world::make(settings)
}

/// Ends the job on a panic that does not unwind, and so reaches neither `shield` nor an exit handler.
fn catch_aborts() {
    if cfg!(panic = "abort") {
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            print(panic);
            life::panicked(panic.payload());
        }));
    }
}
