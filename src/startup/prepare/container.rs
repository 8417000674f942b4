//! Keeps MPI working where ranks cannot read each other's memory, as in many containers.
//!
//! MPIs copy long messages between ranks with `process_vm_readv`. A container may deny that call, or
//! give each rank a user namespace of its own (open-mpi/ompi#6997). The cure is a variable that makes
//! them use another way. Where we cannot set it, messages stay short enough never to need the call.

use std::sync::LazyLock;

use super::{environment, shared_memory, variable};
use crate::sys::process::{self, Process};
use crate::sys::{Vendor, library, life, os};

/// Under Open MPI's eager limit of 4 KiB, less its headers. MPICH's is higher.
pub(crate) const EAGER: usize = 4000;

/// How to switch the call off in one layer of a library.
struct Cure {
    /// The first is the one that we set. A user may have set any.
    variables: &'static [&'static str],
    value: &'static str,
    /// Whether a value, in lower case, keeps the layer from using the call.
    suffices: fn(&str) -> bool,
}

/// Whether this rank is in a user namespace that its launcher, and so perhaps its peers, are not in.
fn is_isolated() -> bool {
    static IS_ISOLATED: LazyLock<bool> = LazyLock::new(|| {
        let Some(rank) = environment::rank() else { return false };
        let is_a_launcher_inside =
            |it: Process| it.shares_the_user_namespace() && it.has_variable(&rank) == Some(false);
        environment::ranks_on_this_host() != Some(1)
            && process::is_in_a_user_namespace()
            && !process::ancestors().any(is_a_launcher_inside)
    });
    *IS_ISOLATED
}

pub(crate) fn single_copy_fails() -> bool {
    os::single_copy_denied() || is_isolated()
}

/// For the library's own shared memory. Open MPI 5 and Intel MPI fall back by themselves.
fn own_cure() -> Option<Cure> {
    let library = library::loaded();
    match library.vendor {
        Vendor::OpenMpi if library.version[0] < 5 => Some(Cure {
            variables: &["OMPI_MCA_btl_vader_single_copy_mechanism"],
            // `none` would break `MPI_Win_create` for other code in the process.
            value: "emulated",
            suffices: |value| value != "cma",
        }),
        Vendor::Mpich if library.version >= [4, 2, 0] => Some(Cure {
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

/// For UCX, which sees for itself that the call is denied, but not that a peer is out of reach.
fn ucx_cure() -> Option<Cure> {
    let library = library::loaded();
    // MPICH 4 would turn to TCP, and then hang at exit. These transports cannot reach another host.
    let avoids_tcp = library.hangs_at_exit_over_tcp() && environment::is_on_one_host();
    let value = match (avoids_tcp, shared_memory::is_tight()) {
        (true, true) => "self,sysv",
        (true, false) => "self,posix,sysv",
        (false, true) => "^cma,posix",
        (false, false) => "^cma",
    };
    let suffices = |value: &str| {
        let has_it =
            |list: &str| list.split(',').any(|it| matches!(it, "cma" | "sm" | "shm" | "all"));
        !is_isolated() || value.strip_prefix('^').map_or(!has_it(value), has_it)
    };
    let may_use_ucx = library.vendor == Vendor::OpenMpi || library::has_ucx();
    (may_use_ucx && (avoids_tcp || is_isolated())).then_some(Cure {
        variables: &["UCX_TLS"],
        value,
        suffices,
    })
}

/// Applies the cures before MPI starts, if they are needed, the user has not chosen, and it is safe to.
pub(crate) fn prepare() {
    if !single_copy_fails() {
        return;
    }
    for cure in own_cure().into_iter().chain(ucx_cure()) {
        variable::set_default(cure.variables, cure.value);
    }
    // UCX would open its peers' files through their entries in /proc.
    let opens_peers_files = is_isolated() && ucx_cure().is_some();
    if opens_peers_files && !variable::set_default(&["UCX_POSIX_USE_PROC_LINK"], "n") {
        life::say(format_args!(
            "warning: this rank has a user namespace of its own, in which UCX can fail: start MPI \
             before other threads start, or set UCX_POSIX_USE_PROC_LINK=n UCX_TLS=^cma"
        ));
    }
}

/// Whether messages must stay under [`EAGER`]. MPI must be running.
pub(crate) fn needs_cap() -> bool {
    let is_missing =
        |cure: Cure| !variable::current(cure.variables).is_some_and(|it| (cure.suffices)(&it));
    let is_unknown = library::loaded().vendor == Vendor::Other;
    let ucx_fails = || is_isolated() && process::this().has_loaded("libucp");
    (is_unknown && os::single_copy_denied())
        || (single_copy_fails() && own_cure().is_some_and(is_missing))
        || (ucx_fails() && ucx_cure().is_some_and(is_missing))
}
