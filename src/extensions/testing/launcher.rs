//! Finds the launcher that belongs to the loaded MPI.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::startup::load_library;
use crate::sys::{Vendor, loaded, symbols};

/// The launcher's command, up to `-n`.
pub(super) fn words() -> Result<Vec<OsString>, String> {
    static FOUND: LazyLock<Result<PathBuf, String>> = LazyLock::new(find);

    let chosen = env::var_os("RANKWISE_LAUNCHER").unwrap_or_default();
    let words: Vec<_> = chosen.to_string_lossy().split_whitespace().map(OsString::from).collect();
    if words.is_empty() { Ok(vec![FOUND.clone()?.into()]) } else { Ok(words) }
}

/// Those of the variables that tests need which the user has not set.
///
/// They let Open MPI 4 (`OMPI_`) and 5 (`PRTE_`) run as root and with more ranks than cores. Ranks
/// are never bound, as jobs that run side by side would all take the same cores. Other launchers
/// ignore these variables.
pub(super) fn defaults() -> impl Iterator<Item = (&'static str, &'static str)> {
    [
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        ("PRTE_MCA_hwloc_default_binding_policy", "none"),
        ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ]
    .into_iter()
    .filter(|(name, _)| env::var_os(name).is_none())
}

/// The first launcher of the library's vendor and version, or failing that of its vendor.
fn find() -> Result<PathBuf, String> {
    load_library().map_err(|error| error.to_string())?;
    let library = loaded();
    let release = format!(" {}.{}", library.version[0], library.version[1]);
    let (mut same_vendor, mut others) = (None, Vec::new());
    for path in candidates(&wrapper()) {
        let Ok(output) = Command::new(&path).arg("--version").output() else { continue };
        let banner = String::from_utf8_lossy(&output.stdout);
        if !suits(&library.vendor, &banner) {
            others.push(path);
        } else if banner.contains(&release) {
            return Ok(path);
        } else {
            same_vendor.get_or_insert(path);
        }
    }
    same_vendor.ok_or_else(|| {
        format!(
            "found no mpiexec for {library} beside its mpicc or in PATH (passed over: {others:?}). \
             Install it (on Debian, openmpi-bin or mpich), or set RANKWISE_LAUNCHER to its command"
        )
    })
}

/// The `mpicc` that the program was built with, or where the loaded library would have one.
fn wrapper() -> PathBuf {
    if let Some(built) = option_env!("RANKWISE_MPICC").filter(|_| cfg!(feature = "link")) {
        return built.into();
    }
    let library = symbols::file();
    // Open MPI's launcher refuses to run as `/bin/mpiexec`, so links are resolved.
    let bin = library.ancestors().find_map(|prefix| prefix.join("bin").canonicalize().ok());
    bin.unwrap_or_default().join("mpicc")
}

/// Places to look, best first. Debian tells its MPIs apart by a suffix.
fn candidates(wrapper: &Path) -> Vec<PathBuf> {
    let name = wrapper.file_name().unwrap_or_default().to_string_lossy();
    let sibling = name.contains("mpicc").then(|| name.replacen("mpicc", "mpiexec", 1));
    let mut paths: Vec<_> = sibling.iter().map(|name| wrapper.with_file_name(name)).collect();
    let search = env::var_os("PATH").unwrap_or_default();
    let beside = wrapper.parent().map(Path::to_owned);
    for directory in beside.into_iter().chain(env::split_paths(&search)) {
        for name in ["mpiexec", "mpiexec.openmpi", "mpiexec.mpich", "mpiexec.hydra", "mpirun"] {
            let path = directory.join(name);
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
    }
    paths
}

/// Whether a launcher that prints `banner` for `--version` can start this vendor's programs.
fn suits(vendor: &Vendor, banner: &str) -> bool {
    let open_mpi = banner.contains("Open MPI") || banner.contains("OpenRTE");
    match vendor {
        Vendor::OpenMpi => open_mpi,
        Vendor::Mpich => banner.contains("HYDRA"),
        Vendor::Intel => banner.contains("Intel(R) MPI"),
        Vendor::Other => !open_mpi,
    }
}
