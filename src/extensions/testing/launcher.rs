//! Finds the launcher that belongs to the loaded MPI.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::startup::load_library;
use crate::sys::{Vendor, loaded, symbols};

/// The launcher's command, up to `-n`.
pub fn launcher() -> Result<Vec<OsString>, String> {
    static FOUND: LazyLock<Result<PathBuf, String>> = LazyLock::new(find);

    let chosen = env::var_os("RANKWISE_LAUNCHER").unwrap_or_default();
    let words: Vec<_> = chosen.to_string_lossy().split_whitespace().map(OsString::from).collect();
    if words.is_empty() { Ok(vec![FOUND.clone()?.into()]) } else { Ok(words) }
}

/// The first launcher of the library's vendor and version, or failing that of its vendor.
fn find() -> Result<PathBuf, String> {
    load_library().map_err(|error| error.to_string())?;
    let library = loaded();
    let release = format!(" {}.{}", library.version[0], library.version[1]);
    let mut same_vendor = None;
    let mut others = Vec::new();
    for path in candidates(&wrapper()) {
        let Ok(output) = Command::new(&path).arg("--version").output() else { continue };
        let banner = String::from_utf8_lossy(&output.stdout);
        if !suits(library.vendor, &banner) {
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
    let mut paths = Vec::new();
    if name.contains("mpicc") {
        paths.push(wrapper.with_file_name(name.replacen("mpicc", "mpiexec", 1)));
    }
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
fn suits(vendor: Vendor, banner: &str) -> bool {
    let open_mpi = banner.contains("Open MPI") || banner.contains("OpenRTE");
    match vendor {
        Vendor::OpenMpi => open_mpi,
        Vendor::Mpich => banner.contains("HYDRA"),
        Vendor::Intel => banner.contains("Intel(R) MPI"),
        Vendor::Other => !open_mpi,
    }
}
