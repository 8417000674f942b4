//! Says what to install when MPI or libclang is missing.
//!
//! The macros need neither. The check lives here because `mpi-sys` panics without advice before
//! rankwise's own build script can run, whereas this one runs while bindgen is still compiling.

use std::{env, fs, path::PathBuf, process::Command};

const INSTALL_MPI: &str = "\
Install Open MPI or MPICH with its headers:
  Debian, Ubuntu: apt install libopenmpi-dev openmpi-bin (or libmpich-dev mpich)
  Fedora: dnf install openmpi-devel (or mpich-devel), then `module load mpi`
To use an MPI that is installed elsewhere, set MPICC to the path of its mpicc.
To build without one, give rankwise `default-features = false`.";

const INSTALL_CLANG: &str = "\
Install it:
  Debian, Ubuntu: apt install libclang-dev
  Fedora: dnf install clang-devel
To use one that is installed elsewhere, set LIBCLANG_PATH to the directory that holds it.
To build without it, give rankwise `default-features = false`.";

/// Variables with which the probe picks an MPI before it looks at `MPICC`.
const BEFORE_MPICC: [&str; 2] = ["MPI_PKG_CONFIG", "CRAY_MPICH_DIR"];

pub fn check() {
    for name in ["MPICC", "LIBCLANG_PATH", "DOCS_RS"].iter().chain(&BEFORE_MPICC) {
        println!("cargo::rerun-if-env-changed={name}");
    }
    if env::var_os("DOCS_RS").is_some() {
        return;
    }
    for (check, advice) in [(mpi(), INSTALL_MPI), (libclang(), INSTALL_CLANG)] {
        if let Err(cause) = check {
            for line in cause.lines().chain(advice.lines()) {
                println!("cargo::error={line}");
            }
        }
    }
}

fn mpi() -> Result<(), String> {
    // The probe passes over an MPICC that it cannot run, and takes any other MPI that it finds.
    if let Some(mpicc) = env::var_os("MPICC")
        && BEFORE_MPICC.iter().all(|name| env::var_os(name).is_none())
        && let Err(error) = Command::new(&mpicc).arg("-show").output()
    {
        return Err(format!("MPICC is set to {mpicc:?}, which cannot be run: {error}."));
    }
    let library = build_probe_mpi::probe().map_err(|_| match env::var_os("MPI_PKG_CONFIG") {
        Some(file) => format!("MPI_PKG_CONFIG is set to {file:?}, which pkg-config cannot use."),
        None => "rankwise needs an MPI library, and found none through mpicc or pkg-config.".into(),
    })?;
    library.mpicc.map_or(Ok(()), |mpicc| compiles(&mpicc))
}

/// A wrapper can be installed without its headers, or without the compiler that it calls.
fn compiles(mpicc: &str) -> Result<(), String> {
    let directory = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let source = directory.join("preflight.c");
    fs::write(&source, "#include <mpi.h>\n").expect("OUT_DIR is writable");
    let mut command = Command::new(mpicc);
    command.arg("-c").arg(source).arg("-o").arg(directory.join("preflight.o"));
    let cause = match command.output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(error) => error.to_string(),
    };
    Err(format!("`{mpicc}` cannot compile a file that includes mpi.h:\n{cause}"))
}

fn libclang() -> Result<(), String> {
    clang_sys::load().map_err(|cause| format!("rankwise needs libclang to read mpi.h: {cause}."))
}
