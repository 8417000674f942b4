//! Takes rankwise's world out of `MPI_COMM_WORLD`, which it may share with other programs.

use std::time::Duration;

use super::alarm::with_alarm;
use crate::base::{Result, error};
use crate::settings::Settings;
use crate::sys::{self, Foreign, life};

/// The colour of a program that expects to have the whole job. Others are unlikely to choose it.
const WHOLE_JOB: usize = 0x7261_6e6b;

/// MPI may connect its ranks in the first collective, so a short timeout is too short for that.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(5);

const CURE: &str = "if the job has several programs, as in `mpirun a : b`, each must begin with one \
                    MPI_Comm_split of the world, and here `Settings::split_world` does that";

/// Collective over the whole job.
///
/// It splits even without a colour. A duplicate would hang against another program's split, whereas
/// this matches it, and shows by its size what has happened.
pub(super) fn world(settings: &Settings) -> Result<sys::Comm> {
    let color = settings.color()?;
    let (all, rank) = (Foreign::world()?, life::world_rank());
    let limit = settings.own_timeout().map(|limit| limit.max(SHORTEST_TIMEOUT));
    let give_up = || life::fail(format_args!("timeout: not all ranks have come to `init`: {CURE}"));
    let own = with_alarm(limit, give_up, || all.split(color.unwrap_or(WHOLE_JOB), rank))?;
    if color.is_none() && own.size < life::world_size() {
        let others = life::world_size() - own.size;
        return Err(error!(State, "{others} other ranks have split MPI_COMM_WORLD: {CURE}"));
    }
    Ok(own)
}
