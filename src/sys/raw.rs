//! Handles in the types of `mpi-sys`, which other code lends and borrows.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::mem::transmute_copy;
use std::sync::Mutex;

use super::abi::Handle;
use super::ffi::{MPI_Aint, int, mpi};
pub(crate) use super::types::Vector;
use super::types::{Derived, predefined};
use super::{Comm, lock, symbols};
use crate::types::{Datatype, Layout, Result, Scalar, Shape};

impl Comm {
    /// # Safety
    ///
    /// As for [`Self::from_foreign`].
    pub(crate) unsafe fn from_raw(handle: mpi_sys::MPI_Comm) -> Result<Self> {
        // SAFETY: `mpi-sys` has the linked ABI's handles, and the caller vouches for this one.
        unsafe { Self::from_foreign(Handle::read((&raw const handle).cast(), symbols::ABI)) }
    }

    pub(crate) fn as_raw(&self) -> mpi_sys::MPI_Comm {
        self.keep_at_finalize();
        // SAFETY: C's handle lies in the first bytes of ours.
        unsafe { transmute_copy(&self.handle) }
    }

    /// A duplicate for other code to own, on which errors end the job as they usually do. Collective.
    #[cfg(feature = "rsmpi")]
    pub(crate) fn export(&self) -> Result<mpi::topology::SimpleCommunicator> {
        let copy = std::mem::ManuallyDrop::new(self.duplicate()?);
        let fatal = super::ffi::constants().MPI_ERRORS_ARE_FATAL;
        // SAFETY: the handle is a live intracommunicator, and nothing else will use or free it.
        unsafe {
            mpi!(MPI_Comm_set_errhandler(copy.handle, fatal))?;
            Ok(mpi::raw::FromRaw::from_raw(copy.as_raw()))
        }
    }
}

fn datatype(handle: Handle) -> mpi_sys::MPI_Datatype {
    // SAFETY: C's handle lies in the first bytes of ours.
    unsafe { transmute_copy(&handle) }
}

impl Derived {
    fn joined(parts: &[(usize, Self)]) -> Result<Self> {
        let ones = vec![1; parts.len()];
        let offsets: Vec<_> = parts.iter().map(|(offset, _)| *offset as MPI_Aint).collect();
        let types: Vec<_> = parts.iter().map(|(_, part)| datatype(part.0)).collect();
        let (count, ones, offsets) = (int(parts.len()), ones.as_ptr(), offsets.as_ptr());
        // SAFETY: the three lists have `count` entries, and the types are live and have C's size.
        Self::create(|new| unsafe {
            mpi!(MPI_Type_create_struct(count, ones, offsets, types.as_ptr().cast(), new))
        })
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

static LENT: Mutex<BTreeMap<(TypeId, Option<Vector>), Derived>> = Mutex::new(BTreeMap::new());

/// The datatype of `T`, or of a `vector` of them. It lives until MPI ends.
pub(crate) fn lend<T: Datatype>(vector: Option<Vector>) -> Result<mpi_sys::MPI_Datatype> {
    let mut lent = lock(&LENT);
    let key = (TypeId::of::<T>(), vector);
    if let Some(known) = lent.get(&key) {
        return Ok(datatype(known.0));
    }
    let mut made = Derived::of(T::LAYOUT)?;
    if let Some(vector) = vector {
        made = Derived::strided(vector, made.0, vector.block * size_of::<T>())?;
    }
    Ok(datatype(lent.entry(key).or_insert(made).0))
}

/// For the end of MPI.
pub(super) fn free_all() {
    lock(&LENT).clear();
}
