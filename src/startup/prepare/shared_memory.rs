//! Keeps MPI itself working where `/dev/shm` is small or full.
//!
//! Ranks may see different amounts of free space, as early ones allocate before late ones look. So
//! a cure that all ranks must apply alike depends on the total size. It may depend on the free space
//! only if the library allocates nothing before all ranks have started.

use std::env;

use super::environment::{self, is_on_one_host};
use super::variable;
use crate::sys::{Vendor, library, os};
use crate::types::{Result, error};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// What UCX's `posix` transport takes for each rank.
const POSIX: u64 = 4300 * KIB;
/// What MPICH 5 takes for each rank's queue by default.
const QUEUE: u64 = 1100 * KIB;
/// The same with four cells.
const SHORT_QUEUE: u64 = 100 * KIB;

const VADER_FOLDER: &str = "OMPI_MCA_btl_vader_backing_directory";

fn ranks_on_this_host() -> u64 {
    environment::ranks_on_this_host().unwrap_or(1) as u64
}

/// Whether MPI's own segments may not fit, with a margin for those that grow with use.
pub(super) fn is_tight() -> bool {
    os::shared_memory().is_some_and(|room| room.free < ranks_on_this_host().max(3) * 8 * MIB)
}

/// Applies the cures before MPI starts. It is an error if MPI would still crash.
pub(crate) fn prepare() -> Result<()> {
    let Some(room) = os::shared_memory().filter(|_| is_tight()) else { return Ok(()) };
    let library = library::loaded();
    let folder = env::temp_dir().join("");
    let names: &[_] = match library.vendor {
        // Open MPI would warn and look for another transport. Ranks need not agree on this cure,
        // as each tells its peers where its own file is.
        Vendor::OpenMpi if library.version[0] < 5 => &[VADER_FOLDER],
        Vendor::OpenMpi => &["OMPI_MCA_btl_sm_backing_directory", VADER_FOLDER],
        // It would raise SIGBUS.
        Vendor::Intel => &["I_MPI_SHM_FILE_PREFIX_4K"],
        Vendor::Mpich if library::has_ucx() => return mpich(room, library.version[0]),
        _ => return Ok(()),
    };
    variable::set_default(names, &folder.to_string_lossy());
    Ok(())
}

fn mpich(room: os::Room, version: u32) -> Result<()> {
    let ranks = ranks_on_this_host();
    let refuse = |cure: &str| {
        Err(error!(
            State,
            "/dev/shm has {} KiB free of {} KiB, too little for {} with {ranks} ranks on this host: \
             clear it or enlarge it (in Docker, with --shm-size){cure}",
            room.free / KIB,
            room.size / KIB,
            library::loaded()
        ))
    };
    let mut missing = String::new();
    let mut set_default = |names: &[&str], value: &str| {
        let settled = variable::set_default(names, value);
        if !settled {
            missing += &format!(" {}={value}", names[0]);
        }
        settled
    };

    // Every rank keeps `sysv`, so those with and without `posix` still reach each other.
    let keeps_posix = !set_default(&["UCX_TLS"], "^posix");
    let mut each = if keeps_posix { POSIX } else { 0 };
    let mut fits = true;
    if version < 5 {
        if room.free < 256 * KIB && ranks > 1 {
            // All ranks of the job would need it, and other hosts may have room.
            let names = ["MPIR_CVAR_NOLOCAL", "MPIR_CVAR_NO_LOCAL"];
            if !is_on_one_host() && variable::current(&names).is_none() {
                return refuse(", or set MPIR_CVAR_NOLOCAL=1 on all hosts");
            }
            fits = set_default(&names, "1");
        }
    } else if ranks > 1 {
        let small = room.size < ranks * 3 * MIB;
        if room.free < ranks * if small { SHORT_QUEUE } else { QUEUE } {
            return refuse("");
        }
        let shrunk = small && set_default(&["MPIR_CVAR_CH4_SHM_POSIX_IQUEUE_NUM_CELLS"], "4");
        each += if shrunk { SHORT_QUEUE } else { QUEUE };
    }
    if fits && room.size >= ranks * each && room.free >= each {
        return Ok(());
    }
    refuse(&format!(", start MPI before other threads start, or set{missing}"))
}
