//! C and Python programs that call the Rust library in `library.rs`.

use std::env::{self, consts::DLL_EXTENSION};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::launch::Launch;
use crate::{cargo, mpicc, succeeds_silently};

const RANKS: usize = 3;
const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop");

fn library() -> PathBuf {
    cargo::artifact(["--example", "interop_library"], "interop_library", DLL_EXTENSION)
}

fn all_ranks_finish(job: Launch) {
    // The host's MPI counts, whatever this says.
    let job = job.env("RANKWISE_MPI", "/no/such");
    for check in ["0", "1"] {
        let output = succeeds_silently(job.clone().env("RANKWISE_CHECK", check));
        let done = |rank| output.contains(&format!("rank {rank} is done"));
        assert!((0..RANKS).all(done), "{output}");
    }
}

#[test]
fn c_passes_its_communicator_and_borrows_our_handles() {
    let raw = if cfg!(feature = "link") { "-DRAW_HANDLES" } else { "-URAW_HANDLES" };
    let program = mpicc::compile(include_str!("caller.c"), &[raw.as_ref(), library().as_ref()]);
    all_ranks_finish(Launch::program(program, RANKS));
}

#[test]
fn mpi4py_passes_its_communicator() {
    let home = || env::home_dir().unwrap_or_default().join(".cache");
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty());
    let python = cache.map_or_else(home, PathBuf::from).join("rankwise/mpi4py/bin/python");
    if !python.exists() {
        // Unlike `eprint!`, this is not captured by the test harness.
        let line = b"SKIPPED mpi4py_passes_its_communicator: run `ci/install mpi4py` first\n";
        return io::stderr().write_all(line).unwrap();
    }
    // mpi4py must load the same MPI as this process has.
    rankwise::__private::testing::library();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let mut files = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    let mpi = files.find(|file| {
        ["/libmpi.so", "/libmpich.so", "/libmpi_abi.so"].iter().any(|it| file.contains(it))
    });
    let mpi = mpi.expect("an MPI library is loaded");
    let mut job = Launch::program(python, RANKS).env("MPI4PY_LIBMPI", mpi);
    if mpi.contains("/libmpich.so") {
        // Debian renames MPICH's library, and the wheel asks for it by its usual name.
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let alias = directory.join("libmpi.so.12");
        let _ = fs::remove_file(&alias);
        std::os::unix::fs::symlink(mpi, alias).unwrap();
        let others = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let search = env::split_paths(&others).chain([directory.into()]);
        job = job.env("LD_LIBRARY_PATH", env::join_paths(search).unwrap());
    }
    all_ranks_finish(job.args([format!("{HERE}/caller.py")]).args([library()]));
}
