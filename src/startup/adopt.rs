//! Makes a `Comm` of a communicator that came from MPI or from other code.

use super::finish;
use super::prepare::{child, container};
use crate::api::Comm;
use crate::exchange::Signature;
use crate::op::{Max, Min};
use crate::runtime::{CommState, Job, Runtime, agree_on, all_reduce_one};
use crate::settings::{CommSettings, Link, Settings, misspelt};
use crate::sys::{self, life};
use crate::types::{Result, name};

/// Collective over `raw`, which must be new.
pub(crate) fn adopt(raw: sys::Comm, settings: Settings) -> Result<Comm> {
    let runtime = Runtime::get();
    let busy = runtime.enter()?;
    let is_first = runtime.jobs.borrow().is_empty();
    if is_first {
        child::mark_this_rank();
    }
    warn_of_misspelt_names(&raw, is_first);

    let own = [cfg!(debug_assertions).into(), container::needs_cap().into(), runtime.next_id()];
    let [debug, capped, id]: [u64; 3] = all_reduce_one(&raw, own, Max);
    let max_message = (capped != 0).then_some(container::EAGER);
    let defaults = CommSettings { check: debug != 0, max_message, ..CommSettings::DEFAULT };
    let (settings, trace) = agree_on(&raw, settings.or_environment(), defaults)?;

    // A library may be handed a communicator on every call.
    let known = Job::find(runtime, &raw)?;
    let is_new = known.is_none();
    let (job, members) = match known {
        Some(known) => known,
        None => (Job::new(runtime, &raw, settings.node)?, (0..raw.size).collect()),
    };
    if is_new {
        life::at_end(move || finish::finish(job).unwrap_or_else(|error| life::fail(error)));
    }
    job.recorder.adopt_file(trace);
    let comm = Comm { runtime, state: CommState::new(job, raw, (id, None), members, settings)? };
    drop(busy);
    finish::prevent_a_hang(&comm);

    if is_new && settings.link == Link::Auto && comm.state.hosts.count() > 1 {
        let signature = Signature::new(name!("measure the link"));
        let rate = comm.collective(signature, Ok(()), |call| call.measure_link())?;
        job.link_rate.set(Some(rate));
        job.recorder.forget();
    }
    Ok(comm)
}

/// The lowest rank that has any warns, the first time that it comes here. Collective.
fn warn_of_misspelt_names(comm: &sys::Comm, is_first: bool) {
    let names = || std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let wrong = if is_first { misspelt(names()) } else { Vec::new() };
    if all_reduce_one(comm, if wrong.is_empty() { usize::MAX } else { comm.rank }, Min) == comm.rank
    {
        for (name, meant) in wrong {
            life::warn(format_args!(
                "{name:?} is no setting, and is ignored: did you mean {meant}?"
            ));
        }
    }
}
