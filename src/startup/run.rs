//! Runs a program between the start and the end of MPI.

use std::error::Error;

use super::{adopt, container, finish, launch, shared_memory};
use crate::api::Comm;
use crate::base::Result;
use crate::settings::Settings;
use crate::sys::{Foreign, life};

/// Starts MPI, runs `program` on this rank, and ends MPI. Collective over the whole job.
///
/// An `Err` or a panic on any rank prints that rank and the cause, and ends the job with status 1.
/// Without a launcher the program runs as one rank. Call it once, and before other threads start if
/// you can: in a restricted container it can then pick MPI's faster way round the restriction.
///
/// ```no_run
/// rankwise::run(|world| {
///     let ranks = world.all_reduce_value(1, rankwise::op::Sum)?;
///     println!("rank {} of {ranks}", world.rank());
///     Ok(())
/// });
/// ```
pub fn run<T>(program: impl FnOnce(&Comm) -> Result<T, Box<dyn Error>>) -> T {
    Settings::new().run(program)
}

impl Settings {
    /// As [`run`], with these settings.
    pub fn run<T>(self, program: impl FnOnce(&Comm) -> Result<T, Box<dyn Error>>) -> T {
        let world = start(self).unwrap_or_else(|error| life::fail(error));
        let value =
            life::shield(|| program(&world)).unwrap_or_else(|error| life::fail(causes(&*error)));
        life::finalize(finish::pause(&world)).unwrap_or_else(|error| life::fail(error));
        value
    }
}

fn start(settings: Settings) -> Result<Comm> {
    launch::check_library()?;
    launch::check_launcher_early()?;
    life::initialize(|| {
        container::prepare();
        shared_memory::prepare()
    })?;
    if cfg!(panic = "abort") {
        // Nothing will unwind to `shield`.
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            print(panic);
            life::panicked(panic.payload());
        }));
    }
    let world = adopt::adopt(Foreign::world()?, settings)?;
    launch::check_launcher(world.size())?;
    Ok(world)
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
