//! Makes a `Comm` of a communicator that came from MPI or from other code.

use super::{container, finish};
use crate::api::Comm;
use crate::base::{Result, name};
use crate::check::Signature;
use crate::op::Max;
use crate::runtime::{CommState, Job, Runtime};
use crate::settings::{CommSettings, Link, Settings};
use crate::sys::{Foreign, life};
use crate::transport::{agree_on, all_reduce_one};

/// Collective over `foreign`.
pub(crate) fn adopt(foreign: Foreign<'_>, settings: Settings) -> Result<Comm> {
    let runtime = Runtime::get();
    let busy = runtime.enter()?;
    let raw = foreign.duplicate()?;

    let own = [cfg!(debug_assertions).into(), container::needs_cap().into(), runtime.next_serial()];
    let [debug, capped, serial]: [u64; 3] = all_reduce_one(&raw, own, Max);
    let max_message = (capped != 0).then_some(container::EAGER);
    let node = capped == 0 || !container::window_passes_the_cap();
    let defaults = CommSettings { check: debug != 0, node, max_message, ..CommSettings::DEFAULT };
    let (settings, trace) = agree_on(&raw, settings.or_environment(), defaults)?;

    // A library may be handed a communicator on every call. All members find the same job.
    let mut known = None;
    for &job in runtime.jobs.borrow().iter() {
        if known.is_none() {
            known = raw.ranks_in(&job.hang_detector.comm)?.map(|members| (job, members));
        }
    }
    let is_new = known.is_none();
    let (job, members) = match known {
        Some(known) => known,
        None => (Job::new(runtime, &raw, settings.node)?, (0..raw.size).collect()),
    };
    if is_new {
        life::at_end(move || finish::finish(job).unwrap_or_else(|error| life::fail(error)));
    }
    job.recorder.adopt_file(trace);
    let comm = Comm { runtime, state: CommState::new(job, raw, serial, members, settings)? };
    drop(busy);

    if is_new && settings.link == Link::Auto && comm.state.hosts.count() > 1 {
        let signature = Signature::new(name!("measure the link"));
        let rate = comm.collective(signature, Ok(()), |call| call.measure_link())?;
        job.link_rate.set(Some(rate));
        job.recorder.forget();
    }
    Ok(comm)
}
