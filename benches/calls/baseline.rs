//! Builds and calls `baseline.c`.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::process::Command;
use std::ptr::null_mut;

use crate::Outcome;

/// Takes the place of MPI's function through its profiling interface, so that the C calls run as
/// after a plain `MPI_Init`. At the level that rankwise asks for, Open MPI 4 takes locks.
#[unsafe(no_mangle)]
extern "C" fn MPI_Init_thread(_: *mut c_void, _: *mut c_void, _: c_int, _: *mut c_int) -> c_int {
    // SAFETY: this is MPI's one start, which takes null for both arguments.
    unsafe { mpi_sys::PMPI_Init(null_mut(), null_mut()) }
}

pub struct Baseline(libloading::Library);

fn path() -> Outcome<PathBuf> {
    Ok(std::env::current_exe()?.with_extension("baseline.so"))
}

impl Baseline {
    pub fn build() -> Outcome {
        let mpicc = std::env::var("MPICC").unwrap_or("mpicc".into());
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/calls/baseline.c");
        let built = Command::new(&mpicc)
            .args(["-O3", "-shared", "-fPIC", source, "-o"])
            .arg(path()?)
            .status()?;
        if built.success() {
            Ok(())
        } else {
            Err(format!("{mpicc} could not build {source}").into())
        }
    }

    pub fn load() -> Outcome<Self> {
        // SAFETY: the library has no initialisers.
        Ok(Self(unsafe { libloading::Library::new(path()?)? }))
    }

    /// The case `name` on `n` elements, as a function of the two buffers and the number of turns.
    /// Each buffer must hold what `baseline.c` uses of it.
    pub fn case(&self, name: &str, n: usize) -> impl Fn(&mut [f64], &mut [f64], usize) {
        type Case = unsafe extern "C" fn(c_int, *mut f64, *mut f64, c_int);
        // SAFETY: every function in the library has this signature.
        let case = unsafe { self.0.get::<Case>(name.as_bytes()) }.expect("a case of baseline.c");
        // SAFETY: `Bench::compare` sizes the buffers for the case.
        move |a, b, turns| unsafe {
            case(n as c_int, a.as_mut_ptr(), b.as_mut_ptr(), turns as c_int)
        }
    }
}
