//! Catches a program that meets the wrong library or the wrong launcher.

use crate::base::{Result, error};
use crate::sys::{Vendor, library};

pub(super) fn check_library() -> Result<()> {
    let (built, loaded) = (library::built(), library::loaded());
    let fits = match (built.vendor, loaded.vendor) {
        // Libraries derived from MPICH share its ABI, and some go by names that we do not know.
        (Vendor::Other, _) | (_, Vendor::Other) => true,
        (ours, theirs) if ours == theirs => loaded.version[0] >= built.version[0],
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

/// MPICH 5 without PMIx aborts in `MPI_Init` under Open MPI's launcher, and names no cure.
pub(super) fn check_launcher_early() -> Result<()> {
    let library = library::loaded();
    let is_set = |variable| std::env::var_os(variable).is_some();
    let lacks_pmix = || {
        !library::banner().contains("pmix")
            && std::fs::read("/proc/self/maps")
                .is_ok_and(|maps| !String::from_utf8_lossy(&maps).contains("libpmix"))
    };
    let suspect = library.vendor == Vendor::Mpich && library.version[0] >= 5;
    if suspect && is_set("PMIX_RANK") && !is_set("PMI_SIZE") && lacks_pmix() {
        return check_launcher(1);
    }
    Ok(())
}

/// A launcher that MPI does not understand starts N jobs of one rank (pmodels/mpich#7064).
///
/// Slurm's own variables prove nothing: a batch script has them too, and `srun` may be starting
/// independent programs.
pub(super) fn check_launcher(size: usize) -> Result<()> {
    let ranks = |variable| std::env::var(variable).ok()?.trim().parse::<usize>().ok();
    let open_mpi = (ranks("OMPI_COMM_WORLD_SIZE"), "Open MPI's mpirun");
    let pmi = (ranks("PMI_SIZE"), "a PMI launcher such as MPICH's mpiexec or `srun --mpi=pmi2`");
    let built = library::built();
    let (own, other, example) = match built.vendor {
        Vendor::OpenMpi => (open_mpi, pmi, "mpirun.openmpi"),
        _ => (pmi, open_mpi, "mpirun.mpich"),
    };
    // The right launcher may be running one rank inside a job of the other.
    match [own, other].into_iter().find_map(|(ranks, launcher)| Some((ranks?, launcher))) {
        Some((ranks, launcher)) if ranks > 1 && size == 1 => Err(error!(
            State,
            "this program was built for {built}, but {launcher} started it as one of {ranks} ranks, \
             and each would run alone: use the launcher of {built} (on Debian, {example}), or rebuild \
             with MPICC set to the mpicc that belongs to this launcher"
        )),
        _ => Ok(()),
    }
}
