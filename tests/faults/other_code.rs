//! Calls `other_code.c`, which is loaded with `RTLD_LOCAL`. A build without `link` must find its MPI.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::LazyLock;

use libloading::Library;
use rankwise::Comm;

static CODE: LazyLock<Library> = LazyLock::new(|| {
    let file = crate::mpicc::compile_library(include_str!("other_code.c"));
    // SAFETY: it has no initialisers but MPI's.
    unsafe { Library::new(file).unwrap() }
});

fn call(name: &str) -> c_int {
    // SAFETY: callers name a function of this signature, at a time when MPI allows it.
    unsafe { CODE.get::<extern "C" fn() -> c_int>(name.as_bytes()).unwrap()() }
}

pub fn load() {
    LazyLock::force(&CODE);
}

pub fn start() {
    assert_eq!(call("start"), 0);
}

pub fn finalize() {
    assert_eq!(call("finalize"), 0);
}

/// Blocks in MPI until all ranks do.
pub fn barrier() {
    assert_eq!(call("barrier"), 0);
}

/// Hands its world to rankwise.
pub fn world() -> Comm {
    // SAFETY: the handle is the world's.
    unsafe { Comm::from_fortran(call("world")).unwrap() }
}

/// Lets rankwise know that other code is in this process. Not collective.
pub fn show_itself() {
    // SAFETY: the handle is that of `MPI_COMM_SELF`.
    unsafe { Comm::from_fortran(call("self")).unwrap() };
}

/// Splits the world by the colour of each rank, and hands this rank's part to rankwise.
pub fn part(colors: &[c_int]) -> Comm {
    // SAFETY: callers give a colour for each rank, and the function returns a live handle.
    unsafe {
        let split = CODE.get::<unsafe extern "C" fn(*const c_int) -> c_int>(b"split").unwrap();
        Comm::from_fortran(split(colors.as_ptr())).unwrap()
    }
}
