//! Lets a program that a rank has started run as one rank.
//!
//! It inherits the rank's variables, so MPI would take it for that rank, and hang or fail
//! (open-mpi/ompi#7164). A rank cannot safely change its variables once MPI has threads. So it leaves a
//! mark that names them, and a process looks for that among its ancestors.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::environment;
use crate::sys::process;
use crate::types::{Result, error};

fn mark() -> Option<String> {
    let names =
        ["PMIX_NAMESPACE", "PMIX_RANK", "PMI_RANK", "PMI_ID", "PMI_FD", "PMI_PORT", "PMI_SIZE"];
    let identity = (environment::rank()?, names.map(std::env::var_os));
    Some(format!("rankwise-{:x}", FxBuildHasher.hash_one(identity)))
}

/// Call once MPI is running: Open MPI sets such variables itself if no launcher has.
pub(crate) fn mark_this_rank() {
    if let Some(mark) = mark() {
        process::mark(&mark);
    }
}

/// Removes the launcher's variables, if they are an ancestor's.
pub(crate) fn leave_the_parents_job() -> Result<()> {
    let Some(parent) = mark().and_then(|mark| process::ancestors().find(|it| it.has_mark(&mark)))
    else {
        return Ok(());
    };
    // A launcher that the rank has started can give the same numbers, but not the same socket.
    if environment::number("PMI_FD").is_some_and(|number| parent.lacks_socket(number)) {
        return Ok(());
    }
    let names = environment::contact();
    if names.iter().all(|name| process::set_variable(name, None)) {
        return Ok(());
    }
    Err(error!(
        State,
        "this program was started by a rank of an MPI job (process {}), and has its variables: \
         start MPI before other threads, or start the program without {}",
        parent.id,
        names.join(", ")
    ))
}
