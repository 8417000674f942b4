//! Catches a program that meets the wrong library or the wrong launcher.

use super::environment::{self, number};
use crate::sys::process::{self, Ancestor, ancestors};
use crate::sys::{Vendor, hydra, library, symbols};
use crate::types::{Result, error};

/// For a rank that will not start MPI: the job must end with it. Another program that a rank has started
/// has that rank's socket, and may fail alone.
pub(crate) fn abort_at_exit() -> Option<()> {
    number("MPI_LOCALNRANKS").and(number("PMI_SIZE")).filter(|&ranks| ranks > 1)?;
    let is_a_rank = |it: &Ancestor, file| {
        it.has_loaded("libmpi") && !it.lacks_socket(file) && !it.runs_this_program()
    };
    let file = number("PMI_FD").filter(|&file| !ancestors().any(|it| is_a_rank(&it, file)))?;
    process::inherited_socket(file.try_into().ok()?).map(hydra::abort_at_exit)
}

#[cfg(not(feature = "link"))]
pub(crate) use super::search::load as load_library;

/// Checks that the loader has found a library that fits the one that was linked.
#[cfg(feature = "link")]
pub(crate) fn load_library() -> Result<()> {
    crate::sys::bind()?;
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
    let is_set = |variable| std::env::var_os(variable).is_some();
    let tasks = environment::slurm_tasks();
    // With the variables by which it knows that launcher.
    let (aborts, variables) = match (library.vendor, library.version[0]) {
        (Vendor::Mpich, 5..) if is_set("PMIX_RANK") && !is_set("PMI_SIZE") => {
            (!library::banner().contains("pmix") && !process::has_loaded("libpmix"), "PMIX_")
        }
        // Other builds than Debian's may have Slurm's own PMI.
        (Vendor::OpenMpi, ..5) if tasks.is_some() && !is_set("PMIX_RANK") => {
            (library::banner().contains("Debian"), "SLURM_STEP_ID")
        }
        _ => (false, ""),
    };
    if aborts {
        if !is_singleton {
            check_rank_is_meant_to_be_alone()?;
        }
        // Under a launcher that does not say how many ranks there are, the abort is the right end.
        if !is_singleton && tasks.or(number("OMPI_COMM_WORLD_SIZE")) != Some(1) {
            return Ok(());
        }
        let contact = environment::contact().into_iter().filter(|name| name.starts_with(variables));
        contact.for_each(|name| _ = process::set_variable(&name, None));
    }
    Ok(())
}

/// A launcher that MPI does not understand starts N jobs of one rank (pmodels/mpich#7064,
/// open-mpi/ompi#13523).
pub(crate) fn check_rank_is_meant_to_be_alone() -> Result<()> {
    let library = library::loaded();
    let open_mpi = (number("OMPI_COMM_WORLD_SIZE"), "Open MPI's mpirun");
    let pmi = (number("PMI_SIZE"), "a PMI launcher such as MPICH's mpiexec");
    let slurm = (environment::slurm_tasks(), "srun");
    let (own, other, example, plugin) = if library.is_open_mpi() {
        (open_mpi, pmi, "mpirun.openmpi", "pmix")
    } else {
        (pmi, open_mpi, "mpirun.mpich", "pmi2")
    };
    // The right launcher may be running one rank inside a job of another.
    let started =
        [own, other, slurm].into_iter().find_map(|(ranks, launcher)| Some((ranks?, launcher)));
    let Some((ranks, mut launcher)) = started.filter(|&(ranks, _)| ranks > 1) else {
        return Ok(());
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
    if slurm.0 == Some(ranks) && open_mpi.0.is_none() && number("MPI_LOCALNRANKS").is_none() {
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
