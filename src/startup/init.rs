//! Starts MPI or joins it, and keeps the world.

use std::cell::OnceCell;
use std::mem::ManuallyDrop;

use super::prepare::{child, container, environment, launch, shared_memory};
use super::{adopt, exit, world};
use crate::api::Comm;
use crate::runtime::Runtime;
use crate::settings::Settings;
use crate::sys::{Foreign, life};
use crate::types::{Result, error};

thread_local! {
    /// With the settings that it was made with. Never dropped, as MPI ends after the thread's destructors.
    static WORLD: ManuallyDrop<OnceCell<(Comm, Settings)>> =
        const { ManuallyDrop::new(OnceCell::new()) };
}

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
/// ```no_run
/// fn main() -> anyhow::Result<()> {
///     let world = rankwise::init()?;
///     let mesh = std::fs::read(format!("mesh.{}", world.rank()))?;
///     println!("{} bytes", world.all_reduce_value(mesh.len(), rankwise::op::Sum)?);
///     Ok(())
/// }
/// ```
#[doc(alias("MPI_Init", "MPI_Init_thread"))]
pub fn init() -> Result<Comm> {
    Settings::new().init()
}

impl Settings {
    /// As [`init`], with these settings. It is an error if the world has been made without them.
    ///
    /// In C: `MPI_Init`, `MPI_Init_thread`.
    #[doc(alias("MPI_Init", "MPI_Init_thread"))]
    pub fn init(self) -> Result<Comm> {
        if self.threads && life::has_started() {
            Foreign::world()?;
            if !life::allows_threads() {
                return Err(error!(Setting, "MPI is running already, without MPI_THREAD_MULTIPLE"));
            }
        }
        match WORLD.with(|world| world.get().cloned()).filter(|_| life::running()) {
            Some((world, first)) if self.is_part_of(&first) => Ok(world),
            Some(_) => Err(error!(
                Setting,
                "the world has been made with other settings: give them to the first `init`, or \
                 use `Comm::with_settings`"
            )),
            None if life::has_started() => {
                Foreign::world()?;
                let runtime = Runtime::get();
                runtime.enter().map(|_busy| runtime.expect_other_code())?;
                make_world(self)
            }
            None => start(self).inspect(|_| exit::end_with_this_thread()),
        }
    }
}

/// The world, if this thread has made it.
pub(super) fn world() -> Option<Comm> {
    WORLD.with(|world| Some(world.get()?.0.clone()))
}

fn make_world(settings: Settings) -> Result<Comm> {
    if life::is_alone() && !settings.is_singleton()? {
        launch::check_rank_is_meant_to_be_alone()?;
    }
    let made = (adopt::adopt(world::world(&settings)?, settings.clone())?, settings);
    Ok(WORLD.with(|world| world.get_or_init(|| made).0.clone()))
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
        prepare(&settings).inspect_err(|_| _ = launch::abort_at_exit().map(|()| catch_aborts()))
    })?;
    if life::is_alone() && !has_a_launcher {
        // MPI's own report of an abort would only repeat ours.
        life::abort_by_exiting();
    }
    exit::end_with_the_process();
    catch_aborts();
    make_world(settings)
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
