//! The handles and constants of MPI's three ABIs. `tests/header.rs` checks them against `mpi.h`.
#![allow(non_snake_case)]

use std::ffi::{c_int, c_void};

use super::symbols::object;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Abi {
    /// A handle is the address of an object in the library.
    OpenMpi,
    /// A handle is a C int. Intel MPI, Cray MPICH and MVAPICH have this ABI too.
    Mpich,
    /// That of MPI 5. A handle is a pointer, and the predefined ones are small numbers.
    #[cfg_attr(feature = "link", expect(dead_code, reason = "mpi-sys does not build for it"))]
    Standard,
}

/// A handle of any kind. MPI's own lies in its first bytes and the rest are zero, so MPI can write
/// through a pointer to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Handle(pub(super) usize);

impl Handle {
    pub(super) fn from_int(int: c_int) -> Self {
        let mut bytes = [0; size_of::<usize>()];
        bytes[..4].copy_from_slice(&int.to_ne_bytes());
        Self(usize::from_ne_bytes(bytes))
    }

    #[inline]
    pub(super) fn to_int(self) -> c_int {
        let [a, b, c, d, ..] = self.0.to_ne_bytes();
        c_int::from_ne_bytes([a, b, c, d])
    }

    /// # Safety
    ///
    /// `from` must point to a handle of `abi`.
    pub(super) unsafe fn read(from: *const c_void, abi: Abi) -> Self {
        // SAFETY: each arm reads as many bytes as that ABI's handles have.
        unsafe {
            match abi {
                Abi::Mpich => Self::from_int(*from.cast()),
                Abi::OpenMpi | Abi::Standard => *from.cast(),
            }
        }
    }
}

/// Room for the `MPI_Status` of any ABI, which has 20, 24 or 32 bytes.
#[derive(Default)]
#[repr(C, align(8))]
pub(super) struct RawStatus(pub(super) [c_int; 8]);

impl RawStatus {
    pub(super) fn source(&self, abi: Abi) -> c_int {
        match abi {
            Abi::Mpich => self.0[2],
            Abi::OpenMpi | Abi::Standard => self.0[0],
        }
    }
}

/// The largest `MPI_MAX_ERROR_STRING` of the three.
pub(super) const MAX_ERROR_STRING: usize = 512;

macro_rules! constants {
    (
        handles { $($handle:ident: $object:ident, $int:literal, $word:literal;)* }
        numbers { $($number:ident: $open_mpi:literal, $mpich:literal, $standard:literal;)* }
    ) => {
        #[cfg_attr(not(feature = "rsmpi"), allow(dead_code))]
        pub(super) struct Constants {
            $(pub(super) $handle: Handle,)*
            $(pub(super) $number: c_int,)*
        }

        impl Constants {
            /// The error is the name of an object that the library lacks.
            pub(super) fn of(abi: Abi) -> Result<Self, &'static str> {
                Ok(match abi {
                    Abi::OpenMpi => Self {
                        $($handle: Handle(object!($object).expose_provenance()),)*
                        $($number: $open_mpi,)*
                    },
                    Abi::Mpich => Self { $($handle: Handle::from_int($int),)* $($number: $mpich,)* },
                    Abi::Standard => Self { $($handle: Handle($word),)* $($number: $standard,)* },
                })
            }

            /// Each name, with its value as C would cast it to an integer.
            #[cfg(test)]
            pub(super) fn list(&self, abi: Abi) -> Vec<(&'static str, isize)> {
                let cast = |handle: Handle| match abi {
                    Abi::Mpich => handle.to_int() as isize,
                    Abi::OpenMpi | Abi::Standard => handle.0 as isize,
                };
                vec![
                    $((stringify!($handle), cast(self.$handle)),)*
                    $((stringify!($number), self.$number as isize),)*
                ]
            }
        }
    };
}

// The columns are Open MPI, MPICH and the standard ABI.
constants! {
    handles {
        MPI_COMM_WORLD: ompi_mpi_comm_world, 0x4400_0000, 0x101;
        MPI_COMM_SELF: ompi_mpi_comm_self, 0x4400_0001, 0x102;
        MPI_COMM_NULL: ompi_mpi_comm_null, 0x0400_0000, 0x100;
        MPI_REQUEST_NULL: ompi_request_null, 0x2c00_0000, 0x180;
        MPI_INFO_NULL: ompi_mpi_info_null, 0x1c00_0000, 0x130;
        MPI_ERRORS_ARE_FATAL: ompi_mpi_errors_are_fatal, 0x5400_0000, 0x141;
        MPI_ERRORS_RETURN: ompi_mpi_errors_return, 0x5400_0001, 0x143;
        MPI_MAX: ompi_mpi_op_max, 0x5800_0001, 0x23;
        MPI_MIN: ompi_mpi_op_min, 0x5800_0002, 0x22;
        MPI_SUM: ompi_mpi_op_sum, 0x5800_0003, 0x21;
        MPI_BAND: ompi_mpi_op_band, 0x5800_0006, 0x28;
        MPI_BOR: ompi_mpi_op_bor, 0x5800_0008, 0x29;
        MPI_BXOR: ompi_mpi_op_bxor, 0x5800_000a, 0x2a;
        MPI_BYTE: ompi_mpi_byte, 0x4c00_010d, 0x247;
        MPI_FLOAT: ompi_mpi_float, 0x4c00_040a, 0x210;
        MPI_DOUBLE: ompi_mpi_double, 0x4c00_080b, 0x214;
        MPI_C_BOOL: ompi_mpi_c_bool, 0x4c00_013f, 0x238;
        MPI_INT8_T: ompi_mpi_int8_t, 0x4c00_0137, 0x240;
        MPI_INT16_T: ompi_mpi_int16_t, 0x4c00_0238, 0x248;
        MPI_INT32_T: ompi_mpi_int32_t, 0x4c00_0439, 0x250;
        MPI_INT64_T: ompi_mpi_int64_t, 0x4c00_083a, 0x258;
        MPI_UINT8_T: ompi_mpi_uint8_t, 0x4c00_013b, 0x241;
        MPI_UINT16_T: ompi_mpi_uint16_t, 0x4c00_023c, 0x249;
        MPI_UINT32_T: ompi_mpi_uint32_t, 0x4c00_043d, 0x251;
        MPI_UINT64_T: ompi_mpi_uint64_t, 0x4c00_083e, 0x259;
    }
    numbers {
        MPI_IN_PLACE: 1, -1, 1;
        MPI_ANY_SOURCE: -1, -2, -1;
        MPI_TAG_UB: 0, 0x6440_0001, 501;
        MPI_COMM_TYPE_SHARED: 0, 1, 221;
        MPI_THREAD_FUNNELED: 1, 1, 1024;
        MPI_THREAD_MULTIPLE: 3, 3, 4096;
    }
}
