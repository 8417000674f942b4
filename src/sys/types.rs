//! MPI derived datatypes.

use super::ffi::{self, MPI_Aint, MPI_Datatype, constants, int, mpi};
use super::life;
use crate::types::{Result, Scalar};

/// A committed datatype that is freed on drop. MPI keeps it for requests that are under way.
///
/// It belongs to no thread, but only one that may call MPI may make or drop it.
pub(super) struct Derived(pub(super) MPI_Datatype);

/// `count` blocks of `block` items, whose starts are `stride` items apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Vector {
    pub(crate) count: usize,
    pub(crate) block: usize,
    pub(crate) stride: usize,
}

/// MPI's own type for a scalar, if there is one.
pub(super) fn predefined(scalar: Scalar, size: usize) -> Option<MPI_Datatype> {
    let constants = constants();
    Some(match (scalar, size) {
        (Scalar::Float, 8) => constants.MPI_DOUBLE,
        (Scalar::Float, 4) => constants.MPI_FLOAT,
        (Scalar::Signed, 8) => constants.MPI_INT64_T,
        (Scalar::Signed, 4) => constants.MPI_INT32_T,
        (Scalar::Signed, 2) => constants.MPI_INT16_T,
        (Scalar::Signed, 1) => constants.MPI_INT8_T,
        (Scalar::Unsigned, 8) => constants.MPI_UINT64_T,
        (Scalar::Unsigned, 4) => constants.MPI_UINT32_T,
        (Scalar::Unsigned, 2) => constants.MPI_UINT16_T,
        (Scalar::Unsigned, 1) => constants.MPI_UINT8_T,
        (Scalar::Bool, _) => constants.MPI_C_BOOL,
        _ => return None,
    })
}

#[inline]
pub(super) fn byte() -> MPI_Datatype {
    constants().MPI_BYTE
}

impl Derived {
    pub(super) fn create(make: impl FnOnce(&mut MPI_Datatype) -> Result<()>) -> Result<Self> {
        let mut handle = byte();
        make(&mut handle)?;
        // SAFETY: `make` succeeded, so the handle is a new datatype.
        unsafe { mpi!(MPI_Type_commit(&mut handle))? };
        Ok(Self(handle))
    }

    pub(super) fn repeated(count: usize, item: MPI_Datatype) -> Result<Self> {
        // SAFETY: callers pass a live `item`.
        Self::create(|new| unsafe { mpi!(MPI_Type_contiguous(int(count), item, new)) })
    }

    /// Without this, the extent of a packed or over-aligned struct differs from Rust's stride.
    pub(super) fn resized(&self, extent: usize) -> Result<Self> {
        // SAFETY: the type is live.
        Self::create(|new| unsafe {
            mpi!(MPI_Type_create_resized(self.0, 0, extent as MPI_Aint, new))
        })
    }

    pub(super) fn bytes(len: usize) -> Result<Self> {
        Self::repeated(len, byte())
    }

    /// A `vector` of items, with an extent of `extent` bytes.
    pub(super) fn strided(vector: Vector, item: MPI_Datatype, extent: usize) -> Result<Self> {
        let Vector { count, block, stride } = vector;
        // SAFETY: callers pass a live `item`.
        Self::create(|new| unsafe {
            mpi!(MPI_Type_vector(int(count), int(block), int(stride), item, new))
        })?
        .resized(extent)
    }
}

impl Drop for Derived {
    fn drop(&mut self) {
        if life::running() {
            // SAFETY: the handle is live and ours.
            unsafe { ffi::MPI_Type_free(&mut self.0) };
        }
    }
}
