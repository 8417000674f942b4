//! The calls between Rust and the C files.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};

unsafe extern "C" {
    safe fn simgrid_get_clock() -> f64;
    safe fn simulator_meet() -> f64;
    fn time_plain(name: *const c_char, doubles: c_int) -> f64;
}

/// The simulated seconds since the launch.
pub fn now() -> f64 {
    simgrid_get_clock()
}

/// Waits for all ranks, which takes no simulated time of its own, and returns when the last has come.
pub fn meet() -> f64 {
    simulator_meet()
}

/// The seconds that the baseline `name` of `plain.c` takes. All ranks must call it.
pub fn plain(name: &CStr, doubles: usize) -> f64 {
    // SAFETY: it only reads the name, and brings its own buffers.
    unsafe { time_plain(name.as_ptr(), doubles.try_into().expect("a count that fits a C int")) }
}

/// C's `main` calls this on each rank.
#[unsafe(no_mangle)]
extern "C" fn simulate_main() {
    crate::start();
}

/// `MPI_Abort` calls this just before it ends the simulation.
#[unsafe(no_mangle)]
extern "C" fn simulate_aborts() {
    crate::deadlock::ends();
}
