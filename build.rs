//! Finds the MPI library, and compiles and binds the shim for what `mpi-sys` lacks.

use std::env;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use build_probe_mpi::Library;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() {
    if let Err(error) = build() {
        println!("cargo::error={}", error.to_string().replace('\n', " "));
    }
}

fn build() -> Result<()> {
    for variable in ["MPICC", "MPI_PKG_CONFIG", "CRAY_MPICH_DIR", "RANKWISE_PIN_MPI"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    println!("cargo::rerun-if-changed=src/sys/shim.c");
    println!("cargo::rerun-if-changed=src/sys/shim.h");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mpi = build_probe_mpi::probe()
        .map_err(|_| "no MPI found: install libopenmpi-dev or libmpich-dev, or set MPICC")?;

    let wrapper = mpi.mpicc.as_deref().and_then(locate).unwrap_or_default();
    println!("cargo::rustc-env=RANKWISE_MPICC={}", wrapper.display());

    let mut shim = cc::Build::new();
    if let Some(mpicc) = &mpi.mpicc {
        shim.compiler(mpicc);
    }
    shim.includes(&mpi.include_paths).file("src/sys/shim.c").try_compile("rankwise_shim")?;

    bindgen::builder()
        .header("src/sys/shim.h")
        .clang_args(mpi.include_paths.iter().map(|dir| format!("-I{}", dir.display())))
        .allowlist_item("(rankwise|RANKWISE)_.*")
        .allowlist_recursively(false)
        .generate()?
        .write_to_file(out.join("shim.rs"))?;

    let pin = match env::var("RANKWISE_PIN_MPI").unwrap_or_default().trim().to_lowercase().as_str()
    {
        "" | "1" | "on" | "true" | "yes" => true,
        "0" | "off" | "false" | "no" | "none" => false,
        other => {
            return Err(format!("RANKWISE_PIN_MPI={other:?} is not understood: give 0 or 1").into());
        }
    };
    match private_library(&mpi) {
        Some(library) if pin && env::var("CARGO_CFG_TARGET_OS")? == "linux" => {
            pin_library(&library, &out)
        }
        _ => Ok(()),
    }
}

/// The absolute path of a program. Links stay unresolved, as wrappers act on their own name.
fn locate(program: &str) -> Option<PathBuf> {
    if program.contains('/') {
        return std::path::absolute(program).ok();
    }
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(program)).find(|path| path.is_file())
}

/// The MPI's main shared library, if it lies where the loader does not look by itself.
fn private_library(mpi: &Library) -> Option<PathBuf> {
    let name = mpi.libs.iter().find(|name| matches!(name.as_str(), "mpi" | "mpich"))?;
    let mut candidates = mpi.lib_paths.iter().map(|dir| dir.join(format!("lib{name}.so")));
    let library = candidates.find(|path| path.is_file())?;
    let system = ["/usr/lib", "/usr/lib64", "/lib", "/lib64"];
    (!system.iter().any(|dir| library.starts_with(dir))).then_some(library)
}

/// Makes every dependent binary load `library` by its full path.
///
/// Cargo passes no rpath from a library to its dependents, and without one a binary loads the
/// system's MPI or none. A linker records a library's soname, though, so an empty stand-in whose
/// soname is the full path does the same job.
fn pin_library(library: &Path, out: &Path) -> Result<()> {
    let source = out.join("pin.c");
    fs::write(&source, "void MPI_Get_library_version(void) {}\n")?;
    let status = Command::new(cc::Build::new().try_get_compiler()?.path())
        .args(["-shared", "-fPIC", "-Xlinker", "-soname", "-Xlinker"])
        .args([library, &source])
        .arg("-o")
        .arg(out.join("librankwise_pin.so"))
        .status()?;
    if !status.success() {
        return Err("could not record the MPI's path: set RANKWISE_PIN_MPI=0".into());
    }
    println!("cargo::rustc-link-lib=dylib=rankwise_pin");
    Ok(())
}
