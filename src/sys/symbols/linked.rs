//! Takes MPI's symbols from the linker, as a C program does. So static libraries and tools work too.

use std::path::PathBuf;

use super::abi::{Abi, Handle};
use super::library::{Library, Vendor};
use super::os;
use crate::types::Result;

/// The version macros of an `mpi.h`. Those that it lacks are 0.
struct Header {
    open_mpi: [u32; 3],
    mpich: u32,
    intel: u64,
}

/// That of the MPI which `MPICC` names now.
const HEADER: Header = include!(concat!(env!("OUT_DIR"), "/header.rs"));

pub(super) const ABI: Abi = match HEADER {
    Header { open_mpi: [(1..), ..], .. } => Abi::OpenMpi,
    Header { mpich: 1.., .. } => Abi::Mpich,
    _ => panic!(
        "this mpi.h has neither Open MPI's ABI nor MPICH's: set MPICC to another MPI. For the \
         standard ABI, give rankwise `default-features = false`"
    ),
};

/// Cargo does not rebuild `mpi-sys` when `MPICC` changes, so compare its header with ours.
const _: () = {
    // Each is hidden by the constant of the same name in `mpi-sys`, where the header has one.
    #[allow(dead_code)]
    const OMPI_MAJOR_VERSION: u32 = 0;
    #[allow(dead_code)]
    const MPICH_NUMVERSION: u32 = 0;
    #[allow(dead_code)]
    const I_MPI_NUMVERSION: u64 = 0;
    {
        use mpi_sys::*;
        assert!(
            OMPI_MAJOR_VERSION == HEADER.open_mpi[0]
                && MPICH_NUMVERSION == HEADER.mpich
                && I_MPI_NUMVERSION == HEADER.intel,
            "mpi-sys was built for another MPI than the one that MPICC names now: run \
             `cargo clean -p mpi-sys` (add --release for a release build), or give each MPI its own \
             CARGO_TARGET_DIR"
        );
    }
};

/// The library whose header was compiled in.
pub(crate) fn built() -> Library {
    let Header { open_mpi, mpich, intel } = HEADER;
    let intel = (intel / 100_000) as u32;
    let (vendor, version) = match ABI {
        Abi::OpenMpi => (Vendor::OpenMpi, open_mpi),
        _ if intel > 0 => (Vendor::Intel, [intel / 100, intel % 100, 0]),
        _ => (Vendor::Mpich, [mpich / 10_000_000, mpich / 100_000 % 100, mpich / 1000 % 100]),
    };
    Library { abi: ABI, vendor, version }
}

pub(super) fn abi() -> Result<Option<Abi>> {
    Ok(Some(ABI))
}

/// The file that holds MPI.
pub(crate) fn file() -> PathBuf {
    os::file_with(mpi_sys::PMPI_Initialized as _)
}

/// Why it is that file.
pub(crate) fn reason() -> &'static str {
    "the program is linked with it"
}

/// # Safety
///
/// MPI must be running.
pub(super) unsafe fn comm_from_fortran(handle: i32) -> Handle {
    // SAFETY: MPI is running, and gives a handle of the linked ABI.
    unsafe {
        let comm = mpi_sys::RSMPI_Comm_f2c(handle);
        Handle::read((&raw const comm).cast(), ABI)
    }
}

macro_rules! function {
    ($name:ident) => {
        mpi_sys::$name as *const std::ffi::c_void
    };
}

/// The address of one of Open MPI's objects.
macro_rules! object {
    ($name:ident) => {{
        // It lets this compile for MPICH. For Open MPI, the static in `mpi-sys` hides it.
        #[allow(dead_code, non_upper_case_globals)]
        static $name: u8 = 0;
        {
            #[allow(unused_imports)]
            use mpi_sys::*;
            &raw const $name
        }
    }};
}

pub(super) use {function, object};
