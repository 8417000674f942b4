//! Runs a program between the start and the end of MPI.

use std::any::type_name;
use std::error::Error;
use std::fmt::Display;
use std::time::{Duration, Instant};

use super::{exit, init};
use crate::api::Comm;
use crate::runtime::Runtime;
use crate::settings::Settings;
use crate::sys::life;
use crate::types::Result;

/// How long a rank leaves another to print an error that both have, before it does so itself.
const PATIENCE: Duration = Duration::from_secs(2);

/// Starts MPI, runs `program` on this rank, and ends MPI. Collective over the whole job.
///
/// An `Err` or a panic on any rank prints that rank and the cause, and ends the job with status 1.
/// Without a launcher the program runs as one rank. Call it once, and before other threads start if
/// you can: Open MPI changes the environment as it starts, and a thread that reads a variable just then
/// can crash. In a restricted container it can then also pick MPI's faster way round the restriction.
/// [`init`](crate::init) does without the closure.
///
/// In C: `MPI_Init`, `MPI_Init_thread`, `MPI_Finalize`.
///
/// ```no_run
/// rankwise::run(|world| {
///     let ranks = world.all_reduce_value(1, rankwise::op::Sum)?;
///     println!("rank {} of {ranks}", world.rank());
///     Ok(())
/// });
/// ```
///
/// `?` converts an error of any type, such as anyhow's, and all its causes are printed:
///
/// ```no_run
/// fn app(world: &rankwise::Comm) -> anyhow::Result<()> { Ok(world.barrier()?) }
///
/// rankwise::run(|world| Ok(app(world)?));
/// ```
#[doc(alias("MPI_Init", "MPI_Init_thread", "MPI_Finalize"))]
pub fn run<T>(program: impl FnOnce(&Comm) -> Result<T, Box<dyn Error>>) -> T {
    Settings::new().run(program)
}

impl Settings {
    /// As [`run`], with these settings.
    ///
    /// In C: `MPI_Init`, `MPI_Init_thread`, `MPI_Finalize`.
    #[doc(alias("MPI_Init", "MPI_Init_thread", "MPI_Finalize"))]
    pub fn run<T>(self, program: impl FnOnce(&Comm) -> Result<T, Box<dyn Error>>) -> T {
        let world = init::start(self).unwrap_or_else(|error| {
            // All ranks have a fault in the settings.
            fail(Runtime::get(), error, life::running() && life::world_rank() > 0)
        });
        let (value, may_have_failed) = run_program(&world, program);
        exit::end(may_have_failed);
        value
    }
}

/// The value of `program`, and whether that may hold an error. An `Err` or a panic ends the job.
pub(super) fn run_program<T>(
    comm: &Comm,
    program: impl FnOnce(&Comm) -> Result<T, Box<dyn Error>>,
) -> (T, bool) {
    comm.runtime.in_run.set(true);
    let value = life::shield(|| program(comm)).unwrap_or_else(|error| {
        let (text, agreed) = (causes(&*error), comm.runtime.agreed_error.take());
        fail(comm.runtime, &text, agreed.is_some_and(|agreed| text.contains(&agreed)))
    });
    (value, type_name::<T>().starts_with("core::result::Result<"))
}

/// Ends the job with `cause`, but not at once if it is `for_another` rank to do so.
fn fail(runtime: &Runtime, cause: impl Display, for_another: bool) -> ! {
    let start = Instant::now();
    while for_another && start.elapsed() < PATIENCE {
        if let Ok(_busy) = runtime.enter() {
            life::shield(|| runtime.serve());
        }
        std::thread::sleep(PATIENCE / 1000);
    }
    life::fail(cause)
}

/// An error and its sources, but none that the one before it has quoted.
fn causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |&source| source.source()) {
        if !text.ends_with(&source.to_string()) {
            text += &format!(": {source}");
        }
    }
    text
}
