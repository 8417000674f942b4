//! Makes and keeps the world. It is a part of `MPI_COMM_WORLD`, which other programs may share.

use std::cell::OnceCell;
use std::mem::ManuallyDrop;
use std::time::Duration;

use super::adopt::adopt;
use super::prepare::launch;
use crate::api::Comm;
use crate::settings::Settings;
use crate::sys::{self, Alarm, life};
use crate::types::{Result, error};

/// The colour of a program that expects to have the whole job. Others are unlikely to choose it.
const WHOLE_JOB: usize = 0x7261_6e6b;

/// MPI may connect its ranks in the first collective, so a short timeout is too short for that.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(5);

const CURE: &str = "if the job has several programs, as in `mpirun a : b`, each must begin with one \
                    MPI_Comm_split of the world, and here `Settings::split_world` does that";

#[derive(Clone)]
pub(super) struct World {
    pub(super) comm: Comm,
    /// Those that it was made with.
    pub(super) settings: Settings,
}

thread_local! {
    /// Never dropped, as MPI ends after the thread's destructors.
    static WORLD: ManuallyDrop<OnceCell<World>> = const { ManuallyDrop::new(OnceCell::new()) };
}

/// The world, if this thread has made it and MPI is still running.
pub(super) fn get() -> Option<World> {
    WORLD.with(|world| world.get().cloned()).filter(|_| life::running())
}

/// Collective over the whole job.
pub(super) fn make(settings: Settings) -> Result<Comm> {
    if life::is_alone() && !settings.is_singleton()? {
        launch::check_rank_is_meant_to_be_alone()?;
    }
    let comm = adopt(split(&settings)?, settings.clone())?;
    Ok(WORLD.with(|world| world.get_or_init(|| World { comm, settings }).comm.clone()))
}

/// It splits even without a colour. A duplicate would hang against another program's split, whereas
/// this matches it, and shows by its size what has happened.
fn split(settings: &Settings) -> Result<sys::Comm> {
    let color = settings.color()?;
    let _alarm = settings.own_timeout().map(|limit| {
        let limit = limit.max(SHORTEST_TIMEOUT);
        let alarm = Alarm::new(limit);
        alarm.set(format!(
            "not all ranks have come to `init` within {limit:?}. If one is just late, raise \
             RANKWISE_TIMEOUT; {CURE}"
        ));
        alarm
    });
    let own = sys::Comm::split_world(color.unwrap_or(WHOLE_JOB))?;
    if color.is_none() && own.size < life::world_size() {
        let others = life::world_size() - own.size;
        return Err(error!(State, "{others} other ranks have split MPI_COMM_WORLD: {CURE}"));
    }
    Ok(own)
}
