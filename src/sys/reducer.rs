//! A kernel as an MPI datatype and op.
//!
//! MPI passes a user op no context but the datatype. So each reduction under way borrows a datatype
//! of its own, plain bytes of one element's size, and the callback finds the kernel by that handle.
//! Plain bytes also spare us Open MPI's scratch without tail padding (open-mpi/ompi#1462).

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::slice;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::abi::Handle;
use super::ffi::{self, MPI_Datatype, MPI_Op, constants, mpi};
use super::life;
use super::types::{self, Derived};
use crate::op::{Builtin, BuiltinOp, Kernel};
use crate::types::{Byte, Inputs, Result};

/// The most datatypes that are kept for later reductions.
const KEPT: usize = 32;

/// MPI may hold a lock of its own while it applies an op, so it is not called with this one held.
struct Registry {
    /// The reductions under way, by the handle of their datatype.
    busy: FxHashMap<MPI_Datatype, (Derived, *const (dyn Kernel + 'static))>,
    /// Datatypes with their sizes, the last used last.
    idle: Vec<(Derived, usize)>,
}

// SAFETY: handles belong to no thread, and only those that may call MPI make and free them. A progress
// thread merely compares them, and calls kernels, which are `Sync`.
unsafe impl Send for Registry {}

/// The user op that keeps order, and the one that commutes.
struct Ops(Option<[MPI_Op; 2]>);

// SAFETY: as for `Registry`.
unsafe impl Send for Ops {}

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { busy: FxHashMap::with_hasher(FxBuildHasher), idle: Vec::new() });
static OPS: Mutex<Ops> = Mutex::new(Ops(None));

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What MPI needs to apply a kernel.
pub(crate) struct Reducer<'a> {
    pub(super) datatype: MPI_Datatype,
    pub(super) op: MPI_Op,
    /// The bytes in one `datatype`.
    pub(super) unit: usize,
    is_user: bool,
    kernel: PhantomData<(&'a dyn Kernel, *const ())>,
}

impl<'a> Reducer<'a> {
    /// A leaked reducer is harmless: its kernel is found only through its own datatype.
    pub(crate) fn new(kernel: &'a dyn Kernel) -> Result<Self> {
        match kernel.hints().builtin {
            Some(builtin) => Ok(Self::builtin(builtin)),
            None => Self::user(kernel),
        }
    }

    pub(crate) fn builtin(Builtin { op, scalar, size }: Builtin) -> Self {
        let op = match op {
            BuiltinOp::Sum => constants().MPI_SUM,
            BuiltinOp::Min => constants().MPI_MIN,
            BuiltinOp::Max => constants().MPI_MAX,
            BuiltinOp::And => constants().MPI_BAND,
            BuiltinOp::Or => constants().MPI_BOR,
            BuiltinOp::Xor => constants().MPI_BXOR,
        };
        let datatype = types::predefined(scalar, size).expect("a scalar that MPI knows");
        Self { datatype, op, unit: size, is_user: false, kernel: PhantomData }
    }

    fn user(kernel: &'a dyn Kernel) -> Result<Self> {
        let (size, commutes) = (kernel.size().max(1), kernel.hints().commutes);
        let op = ops()?[usize::from(commutes)];
        let idle = {
            let idle = &mut registry().idle;
            idle.iter().rposition(|(_, unit)| *unit == size).map(|at| idle.remove(at).0)
        };
        let made = idle.map_or_else(|| Derived::bytes(size), Ok)?;
        // SAFETY: only the lifetime changes. The pointer is used just while MPI works with this
        // reducer, which borrows the kernel.
        let kernel = unsafe { std::mem::transmute::<&dyn Kernel, &'static dyn Kernel>(kernel) };
        let datatype = made.0;
        registry().busy.insert(datatype, (made, kernel));
        Ok(Self { datatype, op, unit: size, is_user: true, kernel: PhantomData })
    }

    pub(super) fn count(&self, bytes: usize) -> c_int {
        ffi::int(bytes / self.unit)
    }
}

impl Drop for Reducer<'_> {
    fn drop(&mut self) {
        if self.is_user {
            let _surplus = {
                let Registry { busy, idle } = &mut *registry();
                let made = busy.remove(&self.datatype);
                idle.extend(made.map(|(made, _)| (made, self.unit)));
                (idle.len() > KEPT).then(|| idle.remove(0))
            };
        }
    }
}

fn ops() -> Result<[MPI_Op; 2]> {
    let mut known = OPS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(ops) = known.0 {
        return Ok(ops);
    }
    // SAFETY: the callback has MPI's signature, and the ops are freed once, when nothing uses them.
    unsafe {
        let mut ops = [constants().MPI_SUM; 2];
        for (commutes, op) in (0..).zip(&mut ops) {
            mpi!(MPI_Op_create(apply as *const c_void, commutes, op))?;
        }
        life::free_at_finalize(|| {
            let _idle = std::mem::take(&mut registry().idle);
            // A request that was never finished still needs the ops.
            if registry().busy.is_empty() {
                let ops = OPS.lock().unwrap_or_else(PoisonError::into_inner).0.take();
                ops.into_iter().flatten().for_each(|mut op| _ = ffi::MPI_Op_free(&mut op));
            }
        });
        Ok(*known.0.insert(ops))
    }
}

unsafe extern "C" fn apply(
    left: *mut c_void,
    right: *mut c_void,
    count: *mut c_int,
    datatype: *mut c_void,
) {
    // SAFETY: MPI passes `count` elements of `datatype` in two separate buffers. The kernel is
    // alive, as the reduction that uses its reducer is under way.
    life::shield(|| unsafe {
        let datatype = Handle::read(datatype, ffi::abi());
        let kernel = registry().busy.get(&datatype).map(|(_, kernel)| *kernel);
        let kernel = &*kernel.expect("MPI passes the datatype that it was given");
        let len = *count as usize * kernel.size();
        if len > 0 {
            let left = slice::from_raw_parts(left.cast::<Byte>(), len);
            life::IN_OP.set(true);
            kernel.combine(slice::from_raw_parts_mut(right.cast(), len), Inputs::Left(left));
            life::IN_OP.set(false);
        }
    });
}
