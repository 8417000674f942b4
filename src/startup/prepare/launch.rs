//! Catches a program that meets the wrong library or the wrong launcher.

use std::os::unix::net::UnixStream;

use super::environment::{self, is_set, number};
use crate::sys::process::{self, Process};
use crate::sys::{library, symbols};
use crate::types::{Result, error};

/// For a rank that will not start MPI: the socket on which to tell Hydra that the job must end with it.
/// Another program that a rank has started has that rank's socket, and may fail alone.
pub(crate) fn socket_to_hydra() -> Option<UnixStream> {
    let file = number("PMI_FD")?;
    let is_a_rank = |it: Process| {
        it.has_loaded("libmpi")
            && !it.lacks_socket(file)
            && it.program() != process::this().program()
    };
    let has_peers = number("MPI_LOCALNRANKS").is_some() && number("PMI_SIZE")? > 1;
    if !has_peers || process::ancestors().any(is_a_rank) {
        return None;
    }
    process::inherited_socket(file.try_into().ok()?)
}

#[cfg(not(feature = "link"))]
pub(crate) use super::search::load as load_library;

/// Checks that the loader has found a library that fits the one that was linked.
#[cfg(feature = "link")]
pub(crate) fn load_library() -> Result<()> {
    use crate::sys::{Vendor, bind};

    bind()?;
    let (built, loaded) = (symbols::built(), library::loaded());
    let fits = match (built.vendor, loaded.vendor) {
        // Libraries derived from MPICH share its ABI, and some go by names that we do not know.
        (_, Vendor::Other) => true,
        (Vendor::OpenMpi, Vendor::OpenMpi) => loaded.version[0] >= built.version[0],
        (ours, theirs) => ours != Vendor::OpenMpi && theirs != Vendor::OpenMpi,
    };
    if fits {
        return Ok(());
    }
    Err(error!(
        State,
        "this program was built for {built} but has loaded {loaded}: put the library directory of \
         {built} first in LD_LIBRARY_PATH (and check LD_PRELOAD), or rebuild with MPICC set to the \
         mpicc of {loaded}"
    ))
}

/// Some libraries abort in `MPI_Init` under a launcher that they do not understand, and name no cure.
pub(crate) fn check_launcher_early(is_singleton: bool) -> Result<()> {
    let library = library::loaded();
    let tasks = environment::slurm_tasks();
    // How the variables start by which it knows that launcher.
    let prefix = if is_set("PMIX_RANK") && !is_set("PMI_SIZE") && library.aborts_under_pmix() {
        "PMIX_"
    } else if tasks.is_some() && !is_set("PMIX_RANK") && library.aborts_under_plain_srun() {
        "SLURM_STEP_ID"
    } else {
        return Ok(());
    };
    if !is_singleton {
        check_rank_is_meant_to_be_alone()?;
    }
    // Under a launcher that does not say how many ranks there are, the abort is the right end.
    if is_singleton || tasks.or(number("OMPI_COMM_WORLD_SIZE")) == Some(1) {
        for name in environment::names().filter(|name| name.starts_with(prefix)) {
            process::set_variable(&name, None);
        }
    }
    Ok(())
}

/// A launcher that MPI does not understand starts N jobs of one rank (pmodels/mpich#7064,
/// open-mpi/ompi#13523).
pub(crate) fn check_rank_is_meant_to_be_alone() -> Result<()> {
    let library = library::loaded();
    let by_open_mpi = number("OMPI_COMM_WORLD_SIZE");
    let by_pmi = number("PMI_SIZE");
    let by_slurm = environment::slurm_tasks();
    let (by_own, example, plugin) = if library.is_open_mpi() {
        (by_open_mpi, "mpirun.openmpi", "pmix")
    } else {
        (by_pmi, "mpirun.mpich", "pmi2")
    };
    // The right launcher may be running one rank inside a job of another.
    let Some(ranks @ 2..) = by_own.or(by_open_mpi).or(by_pmi).or(by_slurm) else { return Ok(()) };
    let mut launcher = if by_open_mpi == Some(ranks) {
        "Open MPI's mpirun"
    } else if by_pmi == Some(ranks) {
        "a PMI launcher such as MPICH's mpiexec"
    } else {
        "srun"
    };
    let (program, change) = if cfg!(feature = "link") {
        (format!("was built for {library}"), "rebuild with MPICC set to the mpicc")
    } else {
        let (file, reason) = (symbols::file(), symbols::reason());
        (format!("has loaded {library} ({file:?}: {reason})"), "set RANKWISE_MPI to the library")
    };
    let mut cure = format!(
        "use the launcher of {library} (on Debian, {example}), or {change} that belongs to this launcher"
    );
    if by_slurm == Some(ranks) && by_open_mpi.is_none() && number("MPI_LOCALNRANKS").is_none() {
        launcher = "srun";
        cure = format!(
            "give srun --mpi={plugin}, or another of `srun --mpi=list` that this MPI speaks"
        );
    }
    Err(error!(
        State,
        "this program {program}, but {launcher} started it as one of {ranks} ranks, and \
         each would run alone: {cure}. If each is meant to, set RANKWISE_SINGLETON=1"
    ))
}
