//! A kernel as an MPI datatype and op.
//!
//! MPI passes a user op no context but the datatype. So each reduction under way borrows a datatype
//! of its own, plain bytes of one element's size, and the callback finds the kernel by that handle.
//! Plain bytes also spare us Open MPI's scratch without tail padding (open-mpi/ompi#1462).

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::slice;
use std::sync::Mutex;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::abi::Handle;
use super::ffi::{self, MPI_Datatype, MPI_Op, constants, mpi};
use super::types::{self, Derived};
use super::{life, lock};
use crate::op::{Builtin, BuiltinOp, Kernel};
use crate::types::{Byte, Inputs, Result};

/// The most datatypes that are kept for later reductions.
const KEPT: usize = 32;

/// MPI may hold a lock of its own while it applies an op, so it is not called with this one held.
struct Registry {
    /// The reductions under way, by the handle of their datatype.
    busy: FxHashMap<MPI_Datatype, Busy>,
    /// The last used last.
    idle: Vec<Element>,
}

/// A datatype of `size` plain bytes.
struct Element {
    datatype: Derived,
    size: usize,
}

struct Busy {
    element: Element,
    kernel: *const dyn Kernel,
}

// SAFETY: a progress thread merely calls the kernel, which is `Sync`.
unsafe impl Send for Busy {}

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { busy: FxHashMap::with_hasher(FxBuildHasher), idle: Vec::new() });

/// The user ops that have been made, by whether they commute.
static OPS: Mutex<[Option<MPI_Op>; 2]> = Mutex::new([None; 2]);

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
        if let Some(builtin) = kernel.hints().builtin {
            return Ok(Self::builtin(builtin));
        }
        let op = user_op(kernel.hints().commutes)?;
        let size = kernel.size().max(1);
        let idle = {
            let idle = &mut lock(&REGISTRY).idle;
            idle.iter().rposition(|element| element.size == size).map(|at| idle.remove(at))
        };
        let element = match idle {
            Some(element) => element,
            None => Element { datatype: Derived::bytes(size)?, size },
        };
        // SAFETY: only the lifetime changes. The pointer is used just while MPI works with this
        // reducer, which borrows the kernel.
        let kernel = unsafe { std::mem::transmute::<&dyn Kernel, &'static dyn Kernel>(kernel) };
        let datatype = element.datatype.0;
        lock(&REGISTRY).busy.insert(datatype, Busy { element, kernel });
        Ok(Self { datatype, op, unit: size, is_user: true, kernel: PhantomData })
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

    pub(super) fn count(&self, bytes: usize) -> c_int {
        ffi::int(bytes / self.unit)
    }
}

impl Drop for Reducer<'_> {
    fn drop(&mut self) {
        if self.is_user {
            let mut registry = lock(&REGISTRY);
            let busy = registry.busy.remove(&self.datatype);
            registry.idle.extend(busy.map(|busy| busy.element));
            if registry.idle.len() > KEPT {
                let _oldest = registry.idle.remove(0);
                // Freeing it calls MPI.
                drop(registry);
            }
        }
    }
}

fn user_op(commutes: bool) -> Result<MPI_Op> {
    let known = &mut lock(&OPS)[usize::from(commutes)];
    if let Some(op) = *known {
        return Ok(op);
    }
    let mut op = constants().MPI_SUM;
    // SAFETY: the callback has MPI's signature.
    unsafe { mpi!(MPI_Op_create(apply as *const c_void, commutes.into(), &mut op))? };
    Ok(*known.insert(op))
}

/// For the end of MPI.
pub(super) fn free_all() {
    let _idle = std::mem::take(&mut lock(&REGISTRY).idle);
    // A request that was never finished still needs its op.
    if lock(&REGISTRY).busy.is_empty() {
        for mut op in lock(&OPS).iter_mut().filter_map(Option::take) {
            // SAFETY: nothing uses the op any more.
            unsafe { ffi::MPI_Op_free(&mut op) };
        }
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
        let kernel = lock(&REGISTRY).busy.get(&datatype).map(|busy| busy.kernel);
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
