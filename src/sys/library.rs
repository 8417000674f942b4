//! Which MPI this program has loaded, and the faults of each.

use std::ffi::CStr;
use std::fmt;
use std::sync::LazyLock;

use super::abi::{Abi, Handle};
use super::ffi;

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
    let names = [("Open MPI", Vendor::OpenMpi), ("Intel", Vendor::Intel), ("MPICH", Vendor::Mpich)];
    let vendor = names.iter().find(|(name, _)| text.starts_with(name));
    let digits = text.trim_start_matches(|c: char| !c.is_ascii_digit());
    let digits = digits.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or("");
    let mut numbers = digits.split('.').map(|number| number.parse().unwrap_or(0));
    Library {
        abi: ffi::abi(),
        vendor: vendor.map_or(Vendor::Other, |(_, vendor)| *vendor),
        version: std::array::from_fn(|_| numbers.next().unwrap_or(0)),
    }
}

/// The loaded library's own description of itself.
pub(crate) fn banner() -> String {
    // The header's limit would be too small if the wrong library were loaded. MPICH's is 8,192.
    let (mut text, mut len) = (vec![0_u8; 1 << 16], 0);
    // SAFETY: MPI allows this call at any time and on any thread, and the buffer is large enough.
    unsafe { ffi::MPI_Get_library_version(text.as_mut_ptr().cast(), &mut len) };
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
}

/// A library that we do not know is taken for an Open MPI or an MPICH 4, whichever ABI it has.
impl Library {
    pub(crate) const fn is_open_mpi(self) -> bool {
        matches!(self.abi, Abi::OpenMpi) || matches!(self.vendor, Vendor::OpenMpi)
    }

    const fn may_be_mpich_4(self) -> bool {
        match self.vendor {
            Vendor::Mpich => self.version[0] < 5,
            Vendor::Other => !self.is_open_mpi(),
            Vendor::OpenMpi | Vendor::Intel => false,
        }
    }

    /// `MPI_Reduce` to a root other than 0 crashes in place (pmodels/mpich#6540), and leaves out a
    /// first rank that is alone on its host (seen in 4.0.2; no upstream report is known). Intel MPI 2021.18
    /// crashes on such a rank. `MPI_Ireduce` has none of these faults.
    pub(crate) const fn reduces_to_a_root_wrongly(self) -> bool {
        self.may_be_mpich_4() || matches!(self.vendor, Vendor::Intel)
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
    pub(crate) const fn gathers_strided_wrongly(self) -> bool {
        matches!(self.vendor, Vendor::Intel | Vendor::Other)
    }

    /// On one host its collectives use shared memory, and are faster than its messages.
    pub(crate) const fn has_shared_memory_collectives(self) -> bool {
        matches!(self.vendor, Vendor::Mpich) && self.version[0] >= 5
    }

    /// Its own waits never give up the core, even when ranks outnumber cores.
    pub(crate) const fn spins_when_crowded(self) -> bool {
        !self.is_open_mpi()
    }

    /// It gathers through a vector datatype faster than rankwise packs.
    pub(crate) const fn gathers_strided_quickly(self) -> bool {
        matches!(self.vendor, Vendor::OpenMpi) && self.version[0] >= 5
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
