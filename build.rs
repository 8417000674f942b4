//! Finds the MPI library, and compiles and binds the shim for what `mpi-sys` lacks.

use std::env;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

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
    match private_directory(&mpi) {
        Some(directory) if pin && env::var("CARGO_CFG_TARGET_OS")? == "linux" => {
            add_run_path(directory, &out)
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

/// Where the MPI's main shared library lies, if the loader does not look there by itself.
fn private_directory(mpi: &Library) -> Option<&PathBuf> {
    let name = mpi.libs.iter().find(|name| matches!(name.as_str(), "mpi" | "mpich"))?;
    let has_it = |directory: &&PathBuf| directory.join(format!("lib{name}.so")).is_file();
    let system = ["/usr/lib", "/usr/lib64", "/lib", "/lib64"];
    mpi.lib_paths.iter().find(has_it).filter(|it| !system.iter().any(|dir| it.starts_with(dir)))
}

/// Makes every dependent binary look for libraries in `directory`, after `LD_LIBRARY_PATH`.
///
/// Without that a binary loads the system's MPI or none. Cargo passes no linker flag from a library to
/// its dependents, but it does pass search paths, and C compilers read `@FILE` as further arguments.
fn add_run_path(directory: &Path, out: &Path) -> Result<()> {
    let quoted = directory.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
    let arguments =
        format!("\"{quoted}\" -Xlinker --enable-new-dtags -Xlinker -rpath -Xlinker \"{quoted}\"\n");
    let file = out.join("run-path");
    fs::write(&file, arguments)?;
    println!("cargo::rustc-link-search=native=@{}", file.display());
    Ok(())
}
