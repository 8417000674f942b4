//! Makes a `Comm` of a communicator that came from MPI or from other code.

use std::time::Duration;

use super::finish;
use super::prepare::{child, container, environment};
use crate::api::Comm;
use crate::op::{Max, Min};
use crate::runtime::{CommState, Job, Runtime, agree_on, all_reduce_one};
use crate::settings::{CommSettings, Settings, misspelt};
use crate::sys::{self, library, life};
use crate::types::Result;

/// Collective over `raw`, which must be new.
pub(crate) fn adopt(raw: sys::Comm, settings: Settings) -> Result<Comm> {
    let runtime = Runtime::get();
    let busy = runtime.enter()?;
    let is_first = runtime.jobs.borrow().is_empty();
    if is_first {
        child::mark_this_rank();
        life::before_finalize(|| finish::finish_jobs(&Runtime::get()));
    }
    warn_of_misspelt_names(&raw, is_first);

    let own = [cfg!(debug_assertions).into(), container::needs_cap().into(), runtime.next_id()];
    let [debug, capped, id]: [u64; 3] = all_reduce_one(&raw, own, Max);
    let max_message = (capped != 0).then_some(container::EAGER);
    let defaults = CommSettings { check: debug != 0, max_message, ..CommSettings::DEFAULT };
    let (settings, trace) = agree_on(&raw, settings.or_environment(), defaults)?;

    // A library may be handed a communicator on every call.
    let known = Job::find(&runtime.jobs.borrow(), &raw)?;
    let (job, members) = match known {
        Some(known) => known,
        None => (runtime.open_job(&raw, settings.node)?, (0..raw.size).collect()),
    };
    job.recorder.adopt_file(trace);
    let state = CommState::new(runtime.open_context(&job, id), raw, None, members, settings)?;
    let comm = Comm { runtime: runtime.clone(), state: runtime.register(state) };
    drop(busy);
    prevent_a_hang(&comm);
    Ok(comm)
}

/// The lowest rank that has any warns, the first time that it comes here. Collective.
fn warn_of_misspelt_names(comm: &sys::Comm, is_first: bool) {
    let wrong = if is_first { misspelt(environment::names()) } else { Vec::new() };
    let own = if wrong.is_empty() { usize::MAX } else { comm.rank };
    if all_reduce_one(comm, own, Min) == comm.rank {
        for (name, meant) in wrong {
            life::warn(format_args!(
                "{name:?} is no setting, and is ignored: did you mean {meant}?"
            ));
        }
    }
}

/// Arranges to leave MPI alone for a moment before it ends, if it would hang otherwise.
///
/// A barrier and a pause prevent the hang on one host, where UCX turns to TCP if `process_vm_readv` is
/// denied. Across hosts some jobs still hang.
fn prevent_a_hang(comm: &Comm) {
    let may_use_tcp = || comm.state.hosts.count() > 1 || container::single_copy_fails();
    if library::loaded().hangs_at_exit_over_tcp() && !life::is_alone() && may_use_tcp() {
        life::pause_at_finalize(Duration::from_millis(100));
    }
}
