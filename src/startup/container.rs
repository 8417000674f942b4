//! Keeps MPI working where `process_vm_readv` is denied, as it is in many containers.
//!
//! MPIs copy long messages between ranks with that call. The cure is a variable that makes them use
//! another way. Where we cannot set it, messages stay short enough never to need the call.

use std::env;

use super::{shared_memory, variable};
use crate::sys::{Vendor, library, os};

/// Under Open MPI's eager limit of 4 KiB, less its headers. MPICH's is higher.
pub(super) const EAGER: usize = 4000;

/// How to switch the call off for one library.
struct Cure {
    /// The first is the one that we set. A user may have set any.
    variables: &'static [&'static str],
    value: &'static str,
    /// Whether a value, in lower case, keeps the library from using the call.
    suffices: fn(&str) -> bool,
}

fn cure() -> Option<Cure> {
    let library = library::loaded();
    match (library.vendor, library.version[0]) {
        (Vendor::OpenMpi, ..5) => Some(Cure {
            variables: &["OMPI_MCA_btl_vader_single_copy_mechanism"],
            // `none` would break `MPI_Win_create` for other code in the process.
            value: "emulated",
            suffices: |value| value != "cma",
        }),
        // MPICH 4 leaves shared memory to UCX. These transports cannot reach another host.
        (Vendor::Mpich, ..5) if on_one_host() => Some(Cure {
            variables: &["UCX_TLS"],
            value: if shared_memory::is_tight() { "self,sysv" } else { "self,sm" },
            suffices: |value| matches!(value, "self,sm" | "self,sysv"),
        }),
        (Vendor::Mpich, 5..) => Some(Cure {
            variables: &[
                "MPIR_CVAR_CH4_CMA_ENABLE",
                "MPIR_PARAM_CH4_CMA_ENABLE",
                "MPICH_CH4_CMA_ENABLE",
            ],
            value: "0",
            suffices: |value| matches!(value, "0" | "no" | "false" | "off"),
        }),
        _ => None,
    }
}

fn on_one_host() -> bool {
    env::var_os("PMI_SIZE") == env::var_os("MPI_LOCALNRANKS") && env::var_os("PMIX_RANK").is_none()
}

/// Applies the cure before MPI starts, if it is needed, the user has not chosen, and it is safe to.
pub(super) fn prepare() {
    if let Some(cure) = cure().filter(|_| os::single_copy_denied()) {
        variable::set_default(cure.variables, cure.value);
    }
}

/// Whether messages must stay under [`EAGER`].
pub(crate) fn needs_cap() -> bool {
    let library = library::loaded();
    let falls_back_by_itself = library.vendor == Vendor::OpenMpi && library.version[0] >= 5;
    let cured = cure().is_some_and(|cure| {
        variable::current(cure.variables).is_some_and(|value| (cure.suffices)(&value))
    });
    os::single_copy_denied() && !falls_back_by_itself && !cured
}

/// Whether MPI sends a message over [`EAGER`] to open a shared window. Open MPI broadcasts 4,136
/// bytes, and prints `Read -1` for each rank.
pub(super) fn window_passes_the_cap() -> bool {
    library::loaded().vendor == Vendor::OpenMpi
}
