//! Which MPI this program has loaded, and the faults of each.

use std::ffi::CStr;
use std::fmt;
use std::sync::LazyLock;

use super::abi::{Abi, Handle};
use super::{ffi, process};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vendor {
    OpenMpi,
    Mpich,
    Intel,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Library {
    pub(crate) abi: Abi,
    pub(crate) vendor: Vendor,
    pub(crate) version: [u32; 3],
}

/// The library in this process, which must have been bound.
#[inline]
pub(crate) fn loaded() -> Library {
    static LOADED: LazyLock<Library> = LazyLock::new(read_banner);
    *LOADED
}

/// Whether the loaded library is an MPICH that sends through UCX.
pub(crate) fn has_ucx() -> bool {
    banner().contains("ch4:ucx")
}

fn read_banner() -> Library {
    let text = banner();
    let vendor = if text.starts_with("Open MPI") {
        Vendor::OpenMpi
    } else if text.starts_with("Intel") {
        Vendor::Intel
    } else if text.starts_with("MPICH") {
        Vendor::Mpich
    } else {
        Vendor::Other
    };
    let digits = text.trim_start_matches(|c: char| !c.is_ascii_digit());
    let digits = digits.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or("");
    let mut numbers = digits.split('.').map(|number| number.parse().unwrap_or(0));
    Library {
        abi: ffi::abi(),
        vendor,
        version: std::array::from_fn(|_| numbers.next().unwrap_or(0)),
    }
}

/// The loaded library's own description of itself.
fn banner() -> String {
    // The header's limit would be too small if the wrong library were loaded. MPICH's is 8,192.
    let (mut text, mut len) = (vec![0_u8; 1 << 16], 0);
    // SAFETY: MPI allows this call at any time and on any thread, and the buffer is large enough.
    unsafe { ffi::MPI_Get_library_version(text.as_mut_ptr().cast(), &mut len) };
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
}

/// A library that we do not know is taken for an Open MPI or an MPICH 4, whichever ABI it has.
impl Library {
    pub(crate) fn is_open_mpi(self) -> bool {
        self.abi == Abi::OpenMpi || self.vendor == Vendor::OpenMpi
    }

    /// Whether it is this vendor's, with a major version below 5.
    fn is_old(self, vendor: Vendor) -> bool {
        self.vendor == vendor && self.version[0] < 5
    }

    /// Whether it is this vendor's, with a major version of 5 or more.
    fn is_new(self, vendor: Vendor) -> bool {
        self.vendor == vendor && !self.is_old(vendor)
    }

    /// It can hang in `MPI_Finalize` when UCX uses TCP, in plain C too (probably pmodels/mpich#6596).
    pub(crate) fn hangs_at_exit_over_tcp(self) -> bool {
        self.is_old(Vendor::Mpich)
    }

    /// Built without PMIx, it aborts in `MPI_Init` under a launcher that speaks only that.
    pub(crate) fn aborts_under_pmix(self) -> bool {
        self.is_new(Vendor::Mpich)
            && !banner().contains("pmix")
            && !process::this().has_loaded("libpmix")
    }

    /// It aborts in `MPI_Init` under `srun` without PMIx. Other builds than Debian's may have Slurm's
    /// own PMI.
    pub(crate) fn aborts_under_plain_srun(self) -> bool {
        self.is_old(Vendor::OpenMpi) && banner().contains("Debian")
    }

    /// `MPI_Reduce` to a root other than 0 crashes in place (pmodels/mpich#6540), and leaves out a
    /// first rank that is alone on its host (seen in 4.0.2; no upstream report is known). Intel MPI 2021.18
    /// crashes on such a rank. `MPI_Ireduce` has none of these faults.
    pub(crate) fn reduces_to_a_root_wrongly(self) -> bool {
        !self.is_open_mpi() && !self.is_new(Vendor::Mpich)
    }

    /// Through UCX, a receive from `MPI_ANY_SOURCE` takes a message that has come already, and never
    /// ends. Seen in 5.0.2 and not in 4.0.2; no upstream report is known.
    pub(crate) fn loses_wildcard_receives(self) -> bool {
        !self.is_open_mpi() && self.version >= [4, 1, 0] && has_ucx()
    }

    /// In the standard ABI of Intel MPI 2021.18, `MPI_ERRORS_RETURN` has the value of `MPI_ERRORS_ABORT`.
    pub(super) fn errors_return(self) -> Handle {
        match (self.abi, self.vendor) {
            (Abi::Standard, Vendor::Intel) => Handle(0x142),
            _ => ffi::constants().MPI_ERRORS_RETURN,
        }
    }

    /// An in-place all-gather through a resized vector datatype gives wrong values. Seen in 2021.18.
    pub(crate) fn gathers_strided_wrongly(self) -> bool {
        matches!(self.vendor, Vendor::Intel | Vendor::Other)
    }

    /// On one host its collectives use shared memory, and are faster than its messages.
    pub(crate) fn has_shared_memory_collectives(self) -> bool {
        self.is_new(Vendor::Mpich)
    }

    /// Its own waits never give up the core, even when ranks outnumber cores.
    pub(crate) fn spins_when_crowded(self) -> bool {
        !self.is_open_mpi()
    }

    /// It gathers through a vector datatype faster than rankwise packs.
    pub(crate) fn gathers_strided_quickly(self) -> bool {
        self.is_new(Vendor::OpenMpi)
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.vendor {
            Vendor::OpenMpi => "Open MPI",
            Vendor::Mpich => "MPICH",
            Vendor::Intel => "Intel MPI",
            Vendor::Other => "another MPI, version",
        };
        let [major, minor, patch] = self.version;
        write!(f, "{name} {major}.{minor}.{patch}")
    }
}
