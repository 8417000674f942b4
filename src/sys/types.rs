//! MPI derived datatypes.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use super::ffi::{MPI_Aint, MPI_Datatype, int, mpi};
use super::{ffi, life};
use crate::base::Result;
use crate::data::{Datatype, Layout, Scalar, Shape};

/// A committed datatype that is freed on drop. MPI keeps it for requests that are under way.
pub(super) struct Derived(pub(super) MPI_Datatype, PhantomData<*const ()>);

/// MPI's own type for a scalar, if there is one.
pub(super) fn predefined(scalar: Scalar, size: usize) -> Option<MPI_Datatype> {
    // SAFETY: these are constants.
    unsafe {
        Some(match (scalar, size) {
            (Scalar::Float, 8) => ffi::RSMPI_DOUBLE,
            (Scalar::Float, 4) => ffi::RSMPI_FLOAT,
            (Scalar::Signed, 8) => ffi::RSMPI_INT64_T,
            (Scalar::Signed, 4) => ffi::RSMPI_INT32_T,
            (Scalar::Signed, 2) => ffi::RSMPI_INT16_T,
            (Scalar::Signed, 1) => ffi::RSMPI_INT8_T,
            (Scalar::Unsigned, 8) => ffi::RSMPI_UINT64_T,
            (Scalar::Unsigned, 4) => ffi::RSMPI_UINT32_T,
            (Scalar::Unsigned, 2) => ffi::RSMPI_UINT16_T,
            (Scalar::Unsigned, 1) => ffi::RSMPI_UINT8_T,
            (Scalar::Bool, _) => ffi::RSMPI_C_BOOL,
            _ => return None,
        })
    }
}

pub(super) fn byte() -> MPI_Datatype {
    // SAFETY: this is a constant.
    unsafe { ffi::RANKWISE_BYTE }
}

impl Derived {
    fn create(make: impl FnOnce(&mut MPI_Datatype) -> Result<()>) -> Result<Self> {
        let mut handle = byte();
        make(&mut handle)?;
        // SAFETY: `make` succeeded, so the handle is a new datatype.
        unsafe { mpi!(MPI_Type_commit(&mut handle))? };
        Ok(Self(handle, PhantomData))
    }

    fn repeated(count: usize, item: MPI_Datatype) -> Result<Self> {
        // SAFETY: callers pass a live `item`.
        Self::create(|new| unsafe { mpi!(MPI_Type_contiguous(int(count), item, new)) })
    }

    fn joined(parts: &[(usize, Self)]) -> Result<Self> {
        let ones = vec![1; parts.len()];
        let offsets: Vec<_> = parts.iter().map(|(offset, _)| *offset as MPI_Aint).collect();
        let types: Vec<_> = parts.iter().map(|(_, part)| part.0).collect();
        let (count, ones, offsets) = (int(parts.len()), ones.as_ptr(), offsets.as_ptr());
        // SAFETY: the three lists have `count` entries, and the types are live.
        Self::create(|new| unsafe {
            mpi!(MPI_Type_create_struct(count, ones, offsets, types.as_ptr(), new))
        })
    }

    /// Without this, the extent of a packed or over-aligned struct differs from Rust's stride.
    fn resized(&self, extent: usize) -> Result<Self> {
        // SAFETY: the type is live.
        Self::create(|new| unsafe {
            mpi!(MPI_Type_create_resized(self.0, 0, extent as MPI_Aint, new))
        })
    }

    pub(super) fn bytes(len: usize) -> Result<Self> {
        Self::repeated(len, byte())
    }

    /// `count` blocks of `block` items, `stride` items apart, with an extent of `extent` bytes.
    pub(super) fn strided(
        [count, block, stride]: [usize; 3],
        item: MPI_Datatype,
        extent: usize,
    ) -> Result<Self> {
        // SAFETY: callers pass a live `item`.
        Self::create(|new| unsafe {
            mpi!(MPI_Type_vector(int(count), int(block), int(stride), item, new))
        })?
        .resized(extent)
    }

    fn of(layout: &Layout) -> Result<Self> {
        let scalar = |scalar| match predefined(scalar, layout.size) {
            Some(handle) => Self::repeated(1, handle),
            None => Self::bytes(layout.size),
        };
        match layout.shape {
            _ if layout.size == 0 => Self::bytes(0),
            Shape::Scalar(kind) => scalar(kind),
            Shape::Enum(_) => scalar(Scalar::Signed),
            Shape::Variants(..) => Self::bytes(layout.size),
            Shape::Array(item, len) => Self::repeated(len, Self::of(item)?.0),
            Shape::Struct(fields) => {
                let fields = fields.iter().filter(|field| field.layout.size > 0);
                let parts = fields.map(|field| Ok((field.offset, Self::of(field.layout)?)));
                Self::joined(&parts.collect::<Result<Vec<_>>>()?)?.resized(layout.size)
            }
        }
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

struct Lent(Derived);

// SAFETY: a datatype belongs to no thread, and these are freed only by the one that ends MPI.
unsafe impl Send for Lent {}

/// The datatype of `T`, or of `[count, block, stride]` of them. It lives until MPI ends.
pub(crate) fn lend<T: Datatype>(vector: Option<[usize; 3]>) -> Result<MPI_Datatype> {
    type Key = (TypeId, Option<[usize; 3]>);
    static LENT: Mutex<BTreeMap<Key, Lent>> = Mutex::new(BTreeMap::new());
    let mut lent = LENT.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (TypeId::of::<T>(), vector);
    if let Some(Lent(known)) = lent.get(&key) {
        return Ok(known.0);
    }
    let mut made = Derived::of(T::LAYOUT)?;
    if let Some(vector) = vector {
        made = Derived::strided(vector, made.0, vector[1] * size_of::<T>())?;
    }
    if lent.is_empty() {
        life::free_at_finalize(|| LENT.lock().unwrap_or_else(PoisonError::into_inner).clear());
    }
    Ok(lent.entry(key).or_insert(Lent(made)).0.0)
}
