//! Loads MPI at run time, and takes its symbols from the whole process.
//!
//! A look-up in the library's own handle would pass over a preloaded profiler, and over the copy that
//! a C program makes of Open MPI's objects.

use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::transmute;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::abi::{Abi, Handle};
use super::{ffi, os, process};
use crate::types::{Result, error};

/// What every MPI defines, and no profiler.
const MARK: &CStr = c"PMPI_Initialized";

/// Why the MPI that rankwise has loaded is the right one.
pub(crate) static REASON: OnceLock<&str> = OnceLock::new();

/// The address of `name` in `library`, or for `RTLD_DEFAULT` in the whole process.
fn look_up(library: *mut c_void, name: &CStr) -> Option<*const c_void> {
    // SAFETY: callers pass a handle that is open.
    let address = unsafe { libc::dlsym(library, name.as_ptr()) };
    (!address.is_null()).then_some(address)
}

/// The error is the name.
pub(super) fn address(name: &'static str) -> Result<*const c_void, &'static str> {
    look_up(libc::RTLD_DEFAULT, &CString::new(name).expect("a name without NUL")).ok_or(name)
}

fn has_mpi() -> bool {
    look_up(libc::RTLD_DEFAULT, MARK).is_some()
}

/// The error is the loader's message. The library is never closed.
fn open(file: &Path, flags: c_int) -> Result<*mut c_void, String> {
    let name = CString::new(file.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
    // SAFETY: the file is loaded already, or is an MPI that the environment has chosen, as it does for
    // a linked program. A message of the loader's is valid until this thread's next call of it.
    unsafe {
        let library = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | flags);
        if !library.is_null() {
            return Ok(library);
        }
        let message = libc::dlerror();
        let message = (!message.is_null()).then(|| CStr::from_ptr(message));
        Err(message.unwrap_or_default().to_string_lossy().into_owned())
    }
}

/// Loads the MPI in `file`. No other may be in the process.
pub(crate) fn load(file: &Path) -> Result<(), String> {
    // Open MPI's plugins need its symbols too.
    open(file, libc::RTLD_GLOBAL)?;
    if !has_mpi() {
        return Err("it is no MPI library".into());
    }
    Ok(())
}

/// Whether the loader is known to find `name`, which it does not load. glibc then declines without an error.
pub(crate) fn exists(name: &str) -> bool {
    open(name.as_ref(), libc::RTLD_NOLOAD).is_err_and(|message| message.is_empty())
}

/// Shows the process an MPI that other code has loaded with `RTLD_LOCAL`, as mpi4py does.
fn reveal() -> Result<()> {
    let mut hidden: Vec<_> = process::this()
        .libraries("libmpi")
        .into_iter()
        .filter_map(|file| look_up(open(&file, libc::RTLD_NOLOAD).ok()?, MARK))
        .map(os::file_with)
        .collect();
    hidden.sort_unstable();
    hidden.dedup();
    let cause = match &hidden[..] {
        [] => return Ok(()),
        [file] => match open(file, libc::RTLD_NOLOAD | libc::RTLD_GLOBAL) {
            Ok(_) => return Ok(()),
            Err(cause) => cause,
        },
        _ => "a process can run only one".into(),
    };
    Err(error!(State, "cannot use the MPI that other code has loaded, {hidden:?}: {cause}"))
}

/// That of the MPI in this process, if there is one.
pub(super) fn abi() -> Result<Option<Abi>> {
    if !has_mpi() {
        reveal()?;
    }
    if !has_mpi() {
        Ok(None)
    } else if has_the_standard_abi() {
        Ok(Some(Abi::Standard))
    } else if address("ompi_mpi_comm_world").is_ok() {
        Ok(Some(Abi::OpenMpi))
    } else if address("MPIR_Dup_fn").is_ok() {
        Ok(Some(Abi::Mpich))
    } else {
        Err(error!(State, "{:?} has neither Open MPI's ABI, nor MPICH's, nor the standard", file()))
    }
}

/// A library of MPI 5 with an ABI of its own has this function too, and answers −1.
fn has_the_standard_abi() -> bool {
    type GetVersion = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
    let Ok(function) = address("MPI_Abi_get_version") else { return false };
    let (mut major, mut minor) = (-1, -1);
    // SAFETY: that is its signature, and MPI allows the call at any time.
    unsafe { transmute::<*const c_void, GetVersion>(function)(&mut major, &mut minor) };
    major > 0
}

/// The file that holds MPI.
pub(crate) fn file() -> PathBuf {
    look_up(libc::RTLD_DEFAULT, MARK).map(os::file_with).unwrap_or_default()
}

/// Why it is that file.
pub(crate) fn reason() -> &'static str {
    REASON.get().unwrap_or(&"it was in the process already")
}

/// # Safety
///
/// MPI must be running.
pub(super) unsafe fn comm_from_fortran(handle: i32) -> Handle {
    let name = match ffi::abi() {
        Abi::Mpich => return Handle::from_int(handle),
        Abi::OpenMpi => "MPI_Comm_f2c",
        Abi::Standard => "MPI_Comm_fromint",
    };
    let function = address(name).expect("a function of this ABI");
    // SAFETY: both have this signature, and MPI is running.
    unsafe { transmute::<*const c_void, unsafe extern "C" fn(c_int) -> Handle>(function)(handle) }
}

/// The address of a function, or of one of Open MPI's objects. It returns the name of one that is missing.
macro_rules! symbol {
    ($name:ident) => {
        $crate::sys::symbols::address(stringify!($name))?
    };
}

pub(super) use {symbol as function, symbol as object};
