//! Finds the MPI that `mpi-sys` links, reads its version, and makes binaries remember its folder.

use std::env;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use build_probe_mpi::Library;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub fn build() -> Result<()> {
    for variable in ["MPICC", "MPI_PKG_CONFIG", "CRAY_MPICH_DIR", "RANKWISE_PIN_MPI"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    let is_set = |variable: &&str| env::var_os(variable).is_some();
    if let Some(winner) = ["MPI_PKG_CONFIG", "CRAY_MPICH_DIR"].into_iter().find(is_set)
        && is_set(&"MPICC")
    {
        println!(
            "cargo::warning=MPICC is ignored, because mpi-sys takes the MPI of {winner} first. To use \
             MPICC, unset {winner} and run `cargo clean -p mpi-sys`."
        );
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mpi = build_probe_mpi::probe()
        .map_err(|_| "no MPI found: install libopenmpi-dev or libmpich-dev, or set MPICC")?;

    let wrapper = mpi.mpicc.as_deref().and_then(locate).unwrap_or_default();
    println!("cargo::rustc-env=RANKWISE_MPICC={}", wrapper.display());

    fs::write(out.join("header.rs"), header(&mpi)?)?;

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

/// The last line of `header.h`, with the values of this MPI.
fn header(mpi: &Library) -> Result<String> {
    let mut preprocessor = cc::Build::new();
    if let Some(mpicc) = &mpi.mpicc {
        preprocessor.compiler(mpicc);
    }
    // Without `-P`, a compiler breaks the line wherever a macro comes from a system header.
    let text =
        preprocessor.includes(&mpi.include_paths).flag("-P").file("build/header.h").try_expand()?;
    let text = String::from_utf8_lossy(&text);
    Ok(text[text.rfind("Header {").ok_or("the C preprocessor gave no output")?..].into())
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
    let file_in = |directory: &PathBuf| directory.join(format!("lib{name}.so")).canonicalize().ok();
    let (directory, file) = mpi.lib_paths.iter().find_map(|it| Some((it, file_in(it)?)))?;
    (!is_the_systems(file.parent()?)).then_some(directory)
}

/// The loader looks in these and in Debian's folder for the architecture, but no deeper.
fn is_the_systems(directory: &Path) -> bool {
    let is_for_an_architecture = directory.to_string_lossy().ends_with("-linux-gnu");
    let top = if is_for_an_architecture { directory.parent() } else { Some(directory) };
    ["/usr/lib", "/usr/lib64", "/lib", "/lib64"].iter().any(|it| top == Some(Path::new(it)))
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
