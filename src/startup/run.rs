//! Runs a program between the start and the end of MPI.

use std::any::type_name;
use std::error::Error;
use std::time::Duration;

use super::finish::Program;
use super::{exit, init};
use crate::api::Comm;
use crate::runtime::Runtime;
use crate::settings::Settings;
use crate::sys::{life, os};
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
/// ```
/// rankwise::run(|world| {
///     let ranks = world.all_reduce_value(1, rankwise::op::Sum)?;
///     assert_eq!(ranks, world.size());
///     Ok(())
/// });
/// ```
///
/// `?` converts an error of any type, such as anyhow's, and all its causes are printed:
///
/// ```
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
    ///
    /// ```
    /// let rank = rankwise::Settings::new().check(true).run(|world| Ok(world.rank()));
    /// assert_eq!(rank, 0);
    /// ```
    #[doc(alias("MPI_Init", "MPI_Init_thread", "MPI_Finalize"))]
    pub fn run<T>(self, program: impl FnOnce(&Comm) -> Result<T, Box<dyn Error>>) -> T {
        let world = init::start(self).unwrap_or_else(|error| {
            // All ranks have a fault in the settings.
            if life::running() && life::world_rank() > 0 {
                let_another_rank_fail(&Runtime::get());
            }
            life::fail(error)
        });
        let value = run_program(&world, program);
        exit::end(outcome_of::<T>());
        value
    }
}

/// The value of `program`. An `Err` or a panic ends the job.
pub(super) fn run_program<T>(
    comm: &Comm,
    program: impl FnOnce(&Comm) -> Result<T, Box<dyn Error>>,
) -> T {
    comm.runtime.in_run.set(true);
    life::shield(|| program(comm)).unwrap_or_else(|error| fail(&comm.runtime, &*error))
}

/// What is known of a program that has returned a `T`, which may itself hold an error.
pub(super) fn outcome_of<T>() -> Program {
    if type_name::<T>().starts_with("core::result::Result<") {
        Program::MayHaveFailed
    } else {
        Program::HasSucceeded
    }
}

fn fail(runtime: &Runtime, error: &dyn Error) -> ! {
    let text = causes(error);
    if runtime.is_for_another_rank(&text) {
        let_another_rank_fail(runtime);
    }
    life::fail(text)
}

/// Gives another rank, which has the same error, the time to print it and end the job.
fn let_another_rank_fail(runtime: &Runtime) {
    os::poll_for::<()>(PATIENCE, || {
        if let Ok(_busy) = runtime.enter() {
            life::shield(|| runtime.serve());
        }
        None
    });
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
